"""Records on their way from packets to the control plane, as P4's digests are."""

from typing import Any, Generic, TypeVar

from dataplane.errors import LateenError
from dataplane.language.bits import u32, u64
from dataplane.language.records import Record, name_of, record_type
from dataplane.language.state.base import State
from dataplane.language.state.register import Register

Kind = TypeVar("Kind", bound=Record)

#: A queue's counts. Record number n, counting from 0, lies at n modulo its size.
EMITTED, TAKEN, LOST = range(3)


class RecordQueue(State, Generic[Kind]):
    """Up to `size` records that wait to be taken. Each worker has its own."""

    def __init__(self, kind: type[Kind], size: int = 1 << 16) -> None:
        if not (isinstance(kind, type) and issubclass(kind, Record) and kind._fields):
            raise LateenError(f"a RecordQueue holds a Record with fields, not {kind!r}")
        if "time" in kind._fields:
            raise LateenError("a RecordQueue adds the field `time` itself, so rename that one")
        self.kind, self.size = kind, size
        self._timed: Any = record_type("Timed", time=u64, record=kind)
        self._ring: Register[Any] = Register(self._timed, size)
        self._counts = Register(u64, 3)

    def emit(self, record: Kind) -> bool:
        """False if the queue is full. The record is then lost, and counted."""
        emitted = self._counts[EMITTED]
        if u64(emitted - self._counts[TAKEN]) >= self.size:
            self._counts[LOST] += 1
            return False
        self._ring[emitted % self.size] = self._timed(self._now(), record)
        self._counts[EMITTED] = emitted + 1
        return True

    def waiting(self) -> int:
        return u32(self._counts[EMITTED] - self._counts[TAKEN])

    def take(self) -> list[Kind]:
        """All that wait. For a test, where no controller takes them."""
        numbers = range(self._counts[TAKEN], self._counts[EMITTED])
        self._counts[TAKEN] = numbers.stop
        return [self._ring[number % self.size].record for number in numbers]

    def describe(self) -> str:
        return f"RecordQueue of {name_of(self.kind)}"

    def _now(self) -> int:
        """The compiler has an instruction for it, since `on_expiry` has no packet to ask."""
        return self._context.now if self._context else 0


def queues_in(states: dict[str, State]) -> dict[str, RecordQueue[Any]]:
    return {name: state for name, state in states.items() if isinstance(state, RecordQueue)}
