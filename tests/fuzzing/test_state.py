"""A deployment's damaged file is refused, or gives what was stored."""

import numpy as np

from controlplane.api import control_pb2 as pb
from controlplane.daemon import records
from controlplane.runner.policies import Policies
from controlplane.tables import writelog
from controlplane.tables.schema import Field, Schema
from dataplane import u8, u16
from dataplane.compiler.pipeline import compile_nf
from dataplane.targets.soft import arena
from dataplane.targets.soft.durable.engine import DurableEngine
from dataplane.targets.soft.durable.statefile import ARENA_START, DamagedError, State
from nf.nat import Nat
from testbed.traffic import Traffic
from tests.support.fuzzing import damaged, rounds


def contents(state):
    tables, registers = state.description.tables.values(), state.description.registers.values()
    rows = [each.format.rows(each.format.live(state.slots(each))).tobytes() for each in tables]
    return rows, [bytes(state.bytes_of(each)) for each in registers]


def test_the_state_file(tmp_path):
    nf, path = (
        Nat(Nat.Config(public="203.0.113.1", sessions=4096, udp_timeout="1ms")),
        tmp_path / "a",
    )
    engine = DurableEngine(nf, compile_nf(nf, durable=True), 1, path, call=None)
    engine.note_initial_entries()
    engine.seal()
    engine.describe()
    engine.process(next(iter(Traffic(packets=50, flows=20).batches())))
    original, stored, outcomes = path.read_bytes(), contents(State.read(path)), set()
    journal = ARENA_START + engine.arena.journal
    words = [ARENA_START + word for word in (arena.JOURNAL_LENGTH, arena.CHECKSUM, arena.NOW)]
    places = [*range(32), *range(journal, journal + 96), *words * 100]
    places += np.flatnonzero(np.frombuffer(original, np.uint8)).tolist()
    for chance in rounds(200):
        (copy := tmp_path / "b").write_bytes(damaged(chance, original, places))
        try:
            assert contents(State.read(copy)) == stored
            outcomes.add("whole")
        except DamagedError:
            outcomes.add("refused")
    assert outcomes == {"whole", "refused"}


def test_a_write_log(tmp_path):
    path, schema = tmp_path / "log", Schema([Field("key", u16, "exact"), Field("value", u8)])
    writelog.rewrite(path, writelog.Net(schema, schema.pack([]), schema.pack([])))
    written = [(key, key + 1) for key in range(5)]
    for key, value in written:
        writelog.append(path, schema.pack([{"key": key, "value": value}]), is_put=True)
    original = path.read_bytes()
    for chance in rounds(500):
        path.write_bytes(damaged(chance, original))
        assert set(writelog.read(path).put.tolist()) <= set(written)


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
