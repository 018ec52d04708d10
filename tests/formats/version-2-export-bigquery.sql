CASE
  WHEN `Seniority` <= 10
  AND TRIM(
    COLLATE(CAST(`Records` AS STRING), ''),
    CONCAT(
      CHR(9),
      CHR(10),
      CHR(11),
      CHR(12),
      CHR(13),
      CHR(28),
      CHR(29),
      CHR(30),
      CHR(31),
      CHR(32),
      CHR(133),
      CHR(160),
      CHR(5760),
      CHR(8192),
      CHR(8193),
      CHR(8194),
      CHR(8195),
      CHR(8196),
      CHR(8197),
      CHR(8198),
      CHR(8199),
      CHR(8200),
      CHR(8201),
      CHR(8202),
      CHR(8203),
      CHR(8232),
      CHR(8233),
      CHR(8239),
      CHR(8287),
      CHR(12288),
      CHR(65279)
    )
  ) IN ('yes', 'true')
  THEN 'bad' /* r1, chance 0.66 */
  WHEN `Seniority` <= 4
  AND NULLIF(
    NULLIF(
      TRIM(
        COLLATE(CAST(`Job` AS STRING), ''),
        CONCAT(
          CHR(9),
          CHR(10),
          CHR(11),
          CHR(12),
          CHR(13),
          CHR(28),
          CHR(29),
          CHR(30),
          CHR(31),
          CHR(32),
          CHR(133),
          CHR(160),
          CHR(5760),
          CHR(8192),
          CHR(8193),
          CHR(8194),
          CHR(8195),
          CHR(8196),
          CHR(8197),
          CHR(8198),
          CHR(8199),
          CHR(8200),
          CHR(8201),
          CHR(8202),
          CHR(8203),
          CHR(8232),
          CHR(8233),
          CHR(8239),
          CHR(8287),
          CHR(12288),
          CHR(65279)
        )
      ),
      ''
    ),
    '?'
  ) <> 'fixed'
  AND `Assets` <= 3550
  THEN 'bad' /* r2, chance 0.58 */
  WHEN `Seniority` <= 16 AND (
    `Income` <= 100 OR IF(IS_NAN(`Income`), NULL, `Income`) IS NULL
  )
  THEN 'good' /* r3, chance 0.33 */
  ELSE 'good' /* chance 0.12 */
END
/* Exported by inducer for bigquery, to give "Status"
attribute Status: {bad, good}
attribute Seniority: number
attribute Records: {no, yes}
attribute Job: {fixed, freelance, others, partime}
attribute Assets: number
attribute Income: number
cutoff Status bad from 50 percent else good
*/
