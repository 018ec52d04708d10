"""Read files and data frames into raw tables."""
