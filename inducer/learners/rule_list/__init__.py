"""The default learner: a local search for a short decision list."""
