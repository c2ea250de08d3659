"""Hooks, as BPF programs at XDP or tc."""
