"""Exact-match tables, against a model that is too simple to be wrong."""

import random
import struct

import pytest

from dataplane import (
    MILLISECOND,
    LateenError,
    NetworkFunction,
    Record,
    Register,
    Table,
    TwoWayTable,
    drop,
    forward,
    targets,
    u8,
    u32,
    u64,
)
from dataplane.ports.batch import Batch, Frame
from dataplane.state.arena import SECOND_SEED, SEED

SIZE, IDLE, LONG_IDLE = 600, 50, 400
LOOKUP, PEEK, REVERSE, INSERT, REMOVE, PROLONG = range(6)


class Stored(Record):
    value: u32


class Driven(NetworkFunction):
    """A packet is an operation and a key. It comes out with the entry's value."""

    def __init__(self, config):
        self.table = TwoWayTable(u32, Stored, size=SIZE, idle=IDLE / 1000, on_expiry=self.expired)
        self.expired_total = Register(u64)

    def expired(self, entry):
        self.expired_total[0] += entry.value

    def process(self, packet):
        operation, key = packet.read(0, u8), packet.read(1, u32)
        if operation == INSERT:
            entry = self.table.insert(key, ~key, Stored(packet.read(5, u32)))
        elif operation == REVERSE:
            entry = self.table.lookup_reverse(~key)
        else:
            entry = self.table.lookup(key) if operation == LOOKUP else self.table.peek(key)
        if entry is None:
            return drop("none")
        if operation == REMOVE:
            self.table.remove(entry)
        elif operation == PROLONG:
            self.table.set_idle(entry, LONG_IDLE / 1000)
        packet.write(5, u32, entry.value)
        return forward()


def model(steps):
    entries, results, expired_total = {}, [], 0
    for now, operation, key, value in steps:
        for old in [
            k for k, (_, seen, idle) in entries.items() if seen + idle * MILLISECOND <= now
        ]:
            expired_total += entries.pop(old)[0]
        if operation == INSERT:
            if key in entries or len(entries) == SIZE:
                results.append(None)
                continue
            entries[key] = [value, now, IDLE]
        results.append(entries[key][0] if key in entries else None)
        if key in entries and operation == REMOVE:
            del entries[key]
        elif key in entries and operation != PEEK:
            entries[key][1:] = now, LONG_IDLE if operation == PROLONG else entries[key][2]
    return results, {key: entry[0] for key, entry in entries.items()}, expired_total


@pytest.mark.parametrize("seed", range(3))
def test_a_table_behaves_as_the_model(target, seed):
    rng, now, steps = random.Random(seed), 0, []
    for number in range(12_000):
        now += rng.choice([0, 0, 10_000, 50_000]) + 300 * MILLISECOND * (rng.random() < 0.0003)
        operation = rng.choice([INSERT] * 5 + [LOOKUP, PEEK, REVERSE, REMOVE, PROLONG])
        steps.append((now, operation, rng.randrange(1500), number))
    batch = Batch.of(Frame(struct.pack(">BII", *step[1:]), step[0]) for step in steps)
    nf = Driven(None)
    targets.start(nf, target, seed).process(batch)
    results, entries, expired_total = model(steps)
    assert [None if p.verdict else int.from_bytes(p.data[5:]) for p in batch] == results
    assert {key: entry.value for key, entry in nf.table.items()} == entries
    assert nf.expired_total[0] == expired_total > 0


def test_keys_that_all_fall_in_one_bucket_are_still_found():
    """With no seed, every key hashes to 0, so the index must spill across all its buckets."""
    nf = Driven(None)
    engine = targets.start(nf, "soft")
    engine._words[0][SEED // 8] = engine._words[0][SECOND_SEED // 8] = 0
    keys = range(1, SIZE + 1)
    steps = [(0, INSERT, key, key) for key in keys] + [(0, REMOVE, key, 0) for key in keys[::2]]
    steps += [(0, operation, key, 7) for operation in (REVERSE, INSERT, LOOKUP) for key in keys]
    batch = Batch.of(Frame(struct.pack(">BII", *step[1:])) for step in steps)
    engine.process(batch)
    assert [None if p.verdict else int.from_bytes(p.data[5:]) for p in batch] == model(steps)[0]


def test_added_entries_never_expire_and_can_be_added_while_running(target):
    nf = Driven(None)
    nf.table.add(1, 2, Stored(3))
    engine = targets.start(nf, target)
    nf.table.add("10.0.0.1", 5, Stored(6))
    engine.process(Batch.of([Frame(bytes(9), 10**18)]))
    assert dict(nf.table.items()) == {1: Stored(3), 0x0A000001: Stored(6)}
    with pytest.raises(LateenError, match="the key is taken"):
        nf.table.add(9, 2)


def test_an_nfs_state_cannot_run_twice():
    nf = Driven(None)
    targets.start(nf, "python")
    with pytest.raises(LateenError, match="in use already"):
        targets.start(nf, "python")


@pytest.mark.parametrize(
    ("make", "problem"),
    [
        (lambda: Table(int, Stored, size=1), "fixed-width"),
        (lambda: Table(u32, u32, size=1, on_expiry=print), "in a Record"),
        (lambda: Table(u32, size=0), "from 1 to"),
        (lambda: Table(u32, size=10**12), "from 1 to"),
        (lambda: Table(u32, size=1, idle=0), "idle time"),
        (lambda: Table(u8, size=1).add(256), "does not fit"),
        (lambda: Table(u32, size=1).add("::1"), "does not fit"),
    ],
)
def test_a_bad_table_is_refused(make, problem):
    with pytest.raises(LateenError, match=problem):
        make()
