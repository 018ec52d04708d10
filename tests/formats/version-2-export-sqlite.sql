CASE
  WHEN IIF(`Seniority` = CAST(`Seniority` AS NUMERIC), `Seniority` + 0, NULL) <= 10
  AND TRIM(
    CAST(`Records` AS TEXT),
    CHAR(
      9,
      10,
      11,
      12,
      13,
      28,
      29,
      30,
      31,
      32,
      133,
      160,
      5760,
      8192,
      8193,
      8194,
      8195,
      8196,
      8197,
      8198,
      8199,
      8200,
      8201,
      8202,
      8203,
      8232,
      8233,
      8239,
      8287,
      12288,
      65279
    )
  ) IN ('yes', 'true', '1')
  THEN 'bad' /* r1, chance 0.66 */
  WHEN IIF(`Seniority` = CAST(`Seniority` AS NUMERIC), `Seniority` + 0, NULL) <= 4
  AND NULLIF(
    NULLIF(
      TRIM(
        CAST(`Job` AS TEXT),
        CHAR(
          9,
          10,
          11,
          12,
          13,
          28,
          29,
          30,
          31,
          32,
          133,
          160,
          5760,
          8192,
          8193,
          8194,
          8195,
          8196,
          8197,
          8198,
          8199,
          8200,
          8201,
          8202,
          8203,
          8232,
          8233,
          8239,
          8287,
          12288,
          65279
        )
      ),
      ''
    ),
    '?'
  ) <> 'fixed'
  AND IIF(`Assets` = CAST(`Assets` AS NUMERIC), `Assets` + 0, NULL) <= 3550
  THEN 'bad' /* r2, chance 0.58 */
  WHEN IIF(`Seniority` = CAST(`Seniority` AS NUMERIC), `Seniority` + 0, NULL) <= 16
  AND (
    IIF(`Income` = CAST(`Income` AS NUMERIC), `Income` + 0, NULL) <= 100
    OR IIF(`Income` = CAST(`Income` AS NUMERIC), `Income` + 0, NULL) IS NULL
  )
  THEN 'good' /* r3, chance 0.33 */
  ELSE 'good' /* chance 0.12 */
END
/* Exported by inducer for sqlite, to give "Status"
attribute Status: {bad, good}
attribute Seniority: number
attribute Records: {no, yes}
attribute Job: {fixed, freelance, others, partime}
attribute Assets: number
attribute Income: number
cutoff Status bad from 50 percent else good
*/
