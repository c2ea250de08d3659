"""One table of a deployment."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from itertools import islice, zip_longest
from math import isnan
from typing import TYPE_CHECKING, Any, TypeAlias

from controlplane.api import control_pb2 as pb
from controlplane.api.errors import CODES, ControlError
from controlplane.client.connection import Connection
from controlplane.client.results import TableInfo
from dataplane import LateenError
from dataplane.language.bits import Bits

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

#: Entries by their fields' names, or a numpy array of `Table.row_type`.
Entries: TypeAlias = "Iterable[Mapping[str, object]] | NDArray[Any]"

_Write = pb.WriteEntriesRequest
_Move = pb.MoveEntriesRequest
#: Under a NIC tier, an entry that is read has this too: "host", "nic" or "pinned".
WHERE = "where"
AGE = "age"
_PACKED_BYTES = 1 << 20
_FIELDS_AT_ONCE = 20_000


class WriteError(ControlError):
    """Some entries failed. The others were written. Its code is that of the first to fail."""

    def __init__(self, failures: dict[int, ControlError], count: int) -> None:
        first = min(failures)
        written = f"{count - len(failures):,} of {count:,} were written"
        message = f"entry {first}: {failures[first]}; {written}"
        super().__init__(failures[first].code, message if count > 1 else str(failures[first]))
        #: By each entry's place, from 0.
        self.failures = failures


class Table:
    """Writes are on disk when they return. A long one goes in several requests."""

    def __init__(
        self,
        connection: Connection,
        timeout: float,
        deployment: str,
        name: str,
        describe: Callable[[], TableInfo],
    ) -> None:
        self._connection = connection
        self._timeout = timeout
        self._names = deployment, name
        self._describe = describe

    def info(self) -> TableInfo:
        return self._describe()

    def __iter__(self) -> Iterator[dict[str, str]]:
        return self.entries()

    def entries(self, *, with_ages: bool = False) -> Iterator[dict[str, str]]:
        """`with_ages`, one that can expire has the seconds since a packet last found it."""
        for page in self._pages(page_size=4096, with_ages=with_ages):
            yield from _texts(page)

    def get(self, key: Mapping[str, object], *, with_ages: bool = False) -> dict[str, str] | None:
        request = pb.ReadEntriesRequest(keys=[_entry(key)], with_ages=with_ages)
        return next(_texts(self._read(request)), None)

    @cached_property
    def row_type(self) -> "np.dtype[Any]":
        """A column for each field. One of 128 bits has two, `.high` and `.low`."""
        from controlplane.tables.schema import Field, row_type

        return row_type(Field(f.name, Bits(f.bits, "")) for f in self.info().fields)

    def rows(self) -> "NDArray[Any]":
        """Every entry, far more quickly than by iterating."""
        import numpy as np

        pages = self._pages(page_size=1 << 20, packed=True)
        return np.frombuffer(bytearray().join(page.packed for page in pages), self.row_type)

    def insert(self, entries: Entries) -> None:
        self._write(_Write.INSERT, entries)

    def modify(self, entries: Entries) -> None:
        self._write(_Write.MODIFY, entries)

    def put(self, entries: Entries) -> None:
        """Insert or replace."""
        self._write(_Write.PUT, entries)

    def delete(self, keys: Entries) -> None:
        self._write(_Write.DELETE, keys)

    def pin(self, keys: Iterable[Mapping[str, object]]) -> None:
        """Keep these entries on the NIC, whatever the policy says."""
        self._move(_Move.PIN, keys)

    def unpin(self, keys: Iterable[Mapping[str, object]]) -> None:
        self._move(_Move.UNPIN, keys)

    def evict(self, keys: Iterable[Mapping[str, object]]) -> None:
        self._move(_Move.EVICT, keys)

    def _move(self, move: "_Move.Move", keys: Any) -> None:
        request = _Move(move=move, keys=map(_entry, [keys] if isinstance(keys, Mapping) else keys))
        request.deployment, request.table = self._names
        self._connection.call("MoveEntries", request, pb.Residency, self._timeout)

    def _pages(self, **options: Any) -> Iterator[pb.ReadEntriesResponse]:
        request = pb.ReadEntriesRequest(**options)
        while True:
            yield (page := self._read(request))
            if not page.next_page_token:
                return
            request.page_token = page.next_page_token

    def _read(self, request: pb.ReadEntriesRequest) -> pb.ReadEntriesResponse:
        request.deployment, request.table = self._names
        return self._connection.call("ReadEntries", request, pb.ReadEntriesResponse, self._timeout)

    def _write(self, operation: "_Write.Operation", entries: Entries) -> None:
        failures: dict[int, ControlError] = {}
        done = 0
        for request, count in self._requests(entries):
            request.deployment, request.table = self._names
            request.operation, request.list_failures = operation, True
            try:
                response = self._connection.call(
                    "WriteEntries", request, pb.WriteEntriesResponse, self._timeout
                )
            except ControlError as error:
                if not done:
                    raise
                raise ControlError(error.code, f"after the first {done:,}, {error}") from None
            for failure in response.failures:
                cause = ControlError(CODES[failure.code], failure.message)
                failures |= {done + index: cause for index in failure.indexes}
            done += count
        if failures:
            raise WriteError(failures, done)

    def _requests(self, entries: Any) -> Iterator[tuple[_Write, int]]:
        if hasattr(entries, "dtype"):
            if entries.dtype.names != self.row_type.names or entries.ndim != 1:
                raise LateenError(f"rows of this table have the columns {self.row_type.names}")
            step = _PACKED_BYTES // self.row_type.itemsize
            for first in range(0, len(entries), step):
                part = entries[first : first + step].astype(
                    self.row_type, casting="safe", copy=False
                )
                yield _Write(packed=part.tobytes()), len(part)
            return
        texts = map(_entry, [entries] if isinstance(entries, Mapping) else entries)
        for first_text in texts:
            more = islice(texts, _FIELDS_AT_ONCE // (len(first_text.fields) + 1))
            request = _Write(entries=[first_text, *more])
            yield request, len(request.entries)


def _texts(page: pb.ReadEntriesResponse) -> Iterator[dict[str, str]]:
    for entry, place, age in zip_longest(page.entries, page.places, page.ages):
        fields = dict(entry.fields) | ({WHERE: pb.Place.Name(place).lower()} if place else {})
        yield fields if age is None or isnan(age) else fields | {AGE: f"{age:.1f}"}


def _entry(fields: Mapping[str, object]) -> pb.Entry:
    return pb.Entry(fields={name: str(value) for name, value in fields.items() if name != WHERE})
