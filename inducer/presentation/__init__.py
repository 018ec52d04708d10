"""Plots, the HTML report, table descriptions and `eval --watch`."""
