"""Linking of a rule file and the models that it uses into one decision graph."""
