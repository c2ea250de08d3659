"""Searching a packet for many strings of bytes in one pass, by Aho and Corasick's automaton."""

from array import array
from collections import deque
from collections.abc import Iterable

from dataplane.errors import LateenError
from dataplane.language.bits import u8, u32
from dataplane.language.packets.packet import Packet
from dataplane.language.state.base import MAX_ENTRIES
from dataplane.language.state.register import Register
from dataplane.language.state.scanning import CHUNK, CHUNKS, Scanner

#: A transition with this bit ends the search, and the other bits are the pattern's number.
_FOUND = 1 << 31


class Patterns(Scanner):
    """`ignore_case` is for ASCII's letters."""

    def __init__(self, patterns: Iterable[bytes], *, ignore_case: bool = False) -> None:
        given = list(patterns)
        if not all(isinstance(each, bytes) and each for each in given):
            raise LateenError('a pattern is one or more bytes, such as b"GET "')
        given = [each.lower() for each in given] if ignore_case else given
        # Bytes that no pattern has are alike, so a state's row needs one column for them all.
        columns = {byte: column for column, byte in enumerate(sorted({*b"".join(given)}), 1)}
        every = bytes(range(256)).lower() if ignore_case else range(256)
        self._columns = Register.of(u32, [columns.get(byte, 0) for byte in every])
        self._count, width = len(given), len(columns) + 1
        rows = _automaton([[columns[byte] for byte in each] for each in given], width)
        self._transitions = Register(u32, 1 << (len(rows) - 1).bit_length())
        self._transitions._write_all(0, rows)

    def scan(self, packet: Packet, start: int, end: int) -> int | None:
        """The number of the pattern that ends first between two offsets; the longest of those."""
        packet._settle()
        row, count = 0, min(end, packet.captured_length) - start
        for chunk in range(0, CHUNK * CHUNKS, CHUNK):
            if chunk >= count:
                break
            for step in range(CHUNK):
                if chunk + step >= count:
                    break
                column = self._columns[packet.read(start + chunk + step, u8)]
                row = self._transitions[row + column & self._transitions.size - 1]
                if row >= _FOUND:
                    return row - _FOUND
        return None

    def describe(self) -> str:
        return f"Patterns, {self._count:,} of them"


def _automaton(patterns: list[list[int]], width: int) -> "array[int]":
    """For each state and column, where the next state's row begins."""
    children: list[dict[int, int]] = [{}]
    ends: dict[int, int] = {}
    for number, pattern in enumerate(patterns):
        state = 0
        for column in pattern:
            state = children[state].setdefault(column, len(children))
            children += [{}] if state == len(children) else []
        ends.setdefault(state, number)
        if len(children) * width > MAX_ENTRIES:
            most = f"{MAX_ENTRIES // width:,} bytes, less the beginnings that they share"
            raise LateenError(f"with so many different bytes, patterns have at most {most}")
    rows = array("I", bytes(4 * width * len(children)))
    # Each with the row of its longest proper suffix that is a state.
    pending = deque([(0, 0)])
    while pending:
        state, suffix = pending.popleft()
        row = state * width
        rows[row : row + width] = rows[suffix : suffix + width]
        for column, child in children[state].items():
            shorter = rows[row + column]
            if child in ends:
                rows[row + column] = _FOUND | ends[child]
            elif shorter < _FOUND:
                rows[row + column] = child * width
                pending.append((child, shorter))
    return rows
