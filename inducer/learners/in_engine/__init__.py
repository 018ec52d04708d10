"""Learn from samples and counts that DuckDB or Spark computes."""
