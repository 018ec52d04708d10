"""Export rules as SQL, Python, PMML or a decision table."""
