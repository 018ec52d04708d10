CASE
  WHEN CASE
    WHEN (
      REGEXP_INSTR(CAST(`Seniority` AS CHAR), '^ *([+-]?(?:[0-9]+[.]?[0-9]*|[.][0-9]+)(?:[eE][+-]?[0-9]+)?) *$') > 0
    )
    THEN CAST(CAST(`Seniority` AS CHAR) AS DOUBLE)
  END <= 10
  AND REGEXP_REPLACE(
    (
      CAST(CAST(`Records` AS CHAR) AS CHAR CHARACTER SET utf8mb4) COLLATE utf8mb4_bin
    ),
    _utf8mb4 x'5e5b5b3a73706163653a5d5b3a636e74726c3a5dc285c2a0e19a80e28080e28081e28082e28083e28084e28085e28086e28087e28088e28089e2808ae2808be280a8e280a9e280afe2819fe38080efbbbf5d2b7c5b5b3a73706163653a5d5b3a636e74726c3a5dc285c2a0e19a80e28080e28081e28082e28083e28084e28085e28086e28087e28088e28089e2808ae2808be280a8e280a9e280afe2819fe38080efbbbf5d2b24',
    ''
  ) IN ('yes', 'true', '1')
  THEN 'bad' /* r1, chance 0.66 */
  WHEN CASE
    WHEN (
      REGEXP_INSTR(CAST(`Seniority` AS CHAR), '^ *([+-]?(?:[0-9]+[.]?[0-9]*|[.][0-9]+)(?:[eE][+-]?[0-9]+)?) *$') > 0
    )
    THEN CAST(CAST(`Seniority` AS CHAR) AS DOUBLE)
  END <= 4
  AND NULLIF(
    NULLIF(
      REGEXP_REPLACE(
        (
          CAST(CAST(`Job` AS CHAR) AS CHAR CHARACTER SET utf8mb4) COLLATE utf8mb4_bin
        ),
        _utf8mb4 x'5e5b5b3a73706163653a5d5b3a636e74726c3a5dc285c2a0e19a80e28080e28081e28082e28083e28084e28085e28086e28087e28088e28089e2808ae2808be280a8e280a9e280afe2819fe38080efbbbf5d2b7c5b5b3a73706163653a5d5b3a636e74726c3a5dc285c2a0e19a80e28080e28081e28082e28083e28084e28085e28086e28087e28088e28089e2808ae2808be280a8e280a9e280afe2819fe38080efbbbf5d2b24',
        ''
      ),
      ''
    ),
    '?'
  ) <> 'fixed'
  AND CASE
    WHEN (
      REGEXP_INSTR(CAST(`Assets` AS CHAR), '^ *([+-]?(?:[0-9]+[.]?[0-9]*|[.][0-9]+)(?:[eE][+-]?[0-9]+)?) *$') > 0
    )
    THEN CAST(CAST(`Assets` AS CHAR) AS DOUBLE)
  END <= 3550
  THEN 'bad' /* r2, chance 0.58 */
  WHEN CASE
    WHEN (
      REGEXP_INSTR(CAST(`Seniority` AS CHAR), '^ *([+-]?(?:[0-9]+[.]?[0-9]*|[.][0-9]+)(?:[eE][+-]?[0-9]+)?) *$') > 0
    )
    THEN CAST(CAST(`Seniority` AS CHAR) AS DOUBLE)
  END <= 16
  AND (
    CASE
      WHEN (
        REGEXP_INSTR(CAST(`Income` AS CHAR), '^ *([+-]?(?:[0-9]+[.]?[0-9]*|[.][0-9]+)(?:[eE][+-]?[0-9]+)?) *$') > 0
      )
      THEN CAST(CAST(`Income` AS CHAR) AS DOUBLE)
    END <= 100
    OR CASE
      WHEN (
        REGEXP_INSTR(CAST(`Income` AS CHAR), '^ *([+-]?(?:[0-9]+[.]?[0-9]*|[.][0-9]+)(?:[eE][+-]?[0-9]+)?) *$') > 0
      )
      THEN CAST(CAST(`Income` AS CHAR) AS DOUBLE)
    END IS NULL
  )
  THEN 'good' /* r3, chance 0.33 */
  ELSE 'good' /* chance 0.12 */
END
/* Exported by inducer for mysql, to give "Status"
attribute Status: {bad, good}
attribute Seniority: number
attribute Records: {no, yes}
attribute Job: {fixed, freelance, others, partime}
attribute Assets: number
attribute Income: number
cutoff Status bad from 50 percent else good
*/
