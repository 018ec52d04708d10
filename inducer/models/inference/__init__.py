"""Inference on a decision graph from a partly known row, with an explanation of the answer."""
