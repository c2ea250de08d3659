"""Several headers of one kind, such as MPLS labels."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar, get_args

from dataplane.errors import LateenError
from dataplane.language.packets.header import Header

if TYPE_CHECKING:
    from dataplane.language.packets.packet import Packet

Kind = TypeVar("Kind", bound=Header)
MAX_STACK_SIZE = 32


class Stack(Generic[Kind]):
    """Subclass `Stack[Label]`, with a `size`. Its valid headers come first, in wire order."""

    size: ClassVar[int]
    _kind: ClassVar[Any] = None

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        given = (get_args(base) for base in getattr(cls, "__orig_bases__", ()))
        cls._kind = next((kinds[0] for kinds in given if kinds), cls._kind)
        size = getattr(cls, "size", None)
        if not (isinstance(cls._kind, type) and issubclass(cls._kind, Header)):
            raise LateenError(f"{cls.__name__} needs a kind of Header, as in Stack[Label]")
        if not (isinstance(size, int) and 1 <= size <= MAX_STACK_SIZE):
            raise LateenError(f"{cls.__name__} needs a `size` from 1 to {MAX_STACK_SIZE}")

    def __init__(self, packet: Packet, name: str) -> None:
        self.headers: tuple[Kind, ...] = tuple(
            self._kind(packet, f"{name}[{place}]") for place in range(self.size)
        )
        #: Another view of the last valid header.
        self.last: Kind = self._kind(packet, f"{name}.last")
        self.last._is_alias = True

    def __getitem__(self, place: int) -> Kind:
        """`place` is a constant."""
        return self.headers[place]

    def __len__(self) -> int:
        count = 0
        for header in self.headers:
            count += header.valid
        return count

    def extract(self, start: int) -> bool:
        """Find one more at offset `start`. False if the packet or the stack has no room."""
        for header in self.headers:
            if not header.valid:
                return header.extract(start) and self.last.extract(start)
        return False

    def push(self, start: int) -> None:
        """Insert a first one of zeros. A full stack forgets its last, whose bytes stay."""
        if self.last._insert(start, 0):
            for own, earlier in zip(self.headers[:0:-1], self.headers[-2::-1], strict=True):
                own.start, own._room = earlier.start, earlier._room
            self.headers[0]._place(start)
            self._find_last()

    def pop(self) -> None:
        """Remove the first one, if there is one."""
        if self.headers[0]._remove():
            for own, later in zip(self.headers[:-1], self.headers[1:], strict=True):
                own.start, own._room = later.start, later._room
            self.headers[-1]._room = 0
            self._find_last()

    def _find_last(self) -> None:
        self.last._room = 0
        for header in self.headers:
            if header.valid:
                self.last._place(header.start)
