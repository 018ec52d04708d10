"""Symbol table, name resolution, type inference and checks of a parsed rule file."""
