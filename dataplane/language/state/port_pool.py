"""An allocator of transport ports."""

from array import array
from collections.abc import Callable, Iterable
from typing import Any

from dataplane.errors import LateenError
from dataplane.language.bits import u16, u32, u64
from dataplane.language.state.base import State
from dataplane.language.state.holders import fold
from dataplane.language.state.register import Register
from dataplane.language.state.table import ExactTable

_WORDS = 65536 // 64
_WELL_KNOWN = 1024
#: A substitute is first sought among the ports that equal the wanted one modulo this. However many
#: workers a later version has, one of them owns both.
CLASSES = 128
#: For so many words.
_TRIES = 64
_ALL, _EVEN = u64(-1), 0x5555_5555_5555_5555


class PortPool(State):
    """`groups` independent sets of ports, such as one for each address and protocol.

    It hands out every port before it refuses. As RFC 4787 recommends, a port that is taken is
    replaced by one on the same side of 1024 and of the same parity, while there is one.

    `users` is a table with holders, and `uses(entry, group)` says whether an entry of it has a
    port of a group. When a group has run out, one of those gives way, as in a full table. The
    table's `on_expiry` releases the port, or else `on_eviction(entry)` does.
    """

    def __init__(
        self,
        ports: range,
        groups: int = 1,
        *,
        users: ExactTable[Any, Any] | None = None,
        uses: Callable[[Any, int], bool] | None = None,
        on_eviction: Callable[[Any], None] | None = None,
    ) -> None:
        if users is not None and not (users._evicts and uses):
            raise LateenError("a pool's `users` need `idle` and a `holder`, and it needs `uses`")
        self._evict = None if users is None else users._evict
        self._uses, self._on_eviction = uses, on_eviction
        if not ports or ports.step != 1 or ports.start < 1 or ports.stop > 65536:
            raise LateenError("a pool's ports are a range within 1 to 65535")
        self.ports = ports
        self.groups = groups
        # Sets of ports, with a bit for each.
        self._all = (1 << ports.stop) - (1 << ports.start)
        self._offered = Register(u64, _WORDS)
        self._totals = Register(u32, 2)
        self._taken = Register(u64, groups * _WORDS)
        self._taken_counts = Register(u32, 2 * groups)

    def reserve(self, group: int, port: int) -> None:
        """Keep a port out of one group, in `__init__`."""
        self._refuse_if_running()
        self._taken[group * _WORDS + port // 64] |= 1 << port % 64

    def exclude(self, ports: Iterable[int]) -> None:
        """Keep ports out of every group, in `__init__`."""
        self._refuse_if_running()
        self._all &= ~sum(1 << port for port in set(ports))

    def take(self, group: int, wanted: int, holder: int | None = None) -> int | None:
        """The `wanted` port if it is free, else another. None when the group has run out.

        With the `holder` that asks, one of the pool's `users` may give way.
        """
        group, port = group % self.groups, u16(wanted)
        if not self._free(group, port >> 6) >> (port & 63) & 1:
            port = self._substitute(group, u16(wanted))
            if port == 0 and holder is not None and self._make_room(group, wanted, holder):
                # The port that came free may be a well-known one, which is better than none.
                port = self._search(group, u16(wanted), self._has_free(group, 1))
            if port == 0:
                return None
        self._flip(group, port, 1)
        return port

    def take_among(self, group: int, first: int, count: int, wanted: int) -> int | None:
        """One of the `count` ports from `first` on. `wanted`, modulo that constant, says which."""
        group, port = group % self.groups, u16(first + wanted % count)
        if not self._free(group, port >> 6) >> (port & 63) & 1:
            port = self._first_free(group, u16(first), count)
            if port == 0:
                return None
        self._flip(group, port, 1)
        return port

    def has_room(self, group: int, wanted: int) -> bool:
        """Whether `take` would give a port. With several workers, `wanted` says whose."""
        group, port = group % self.groups, u16(wanted)
        if self._free(group, port >> 6) >> (port & 63) & 1:
            return True
        return self._has_free(group, self._is_substitute_high(group, port))

    def claim(self, group: int, port: int) -> None:
        """Take this very port, if it is free. That is how `on_import` refills a pool."""
        group, port = group % self.groups, u16(port)
        if self._free(group, port >> 6) >> (port & 63) & 1:
            self._flip(group, port, 1)

    def release(self, group: int, port: int) -> None:
        """Return a port that `take` gave."""
        group, port = group % self.groups, u16(port)
        taken = self._taken[group * _WORDS + (port >> 6)] & self._offered[port >> 6]
        if taken >> (port & 63) & 1:
            self._flip(group, port, -1)

    def describe(self) -> str:
        return f"PortPool of {self.ports[0]}-{self.ports[-1]}, {self.groups} groups"

    def _make_room(self, group: int, wanted: int, holder: int) -> bool:
        if self._evict is None:
            return False
        members = self._totals[0] + self._totals[1]
        victim = self._evict(fold(holder), u32(holder) + wanted, members, self._uses, group)
        if victim is not None and self._on_eviction is not None:
            self._on_eviction(victim)
        return victim is not None

    def _prepare(self) -> None:
        self._offer(-1)

    def _offer(self, share: int) -> None:
        """Hand out only the ports in this set. Each worker has its own."""
        offered = self._all & share
        self._offered._write_all(0, array("Q", offered.to_bytes(8 * _WORDS, "little")))
        self._totals._write_all(0, _low_and_high(offered))
        size = 8 * _WORDS
        for group in range(self.groups if self._taken._written else 0):
            taken = int.from_bytes(self._taken._memory[size * group :][:size], "little")
            self._taken_counts._write_all(2 * group, _low_and_high(taken & offered))

    def _free(self, group: int, word: int) -> int:
        return self._offered[word] & ~self._taken[group * _WORDS + word]

    def _flip(self, group: int, port: int, change: int) -> None:
        self._taken[group * _WORDS + (port >> 6)] ^= 1 << (port & 63)
        self._taken_counts[2 * group + (port >= _WELL_KNOWN)] += change

    def _has_free(self, group: int, high: int) -> bool:
        return self._taken_counts[2 * group + high] < self._totals[high]

    def _first_free(self, group: int, first: int, count: int) -> int:
        """A port, or 0."""
        for step in range(count // 64 + 2):
            word = min((first >> 6) + step, _WORDS - 1)
            free = self._free(group, word) & u64(_ALL << (0 if step else first & 63))
            if free:
                port = u16(64 * word + (free & -free).bit_length() - 1)
                return port if first <= port < first + count else 0
        return 0

    def _substitute(self, group: int, wanted: int) -> int:
        """A free port, or 0."""
        return self._search(group, wanted, self._is_substitute_high(group, wanted))

    def _is_substitute_high(self, group: int, wanted: int) -> bool:
        return self._totals[1] != 0 and (wanted >= _WELL_KNOWN or not self._has_free(group, 0))

    def _search(self, group: int, wanted: int, high: bool) -> int:
        if not self._has_free(group, high):
            return 0
        first = _WELL_KNOWN // 64 if high else 0
        count = _WORDS - first if high else _WELL_KNOWN // 64
        # Starting somewhere new each time keeps the search short when a port is much in demand.
        start = ((wanted + self._taken_counts[2 * group + high]) * 40503 >> 4) % count
        for attempt in range(3):
            parity = _ALL if attempt == 2 else u64(_EVEN << (wanted & 1))
            for step in range(_WORDS):
                if step == count or (step == _TRIES and attempt == 0):
                    break
                word = (first + start + step - count * (start + step >= count)) % _WORDS
                alike = (64 * word + (wanted & 63) - wanted) % CLASSES == 0
                free = self._free(group, word) & (parity if attempt else alike << (wanted & 63))
                if free:
                    return u16(64 * word + (free & -free).bit_length() - 1)
        return 0


def _low_and_high(ports: int) -> "array[int]":
    """How many of a set's ports are well known, and how many are not."""
    high = (ports >> _WELL_KNOWN).bit_count()
    return array("I", [ports.bit_count() - high, high])
