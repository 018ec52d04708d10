CASE
  WHEN [Seniority] <= 10
  AND TRIM(CONCAT(
    NCHAR(9),
    NCHAR(10),
    NCHAR(11),
    NCHAR(12),
    NCHAR(13),
    NCHAR(28),
    NCHAR(29),
    NCHAR(30),
    NCHAR(31),
    NCHAR(32),
    NCHAR(133),
    NCHAR(160),
    NCHAR(5760),
    NCHAR(8192),
    NCHAR(8193),
    NCHAR(8194),
    NCHAR(8195),
    NCHAR(8196),
    NCHAR(8197),
    NCHAR(8198),
    NCHAR(8199),
    NCHAR(8200),
    NCHAR(8201),
    NCHAR(8202),
    NCHAR(8203),
    NCHAR(8232),
    NCHAR(8233),
    NCHAR(8239),
    NCHAR(8287),
    NCHAR(12288),
    NCHAR(65279)
  ) FROM (
    CAST([Records] AS NVARCHAR(4000)) COLLATE Latin1_General_100_BIN2
  )) IN (N'yes', N'true', N'1')
  THEN N'bad' /* r1, chance 0.66 */
  WHEN [Seniority] <= 4
  AND NULLIF(
    NULLIF(
      TRIM(CONCAT(
        NCHAR(9),
        NCHAR(10),
        NCHAR(11),
        NCHAR(12),
        NCHAR(13),
        NCHAR(28),
        NCHAR(29),
        NCHAR(30),
        NCHAR(31),
        NCHAR(32),
        NCHAR(133),
        NCHAR(160),
        NCHAR(5760),
        NCHAR(8192),
        NCHAR(8193),
        NCHAR(8194),
        NCHAR(8195),
        NCHAR(8196),
        NCHAR(8197),
        NCHAR(8198),
        NCHAR(8199),
        NCHAR(8200),
        NCHAR(8201),
        NCHAR(8202),
        NCHAR(8203),
        NCHAR(8232),
        NCHAR(8233),
        NCHAR(8239),
        NCHAR(8287),
        NCHAR(12288),
        NCHAR(65279)
      ) FROM (
        CAST([Job] AS NVARCHAR(4000)) COLLATE Latin1_General_100_BIN2
      )),
      N''
    ),
    N'?'
  ) <> N'fixed'
  AND [Assets] <= 3550
  THEN N'bad' /* r2, chance 0.58 */
  WHEN [Seniority] <= 16 AND (
    [Income] <= 100 OR [Income] IS NULL
  )
  THEN N'good' /* r3, chance 0.33 */
  ELSE N'good' /* chance 0.12 */
END
/* Exported by inducer for tsql, to give "Status"
attribute Status: {bad, good}
attribute Seniority: number
attribute Records: {no, yes}
attribute Job: {fixed, freelance, others, partime}
attribute Assets: number
attribute Income: number
cutoff Status bad from 50 percent else good
*/
