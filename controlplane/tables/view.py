"""What every kind of state offers to the API."""

from abc import ABC, abstractmethod

import numpy as np
from grpc import StatusCode
from numpy.typing import NDArray

from controlplane.tables.schema import Schema
from dataplane import Action
from dataplane.language.state.base import State
from dataplane.state import verbs
from dataplane.state.slots import Rows

Outcomes = NDArray[np.uint8]

FAILURES = {
    verbs.EXISTS: (StatusCode.ALREADY_EXISTS, "the key is taken"),
    verbs.MISSING: (StatusCode.NOT_FOUND, "there is no such entry"),
    verbs.FULL: (StatusCode.RESOURCE_EXHAUSTED, "the table is full"),
    verbs.OTHER_REVERSE_KEY: (StatusCode.INVALID_ARGUMENT, "a reverse key cannot be changed"),
    verbs.TWO_WORKERS: (StatusCode.FAILED_PRECONDITION, "its keys belong to two workers"),
}


class View(ABC):
    kind: str
    schema: Schema
    capacity: int
    #: The state that holds the entries.
    backing: State
    #: What a miss does.
    default: Action | None = None

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def page(self, start: int, most: int) -> tuple[Rows, int | None]:
        """Some entries, and where the next page starts."""

    @abstractmethod
    def find(self, keys: Rows) -> Rows:
        """The entries that there are with these keys."""

    @abstractmethod
    def write(self, verb: int, rows: Rows) -> Outcomes: ...

    def has(self, keys: Rows) -> NDArray[np.bool]:
        return np.isin(self.schema.keys_of(keys), self.schema.keys_of(self.find(keys)))

    def ages(self, rows: Rows) -> list[float]:
        """In seconds, if its entries can expire. NaN for one that never does."""
        return []

    def made_by_nf(self) -> Rows:
        """The entries that would be back after a restart, if their deletion were forgotten."""
        return np.empty(0, self.schema.row)
