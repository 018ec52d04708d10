"""The `Model` interface and its implementations: prediction, explanation and serialization."""
