"""Seeing what happened in a replay. Each watcher wraps the step that processes a batch."""
