"""The rule language's grammar, parser, syntax tree, formatter and diagnostics."""
