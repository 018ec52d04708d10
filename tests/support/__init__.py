"""Helpers, strategies and test data that several test modules share."""
