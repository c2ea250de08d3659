"""From a syntax tree to Python. Types are checked as code is written, from `main` down."""
