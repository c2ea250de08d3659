"""A deployment's damaged file is refused, or gives what was stored."""

import itertools

import numpy as np
import pytest

from controlplane.api import control_pb2 as pb
from controlplane.daemon import records
from controlplane.runner.policies import Policies
from controlplane.tables import writelog
from controlplane.tables.schema import Field, Schema
from dataplane import u8, u16
from dataplane.ports.batch import Batch, Frame
from dataplane.state import arena
from dataplane.state.statefile import ARENA_START, DamagedError, State
from testbed.traffic import Traffic
from tests.support.fuzzing import damaged, rounds
from tests.support.state_files import durable_nat


def contents(state):
    tables, registers = state.description.tables.values(), state.description.registers.values()
    rows = [each.format.rows(each.format.live(state.slots(each))).tobytes() for each in tables]
    return rows, [bytes(state.bytes_of(each)) for each in registers]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "file"


@pytest.fixture
def engine(path):
    return durable_nat(path)


def test_the_state_file(engine, path, tmp_path):
    """Damage to the journal's length can undo the last packet that wrote, as a crash would."""
    history = []
    for packet in next(iter(Traffic(packets=50, flows=20).batches())):
        engine.process(Batch.of([Frame(packet.data, packet.time)]))
        history.append(contents(State.read(path)))
    stored = [each for each, _ in itertools.groupby(history)][-2:]
    original, outcomes = path.read_bytes(), set()
    journal = ARENA_START + engine.arena.journal
    words = [ARENA_START + word for word in (arena.JOURNAL_LENGTH, arena.CHECKSUM, arena.NOW)]
    places = [*range(32), *range(journal, journal + 96), *words * 100]
    places += np.flatnonzero(np.frombuffer(original, np.uint8)).tolist()
    for chance in rounds(200):
        (copy := tmp_path / "b").write_bytes(damaged(chance, original, places))
        try:
            assert contents(State.read(copy)) in stored
            outcomes.add("whole")
        except DamagedError:
            outcomes.add("refused")
    assert outcomes == {"whole", "refused"}


def test_two_flipped_top_bits_do_not_cancel(engine, path):
    engine.process(next(iter(Traffic(packets=50, flows=20).batches())))
    state = State.read(path)
    whole, table = state.checksum(), state.description.tables["sessions"]
    for pair in itertools.combinations(range(1, 21), 2):
        state.slots(table)[pair, 0] ^= 1 << 63
        assert state.checksum() != whole
        state.slots(table)[pair, 0] ^= 1 << 63


def test_a_write_log_with_blank_space_or_a_missing_record(path):
    schema = Schema([Field("key", u16, "exact"), Field("value", u8)])
    writelog.rewrite(path, writelog.Net(schema, schema.pack([]), schema.pack([])))
    empty = path.read_bytes()
    for key in (1, 2):
        writelog.append(path, schema.pack([{"key": key, "value": 2}]), is_put=True)
    whole = path.read_bytes()
    blanked = [whole[:-size] + size * filler for size in (8, 16) for filler in (b"\0", b"\xff")]
    for content in (*blanked, empty + whole[-16:]):
        path.write_bytes(content)
        assert writelog.read(path).damage


def test_a_write_log(path):
    schema = Schema([Field("key", u16, "exact"), Field("value", u8)])
    writelog.rewrite(path, writelog.Net(schema, schema.pack([]), schema.pack([])))
    written = [(key, key + 1) for key in range(5)]
    for key, value in written:
        writelog.append(path, schema.pack([{"key": key, "value": value}]), is_put=True)
    original = path.read_bytes()
    for chance in rounds(500):
        path.write_bytes(damaged(chance, original))
        found = writelog.read(path).put.tolist()
        assert found == written[: len(found)]


def test_a_record_and_its_policies(tmp_path):
    record, state = records.Record(pb.Spec(target="soft"), 1), records.StateDirectory(tmp_path)
    home, told = state.homes / "edge", []
    Policies(tmp_path, None).set_residency("lru")
    policies = (tmp_path / "policies.json").read_bytes()
    for chance in rounds(200):
        home.mkdir(exist_ok=True)
        (home / "policies.json").write_bytes(damaged(chance, policies))
        assert Policies(home, lambda *damage: told.append(damage)).residency in ("lru", "benefit")
        (home / "deployment.json").write_bytes(content := damaged(chance, record.encoded()))
        if b'"lateen": 1,' in content:
            found = [each for _, each in state.records(lambda *damage: told.append(damage))]
            assert found in ([], [record])
    assert told
