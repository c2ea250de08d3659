"""Hooks on interfaces and deployments: attaching them, reading them, and their samples."""
