"""Admission control: shedding packets before they reach an overloaded host tier."""
