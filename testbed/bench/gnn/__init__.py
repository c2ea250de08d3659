"""`bench gnn`."""
