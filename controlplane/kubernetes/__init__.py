"""Kubernetes: names for addresses, events for findings, and NFs as cluster resources."""
