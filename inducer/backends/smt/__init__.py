"""Encode a decision graph as SMT formulas for the z3 solver."""
