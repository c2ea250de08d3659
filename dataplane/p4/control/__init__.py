"""What a controller does to a P4 program, whether by a file or through P4Runtime."""
