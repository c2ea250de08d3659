"""Profiling traffic: what a program with probes does with it, for the planner."""
