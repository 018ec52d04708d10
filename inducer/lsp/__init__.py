"""The Language Server Protocol (LSP) server for rule files."""
