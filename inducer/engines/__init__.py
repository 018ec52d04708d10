"""Tables that stay in DuckDB or Spark, and the SQL queries that apply rules to them."""
