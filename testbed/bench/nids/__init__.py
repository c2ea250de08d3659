"""`bench nids` and `bench meter`."""
