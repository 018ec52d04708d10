"""Compile a decision graph to SQL, for export or for execution in a database engine."""
