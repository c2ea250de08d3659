"""A partial evaluator: what is known at compile time is folded, and the rest becomes IR."""
