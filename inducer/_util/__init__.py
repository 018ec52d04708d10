"""Utilities independent of rules: text, files, notes, threads, progress and JIT compilation."""
