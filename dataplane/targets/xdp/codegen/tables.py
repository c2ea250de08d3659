"""A packet's use of an offload table.

It reads an entry without a lock, and changes a copy of its value. Once the verdict is known, the
entry's version tells whether anyone else has had it meanwhile. A packet uses one entry of a table.
"""

from dataplane.bpf.assembly import Assembly, Value
from dataplane.bpf.codegen import keys
from dataplane.compiler import ir
from dataplane.language.layout import Leaf
from dataplane.targets.xdp import memory
from dataplane.targets.xdp.memory import OffloadLayout

#: In place of a version, which would be even.
_NO_ENTRY = 1
#: How far the packet has come with changing its entry.
_CHANGED, _LOCKED = 1, 2


class TableUse:
    """`to_host` is where control goes when the NIC cannot go on."""

    def __init__(
        self,
        asm: Assembly,
        table: ir.Table,
        offloaded: OffloadLayout,
        to_host: str,
        *,
        is_mutable: bool,
    ) -> None:
        self._asm, self._table, self._offload_table, self._to_host = asm, table, offloaded, to_host
        self._memory = asm.symbol("memory")
        self._entry, self._version = asm.variable(), asm.variable()
        words = offloaded.value_words
        self._copy = asm.room((table, "value"), words) if is_mutable and words else None
        self._progress = (
            asm.room((table, "progress"), zeroed=True) if self._copy else asm.variable()
        )
        asm.store(_NO_ENTRY, self._version)
        self._keep(asm.symbol("memory", offloaded.entries))

    def has_entry(self) -> str:
        return self._asm.test("ne", self._asm.load(self._version), _NO_ENTRY)

    def count(self) -> Value:
        return self._asm.load(self._asm.symbol("memory", self._offload_table.host_count))

    def look_up(self, side: int, leaves: list[Value], now: Value | None, had_entry: str) -> Value:
        """1 if the entry is here, and 0 if the host has none either. `now` refreshes it."""
        asm, offloaded, result = self._asm, self._offload_table, self._asm.variable()
        missed, after = asm.label(), asm.label()
        key = keys.packed(asm, self._table, leaves)
        digest = self._hash(key)
        entry = self._candidate(side, digest, missed)
        version = asm.load(entry, memory.VERSION, shared=True)
        asm.fence()
        asm.leave_if(asm.test("ne", asm.op("and", version, 1)), missed)
        for number, word in enumerate(key, side * len(key)):
            asm.leave_if(asm.test("ne", asm.load(entry, memory.KEYS + 8 * number), word), missed)
        asm.store(1, had_entry, shared=True)
        self._hold(entry, version)
        # These need no undoing: on the host, the packet would find the entry too.
        asm.store(asm.op("add", asm.load(entry, memory.USES, 4), 1), entry, memory.USES, 4)
        if now is not None:
            asm.store(now, entry, memory.SEEN)
        asm.store(1, result)
        asm.jump(after)
        asm.start(missed)
        cell = asm.confined(asm.op("lshr", digest, memory.FILTER_SHIFT), offloaded.filter_mask + 1)
        on_host = asm.load(asm.symbol("memory", offloaded.filter), cell, 1)
        asm.leave_if(asm.test("ne", on_host), self._to_host)
        asm.store(0, result)
        asm.start(after)
        return asm.load(result)

    def key_leaf(self, side: int, leaf: Leaf) -> Value:
        key = self._asm.at(self._held(), memory.KEYS + 8 * side * keys.word_count(self._table))
        return keys.leaf_of(self._asm, self._table, key, leaf)

    def read(self, leaf: Leaf) -> Value:
        if self._copy:
            return self._asm.load(self._copy, leaf.offset, leaf.size, shared=True)
        return self._asm.load(self._held(), self._offload_table.value + leaf.offset, leaf.size)

    def write(self, leaf: Leaf, value: Value) -> None:
        asm = self._asm
        assert self._copy is not None
        with asm.when(asm.test("ne", value, self.read(leaf))):
            asm.store(value, self._copy, leaf.offset, leaf.size, shared=True)
            asm.store(_CHANGED, self._progress, shared=True)

    def is_changed(self) -> str:
        return self._has_come_to(_CHANGED)

    def secure(self, failed: str) -> None:
        """Make sure that the entry is as it was, and lock it if the packet has changed it."""
        asm = self._asm
        with asm.when(self.has_entry()):
            entry, version, after = self._held(), asm.load(self._version), asm.label()
            with asm.when(self._has_come_to(_CHANGED)):
                asm.leave_if(is_frozen(asm), failed)
                is_ours = asm.replace(entry, version, asm.op("add", version, 1))
                asm.leave_if(asm.get(f"xor i1 {is_ours}, true"), failed)
                asm.store(_LOCKED, self._progress, shared=True)
                asm.jump(after)
            asm.fence()
            asm.leave_if(asm.test("ne", asm.load(entry, shared=True), version), failed)
            asm.start(after)

    def commit(self) -> None:
        asm = self._asm
        with asm.when(self._has_come_to(_LOCKED)):
            for offset in self._offsets():
                word = asm.load(str(self._copy), offset, shared=True)
                asm.store(word, self._held(), self._offload_table.value + offset)
            asm.fence()
            asm.add_atomically(self._held(), 1)

    def abandon(self) -> None:
        with self._asm.when(self._has_come_to(_LOCKED)):
            self._asm.add_atomically(self._held(), 1)

    def _hash(self, key: list[Value]) -> Value:
        """As `kernels.index.digest_of`."""
        asm = self._asm
        digest = asm.load(self._memory, memory.SEED)
        for word in key:
            digest = asm.op("mul", asm.op("xor", digest, word), memory.HASH_FACTOR)
            digest = asm.op("xor", digest, asm.op("lshr", digest, 32))
        return asm.op("mul", digest, memory.HASH_FACTOR)

    def _candidate(self, side: int, digest: Value, missed: str) -> str:
        asm, offloaded, place, found = (
            self._asm,
            self._offload_table,
            self._asm.variable(),
            self._asm.label(),
        )
        offset = asm.op("mul", asm.op("lshr", digest, offloaded.bucket_shift), memory.BUCKET)
        index = asm.symbol("memory", offloaded.first_index + side * offloaded.index_size)
        bucket = asm.at(index, offset)
        tag = asm.op(
            "and", asm.op("lshr", digest, memory.TAG_SHIFT), 0xFFFFFFFF ^ offloaded.place_mask
        )
        for lane in range(memory.LANES):
            # With the right tag, only the place is left.
            asm.store(asm.op("xor", asm.load(bucket, 4 * lane, 4), tag), place)
            with asm.when(asm.test("ule", asm.load(place), offloaded.place_mask)):
                asm.jump(found)
        asm.jump(missed)
        asm.start(found)
        position = asm.confined(asm.load(place), offloaded.place_mask + 1)
        return asm.at(
            asm.symbol("memory", offloaded.entries), asm.op("mul", position, offloaded.stride)
        )

    def _hold(self, entry: str, version: Value) -> None:
        asm, after = self._asm, self._asm.label()
        with asm.when(self.has_entry()):
            asm.branch(asm.get(f"icmp eq ptr {entry}, {self._held()}"), after, self._to_host)
        self._keep(entry)
        asm.store(version, self._version)
        for offset in self._offsets():
            asm.store(
                asm.load(entry, self._offload_table.value + offset),
                str(self._copy),
                offset,
                shared=True,
            )
        asm.start(after)

    def _has_come_to(self, stage: int) -> str:
        progress = self._asm.load(self._progress, shared=True) if self._copy else 0
        return self._asm.expect(self._asm.test("eq", progress, stage), False)

    def _offsets(self) -> range:
        return range(0, 8 * self._offload_table.value_words * bool(self._copy), 8)

    def _keep(self, entry: str) -> None:
        self._asm.do(f"store ptr {entry}, ptr {self._entry}")

    def _held(self) -> str:
        return self._asm.get(f"load ptr, ptr {self._entry}")


def is_frozen(asm: Assembly) -> str:
    return asm.test("ne", asm.load(asm.symbol("memory"), memory.IS_FROZEN, shared=True))
