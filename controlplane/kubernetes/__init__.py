"""Kubernetes: names for addresses, and NFs as cluster resources."""
