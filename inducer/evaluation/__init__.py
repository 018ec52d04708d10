"""Model evaluation: metrics, cross-validation, drift and comparison of learners."""
