"""The command line: argument parsing, the expression parser and terminal output."""
