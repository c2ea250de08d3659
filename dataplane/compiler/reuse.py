"""Keeping a checked program, so that the next start of the same NF need not run the frontend."""

import io
import pickle
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Protocol

from dataplane.compiler import ir
from dataplane.compiler.observations import Observations
from dataplane.language.state.register import Register

#: An NF is kept with so many different settings.
_PLACES = 4


class Store(Protocol):
    """What it gives back was written by this very version of the compiler."""

    def read(self, name: str) -> bytes | None: ...

    def write(self, name: str, content: bytes) -> None: ...


def find(store: Store, name: str, observe: Callable[[], Observations]) -> ir.Program | None:
    for place in range(_PLACES):
        if stored := store.read(f"{name} {place}"):
            file, observations = io.BytesIO(stored), observe()
            if observations.agree_with(pickle.load(file)):
                reader = pickle.Unpickler(file)
                reader.persistent_load = observations.objects.__getitem__  # type: ignore[method-assign]
                return reader.load()  # type: ignore[no-any-return]
    return None


def keep(store: Store, name: str, observations: Observations, program: ir.Program) -> None:
    if observations.is_complete:
        with suppress(RecursionError):
            file = io.BytesIO()
            pickle.dump(observations.answers, file)
            _Writer(file, observations).dump(program)
            store.write(f"{name} {int(program.digest, 16) % _PLACES}", file.getvalue())


class _Writer(pickle.Pickler):
    """The NF's own objects are written as their numbers."""

    def __init__(self, file: io.BytesIO, observations: Observations) -> None:
        super().__init__(file)
        self._numbers = observations.numbers

    def persistent_id(self, value: object) -> int | None:
        return self._numbers.get(id(value))

    def reducer_override(self, value: object) -> Any:
        if isinstance(value, Register):
            return _constants, (value._layout.kind, value.size, bytes(value._memory))
        return NotImplemented


def _constants(kind: Any, size: int, content: bytes) -> Register[Any]:
    """A register that the frontend made, of a list that the NF indexes."""
    register = Register(kind, size)
    register._write_bytes(0, content)
    return register
