"""`bench nids`, `bench meter` and `bench detector`."""
