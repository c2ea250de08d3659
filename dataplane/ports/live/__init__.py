"""Linux interfaces as ports."""
