"""The REPL, which runs commands on models and tables that stay loaded in a session."""
