"""Copies of a packet, as Python holds them. Compiled code keeps a list that means the same."""

from dataclasses import dataclass

MAX_MIRRORS = 8
#: A copy's mark: its way; that it is a mirror's; and, so that no mark is 0, that there is one.
WAY, IS_MIRRORED, IS_COPY = 0x3FF, 0x400, 0x800
#: In place of a way.
NO_TRADE = WAY
#: A copy keeps at least an Ethernet header.
SHORTEST = 14


@dataclass
class Copy:
    data: bytearray
    #: On the wire.
    length: int
    mark: int
    #: Why it was dropped, or None.
    reason: str | None = None


class Copies:
    def __init__(self) -> None:
        self.made: list[Copy] = []
        self._own, self._place = Copy(bytearray(), 0, 0), -1

    def skip_to_last(self, data: bytearray, length: int) -> None:
        """The packet itself has these bytes, and `advance` will lead to its last copy."""
        self._own, self._place = Copy(data, length, 0), len(self.made) - 2

    def advance(self, data: bytearray, length: int) -> Copy:
        """From the packet itself, which has these bytes, through its copies and back."""
        if self._place < 0:
            self._own = Copy(data, length, 0)
        self._place += 1
        if self._place == len(self.made):
            return self._own
        copy = self.made[self._place]
        return Copy(copy.data, copy.length, copy.mark | IS_COPY)

    def close(
        self, data: bytearray, length: int, reason: str | None, way: int
    ) -> tuple[bytearray, int]:
        """Return the present copy's bytes and length."""
        copy = Copy(data, length, self.made[self._place].mark, reason)
        if way != NO_TRADE:
            copy, self._own = (
                Copy(self._own.data, self._own.length, way, reason),
                Copy(data, length, 0),
            )
        self.made[self._place] = copy
        return copy.data, copy.length
