"""Explanations, verification and pruning of existing models."""
