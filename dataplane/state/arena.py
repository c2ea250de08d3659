"""Where everything lies in the one block of memory that holds a running NF's state."""

from typing import Any, NamedTuple

from dataplane.compiler import ir
from dataplane.compiler.access import expiring_tables, most_writes
from dataplane.language.layout import Leaf, layout_of, round_up
from dataplane.language.state.base import State
from dataplane.language.state.register import Register
from dataplane.ports.batch import DESCRIPTOR_SIZE
from dataplane.state.trace import TRACE

LINE = 64
#: Packets that are looked ahead at together. One word has a bit for each.
BURST = 64
MAX_KEY_WORDS = 512

# The block begins with these words.
NOW, NEXT_EXPIRY, ROW, SEED, SECOND_SEED, SPARE, ROUNDS, SURPRISES = range(0, LINE, 8)
#: Each worker has such a block, and they lie one after another.
FIRST_ARENA, ARENA_STRIDE, WORKERS = range(LINE, LINE + 24, 8)
#: The end of the burst's descriptors, the distance to the next burst's, and the batch's shift.
BURST_END, NEXT_BURST, TIME_SHIFT = range(LINE + 24, LINE + 48, 8)
#: In a deployment: the records in the journal, and the checksum of all that it guards.
JOURNAL_LENGTH, CHECKSUM = range(LINE + 48, LINE + 64, 8)
#: A bit for each packet of a burst whose insert was anticipated.
INSERTING_ROWS = 2 * LINE
#: Admission control's log of arrivals, or 0, and the two numbers that make a flow's stamp.
ARRIVALS, STAMP_FACTOR, STAMP_CLOCK = range(2 * LINE + 8, 2 * LINE + 32, 8)
#: While a standby follows, the address of a byte for each line, which the journal sets. Else 0.
CHANGED_LINES = 2 * LINE + 32
#: The last copy that was listed, or else the word that is to hold the first one's address.
LAST_COPY = 2 * LINE + 40
#: A *row* for each packet of a burst, with the look-ahead's notes. Some more are only read.
ROWS, ROW_SIZE = 4 * LINE, LINE
#: In a row: the entry and the bucket that its packet probably wants, half of the hash, the way that
#: the packet takes through the code, and the key if that is a fast path.
ENTRY, BUCKET, DIGEST, PATH, SAVED_KEY = 0, 8, 16, 20, 24
#: The key, or both keys, of an operation that is out of line.
STAGED_KEY = ROWS + ROW_SIZE * (2 * BURST)
#: The descriptors that a worker has picked out as its own, and their rows.
QUEUE, QUEUE_LENGTH = STAGED_KEY + 2 * 8 * MAX_KEY_WORDS, 16 * BURST
QUEUE_ROWS = QUEUE + QUEUE_LENGTH * DESCRIPTOR_SIZE
#: A count for each verdict.
VERDICT_COUNTS = QUEUE_ROWS + QUEUE_LENGTH * 4

# Each table begins with these words.
COUNT, SLOTS_USED, FIRST_FREE = range(0, 24, 8)
#: Under a NIC tier: a C function, and its first argument. It is given an event and an entry too.
WATCHER, WATCHER_CONTEXT = 24, 32
EVICTIONS = 40
FOUND, INSERTED, REMOVED, DUE = range(4)

# Each index begins with what the look-ahead knows of the packets in a burst.
PENDING_ROWS = 0
ROW_HASHES = LINE
ROW_HINTS = ROW_HASHES + 8 * BURST
BUCKETS = ROW_HINTS + 8 * BURST

#: A record of the journal holds a word's offset, and the word and the checksum as they were.
JOURNAL_RECORD = 24
# Enough for a write through the API to the largest entry.
SPARE_RECORDS = 8 * MAX_KEY_WORDS

#: A bucket has 15 lanes and is filled to 8 on average, so under 1% of buckets overflow.
KEYS_PER_BUCKET = 8
#: Children of a node, and slots under a leaf, in the tree of deadlines.
FANOUT = 8


class Geometry(NamedTuple):
    """One side of an exact-match table. Generated code has these as constants.

    An entry is its keys, the time it was last seen, its value and its idle time. In a deployment,
    one that expires ends with a word of stamps. Slot 0 is never used, so that a zeroed lane or hint
    names an entry which is not live.
    """

    header: int
    size: int
    entries: int
    stride: int
    sides: int
    side: int
    key_words: int
    seen: int
    value: int
    idle: int
    default_idle: int
    first_index: int
    index_size: int
    bucket_count: int
    slot_mask: int
    #: The tree of deadlines, or 0 if entries never expire, and its number of inner nodes.
    tree: int
    inner_nodes: int
    #: The arena's journal, or 0 if it has none.
    journal: int


class KeyPart(NamedTuple):
    word: int
    shift: int


def pack_key(leaves: list[Leaf]) -> dict[Leaf, KeyPart]:
    """Fit a key's leaves into words, as they would lie in a packet."""
    parts, filled = {}, [0]
    for leaf in leaves:
        word = next((n for n, bits in enumerate(filled) if bits + leaf.width <= 64), len(filled))
        filled += [0] * (word == len(filled))
        parts[leaf] = KeyPart(word, filled[word])
        filled[word] += leaf.width
    return parts


def is_swapped(leaf: Leaf) -> bool:
    """Keys mostly come from packets, and go back into them, so they stay in network byte order."""
    return leaf.width in (16, 32, 64)


def key_parts(table: ir.Table) -> dict[Leaf, KeyPart]:
    return pack_key(layout_of(table._key).leaves)


class Arena:
    """Indexes and deadlines come last, since a state file need not hold them."""

    def __init__(self, program: ir.Program) -> None:
        self.size = VERDICT_COUNTS + 8 * (len(program.reasons) + 1)
        self.journal_size = most_writes(program) + SPARE_RECORDS if program.is_durable else 0
        self.journal = self._take(JOURNAL_RECORD * self.journal_size) if program.is_durable else 0
        self.trace = self._take(TRACE.size) if program.variants else 0
        self.expiring = expiring_tables(program)
        self.registers: dict[Register[Any], int] = {}
        self.tables: dict[ir.Table, Geometry] = {}
        #: The bytes that each register or table takes when it is full.
        self.sizes: dict[State, int] = {}
        # Small things first, so that they share a page.
        stored = [s for s in program.states.values() if isinstance(s, Register)] + program.tables
        for state in sorted(stored, key=lambda state: state.size):
            start = round_up(self.size, LINE)
            if isinstance(state, Register):
                self.registers[state] = self._take(len(state._memory))
            else:
                self.tables[state] = self._place(state)
            self.sizes[state] = self.size - start
        #: The part that a state file holds: a whole number of pages on every machine.
        self.stored_size = self.size = round_up(self.size, 1 << 16 if self.journal else LINE)
        for table, geometry in self.tables.items():
            start = self.size
            self.tables[table] = self._place_indexes(geometry, expires=table in self.expiring)
            self.sizes[table] += self.size - start

    def _take(self, size: int) -> int:
        start = round_up(self.size, LINE)
        self.size = start + size
        return start

    def _place(self, table: ir.Table) -> Geometry:
        expires = table in self.expiring
        key_words = 1 + max(part.word for part in key_parts(table).values())
        seen = 8 * key_words * table._sides
        value = seen + 8 * expires
        idle = round_up(value + layout_of(table._value).size, 4)
        stride = round_up(idle + 4, 8) + 8 * (expires and self.journal != 0)
        if 3 * (round_up(stride, LINE) - stride) <= stride:
            # A little padding saves a second cache miss.
            stride = round_up(stride, LINE)
        bucket_count = table.size // KEYS_PER_BUCKET + 1
        return Geometry(
            header=self._take(LINE),
            size=table.size,
            sides=table._sides,
            side=0,
            key_words=key_words,
            seen=seen,
            value=value,
            idle=idle,
            default_idle=table._idle,
            first_index=0,
            index_size=BUCKETS + LINE * bucket_count,
            bucket_count=bucket_count,
            slot_mask=(1 << table.size.bit_length()) - 1,
            entries=self._take(stride * FANOUT * (table.size // FANOUT + 1)),
            stride=stride,
            tree=0,
            inner_nodes=0,
            journal=self.journal,
        )

    def _place_indexes(self, table: Geometry, *, expires: bool) -> Geometry:
        leaves, inner_nodes = table.size // FANOUT + 1, 0
        while inner_nodes * (FANOUT - 1) + 1 < leaves:
            inner_nodes = inner_nodes * FANOUT + 1
        # Just before the first index lies the look-ahead's scratch entry.
        self._take(table.stride)
        return table._replace(
            first_index=self._take(table.sides * table.index_size),
            # The root lies last in its line, so that every node's children share one.
            tree=self._take(8 * (inner_nodes + leaves) + 3 * LINE) + LINE - 8 if expires else 0,
            inner_nodes=inner_nodes,
        )
