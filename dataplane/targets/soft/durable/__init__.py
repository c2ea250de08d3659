"""The soft target as a deployment runs it: state in a file, which outlasts the program."""
