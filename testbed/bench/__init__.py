"""Benchmarks. Each measures Lateen and its peer in the same run."""
