"""Benchmarks of the network monitor."""
