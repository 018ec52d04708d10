"""Explain one query: why not, counterfactuals, sufficient conditions and next questions."""
