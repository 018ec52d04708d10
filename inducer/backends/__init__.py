"""Backends that evaluate a decision graph or compile it to SMT, SQL, Python or PMML."""
