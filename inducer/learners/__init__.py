"""The learning algorithms, their options and their datasets."""
