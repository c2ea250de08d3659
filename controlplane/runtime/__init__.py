"""The one runtime that serves replays and deployments."""
