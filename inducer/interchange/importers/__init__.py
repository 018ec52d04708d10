"""Import rules from SQL, decision tables and scikit-learn trees."""
