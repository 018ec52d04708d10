"""Data types, literals, scalar parsers and the built-in functions."""
