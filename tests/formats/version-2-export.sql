WITH inducer_step_1 AS (
  SELECT
    *,
    NULLIF("Seniority", CAST('NaN' AS DOUBLE)) AS "#1 Seniority",
    NULLIF(NULLIF(REGEXP_REPLACE(CAST("Records" AS TEXT), '^[\pZ\pC]+|[\pZ\pC]+$', '', 'g'), ''), '?') AS "#2 Records",
    NULLIF(NULLIF(REGEXP_REPLACE(CAST("Job" AS TEXT), '^[\pZ\pC]+|[\pZ\pC]+$', '', 'g'), ''), '?') AS "#3 Job",
    NULLIF("Assets", CAST('NaN' AS DOUBLE)) AS "#4 Assets",
    NULLIF("Income", CAST('NaN' AS DOUBLE)) AS "#5 Income"
  FROM "loans"
)
SELECT
  *
  EXCLUDE ("#1 Seniority", "#2 Records", "#3 Job", "#4 Assets", "#5 Income"),
  CASE
    WHEN "#1 Seniority" <= 10 AND "#2 Records" IN ('yes', 'true')
    THEN 'bad' /* r1, chance 0.66 */
    WHEN "#1 Seniority" <= 4 AND "#3 Job" <> 'fixed' AND "#4 Assets" <= 3550
    THEN 'bad' /* r2, chance 0.58 */
    WHEN "#1 Seniority" <= 16 AND (
      "#5 Income" <= 100 OR "#5 Income" IS NULL
    )
    THEN 'good' /* r3, chance 0.33 */
    ELSE 'good' /* chance 0.12 */
  END AS "predicted_Status"
FROM inducer_step_1
/* Exported by inducer for duckdb, to give "Status"
attribute Status: {bad, good}
attribute Seniority: number
attribute Records: {no, yes}
attribute Job: {fixed, freelance, others, partime}
attribute Assets: number
attribute Income: number
cutoff Status bad from 50 percent else good
*/
