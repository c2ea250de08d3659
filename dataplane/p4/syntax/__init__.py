"""From the files of a P4 program to its syntax tree."""
