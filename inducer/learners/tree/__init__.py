"""Decision tree induction (ID3, C4.5, 1R): binning, split search, growth and pruning."""
