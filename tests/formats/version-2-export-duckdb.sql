CASE
  WHEN "Seniority" <= 10
  AND REGEXP_REPLACE(CAST("Records" AS TEXT), '^[\pZ\pC]+|[\pZ\pC]+$', '', 'g') IN ('yes', 'true')
  THEN 'bad' /* r1, chance 0.66 */
  WHEN "Seniority" <= 4
  AND NULLIF(NULLIF(REGEXP_REPLACE(CAST("Job" AS TEXT), '^[\pZ\pC]+|[\pZ\pC]+$', '', 'g'), ''), '?') <> 'fixed'
  AND "Assets" <= 3550
  THEN 'bad' /* r2, chance 0.58 */
  WHEN "Seniority" <= 16 AND (
    "Income" <= 100 OR NULLIF("Income", CAST('NaN' AS DOUBLE)) IS NULL
  )
  THEN 'good' /* r3, chance 0.33 */
  ELSE 'good' /* chance 0.12 */
END
/* Exported by inducer for duckdb, to give "Status"
attribute Status: {bad, good}
attribute Seniority: number
attribute Records: {no, yes}
attribute Job: {fixed, freelance, others, partime}
attribute Assets: number
attribute Income: number
cutoff Status bad from 50 percent else good
*/
