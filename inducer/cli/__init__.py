"""The command line application, whose commands the REPL also runs."""
