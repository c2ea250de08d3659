"""What the kinds of entity have in common."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

from finsy.proto import p4r

from controlplane.p4runtime.v1model.p4info import Catalog
from dataplane import LateenError, NotFoundError
from dataplane.p4.control.pipeline import ExistsError, Pipeline

INSERT, MODIFY, DELETE = p4r.Update.INSERT, p4r.Update.MODIFY, p4r.Update.DELETE


class Entities(ABC):
    """A message is their part of a `p4.v1.Entity`. A write that raises has changed nothing."""

    def __init__(self, pipeline: Pipeline, catalog: Catalog) -> None:
        self.pipeline, self.catalog, self.storage = pipeline, catalog, pipeline.storage

    @abstractmethod
    def write(self, verb: int, message: Any) -> None: ...

    @abstractmethod
    def read(self, query: Any) -> Iterator[Any]: ...

    @abstractmethod
    def clear(self) -> None:
        """Back to how the program starts."""


def check_presence(verb: int, is_there: bool, what: str) -> None:
    if verb == INSERT and is_there:
        raise ExistsError(f"{what} exists already")
    if verb != INSERT and not is_there:
        raise NotFoundError(f"{what} does not exist")


def check_modify(verb: int) -> None:
    if verb != MODIFY:
        raise LateenError("such entries always exist, so they take MODIFY")
