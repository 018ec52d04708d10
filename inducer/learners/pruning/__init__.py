"""Prune rule lists by removing conditions and rules."""
