"""Plots of models and of their metrics."""
