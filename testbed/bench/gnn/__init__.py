"""Benchmarks of distributed training."""
