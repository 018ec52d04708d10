"""The intermediate representation of rules (the decision graph) and its result types."""
