"""What generated code calls. All of it is compiled, and never run by the interpreter."""
