"""A daemon's predictors of embeddings."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Predictor:
    name: str
    pid: int
    memory_bytes: int
    #: The exchanges of all its channels, and their rows.
    rounds: int
    received_rows: int
    predicted_rows: int
    #: The rows that have a history, and those that could.
    resident: int
    capacity: int
    evictions: int
    cpu_nanoseconds: int = 0
