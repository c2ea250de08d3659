"""A detector in another process."""
