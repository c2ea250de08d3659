"""Replaying, generating and measuring traffic."""
