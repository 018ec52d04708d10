"""Verify rules with an SMT solver: `check`, `diff` and simplification."""
