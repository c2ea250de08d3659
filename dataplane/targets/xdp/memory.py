"""Where everything lies in the map that is the NIC's memory.

A table's part of it is an *offload table*: a fixed number of places for entries, an index for each
side, and a filter that can tell that the host has no entry with some key.
"""

from typing import Any, NamedTuple

from dataplane.bpf.maps import LARGEST_BLOCK
from dataplane.compiler import ir
from dataplane.compiler.offload import Offload
from dataplane.errors import LateenError
from dataplane.language.layout import round_up
from dataplane.language.state.register import Register
from dataplane.state.arena import LINE, Arena

#: It is odd while the host changes the mirrored registers. A frozen NIC changes no state.
EPOCH, IS_FROZEN, SEED = range(0, 24, 8)
#: In a replay: the packet's time, its length on the wire and its port, and its verdict and way.
TIME, LENGTH, INGRESS, VERDICT, WAY = range(LINE, LINE + 40, 8)

#: An entry begins with its version, which is odd while the entry is free or someone else has it.
#: Then come the packets that it has served, its slot on the host, and the time of its last lookup.
VERSION, USES, HOST_SLOT, SEEN, KEYS = 0, 8, 12, 16, 24
#: Added to the slot once the host has the entry's latest value, and for as long as it keeps it.
WITH_HOST = 1 << 31

#: A bucket's lanes each hold a tag and a place. A key that finds them all taken is not installed.
LANES, BUCKET = 4, 16
HASH_FACTOR = 0x1E3779B97F4A7C15
TAG_SHIFT, FILTER_SHIFT = 8, 36
_LARGEST_FILTER, _MOST_BUCKET_BITS = 1 << 24, 22
#: A table that packets do not fill has room for so many entries, whatever the capacity.
_SETTINGS_ROOM = 1 << 16


class OffloadLayout(NamedTuple):
    capacity: int
    #: The word that counts the host's entries.
    host_count: int
    entries: int
    stride: int
    #: Within an entry.
    value: int
    value_words: int
    first_index: int
    index_size: int
    bucket_shift: int
    place_mask: int
    filter: int
    filter_mask: int


class NicLayout:
    def __init__(self, offload: Offload, arena: Arena, entries: int) -> None:
        self.size, self._reach = 2 * LINE, 0
        self.registers: dict[Register[Any], int] = {
            register: self._take(register.size, register._layout.stride)
            for register in (*offload.mirrored, *offload.counters)
        }
        self.offload_tables: dict[ir.Table, OffloadLayout] = {}
        for table in offload.tables:
            room = entries if table in offload.changed else max(entries, _SETTINGS_ROOM)
            self.offload_tables[table] = self._place(arena, table, min(room, table.size))
        self.size = round_up(max(self.size, self._reach), LINE)
        if self.size > LARGEST_BLOCK:
            raise LateenError(
                f"this NF would need {self.size >> 20:,} MiB on the NIC, which has 511. "
                "Lower --nic-entries, or the sizes of its registers."
            )

    def _take(self, count: int, stride: int) -> int:
        start = round_up(self.size, LINE)
        self.size = start + count * stride
        # As far as the verifier fears that an index could lead.
        self._reach = max(self._reach, start + stride * (1 << (count - 1).bit_length()))
        return start

    def _place(self, arena: Arena, table: ir.Table, capacity: int) -> OffloadLayout:
        host = arena.tables[table]
        value, words = KEYS + 8 * host.sides * host.key_words, -(-(host.idle - host.value) // 8)
        stride, bits = round_up(value + 8 * words, LINE // 2), max(capacity, 1).bit_length()
        bucket_bits = min((4 * max(capacity, 1) - 1).bit_length(), _MOST_BUCKET_BITS)
        filter_size = min(1 << (8 * host.sides * table.size - 1).bit_length(), _LARGEST_FILTER)
        return OffloadLayout(
            capacity=capacity,
            host_count=self._take(1, 8),
            # Place 0 is never used, so that an empty lane leads to a free entry.
            entries=self._take(max(capacity, 1) + 1, stride),
            stride=stride,
            value=value,
            value_words=words,
            first_index=self._take(host.sides << bucket_bits, BUCKET),
            index_size=BUCKET << bucket_bits,
            bucket_shift=64 - bucket_bits,
            place_mask=(1 << bits) - 1,
            filter=self._take(filter_size, 1),
            filter_mask=filter_size - 1,
        )
