"""What survives `kill -9`, and what becomes of files that are damaged."""

import json
import random
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from controlplane.client import ControlError
from controlplane.tables import writelog
from controlplane.tables.schema import Field, Schema
from dataplane import u8, u16
from dataplane.state.statefile import ARENA_START, State
from tests.support.daemons import (
    GATEWAY,
    NAT,
    NAT_CHANGE,
    PUBLIC,
    crash,
    history,
    running_daemon,
)
from tests.support.outside import lateen_error
from tests.support.packets import tcp


@pytest.fixture
def daemon():
    with running_daemon() as daemon:
        yield daemon


def test_all_that_was_acknowledged_survives_kills_at_random_moments(daemon):
    client, randomness, numbers = daemon.client, random.Random(1), count(1)
    client.deploy("nat", "edge", NAT | NAT_CHANGE)
    client.update("edge", settings=NAT)
    client.deploy(GATEWAY, "gateway")
    mappings, subscribers, revisions = {}, set(), [2]

    def open_flow():
        host = f"10.0.{(number := next(numbers)) >> 8}.{number & 255}"
        # Every host wants the same port, so each gets one from the pool.
        (sent,) = client.inject("edge", [tcp((host, 5000), ("198.18.0.1", 80), "S")])
        mappings[host] = int.from_bytes(sent.frame[34:36])

    def subscribe():
        client.table("gateway", "subscribers").insert([{"key": (number := next(numbers))}])
        subscribers.add(number)

    def update():
        settings = NAT if client.deployment("edge").settings != NAT else NAT | NAT_CHANGE
        revisions.append(client.update("edge", settings=settings).deployment.revision)

    def repeat(step, killed):
        with suppress(ControlError):
            while not killed.wait(0.002):
                step()

    for _ in range(3):
        with ThreadPoolExecutor(3) as users:
            killed = threading.Event()
            runs = [users.submit(repeat, step, killed) for step in (open_flow, subscribe, update)]
            time.sleep(randomness.uniform(0.2, 2.5))
            crash(daemon)
            killed.set()
        assert [run.result() for run in runs] == [None] * 3
        daemon.start()
        replies = [tcp(("198.18.0.1", 80), (PUBLIC, port), "SA") for port in mappings.values()]
        hosts = [".".join(map(str, r.frame[30:34])) for r in client.inject("edge", replies)]
        assert hosts == list(mappings)
        assert subscribers <= set(client.table("gateway", "subscribers").rows()["key.low"].tolist())
        assert client.deployment("edge").revision >= revisions[-1]
        assert history(client, "state_damaged") == history(client, "state_lost") == []
    assert len(set(mappings.values())) == len(mappings) > 20 < len(subscribers)


def test_a_damaged_file_is_set_aside_and_the_rest_is_kept(daemon):
    client, homes = daemon.client, daemon.state / "deployments"
    client.deploy(GATEWAY, "whole")
    client.table("whole", "subscribers").put([{"key": "::1", "tier": 1}, {"key": "::2"}])
    client.table("whole", "subscribers").delete([{"key": "::2"}])
    client.table("whole", "routes").delete([{"key": "198.18.0.0/15"}])
    client.table("whole", "routes").put([{"key": "::/0", "action": "Ask"}])
    client.inject("whole", [tcp(("10.0.0.1", 1), ("10.0.0.2", 2))])
    daemon.process.terminate()
    assert daemon.process.wait() == 0
    entries = State.read(homes / "whole/flows.state").description.tables["subscribers"]
    entry = ARENA_START + entries.entries + 8 * entries.format.words

    def flipped(place):
        return lambda data: data[:place] + bytes([data[place] ^ 4]) + data[place:][1:]

    damages = {
        "entry": ("flows.state", flipped(entry), "its entries fail their checksum"),
        "cut": ("flows.state", lambda data: data[:100_000], "not as long as its header says"),
        "newer": ("flows.state", flipped(8), "it has format 5"),
        "log": ("routes.log", flipped(-3), "routes.log is damaged"),
        "record": (
            "deployment.json",
            lambda data: data.replace(b"soft", b"loft"),
            "deployment.json",
        ),
    }
    for name, (file, damage, _) in damages.items():
        shutil.copytree(homes / "whole", homes / name)
        (homes / name / file).write_bytes(damage((homes / name / file).read_bytes()))
    daemon.start()
    for name in ("whole", "entry", "cut", "newer", "log"):
        assert list(client.table(name, "subscribers")) == [{"key": "::1", "value.tier": "1"}]
        assert [route["key"] for route in client.table(name, "routes")] == ["::/0"] * (
            name != "log"
        )
        counted = client.table(name, "usage").get({"index": 0})["value.packets"]
        assert counted == ("1" if name in ("whole", "log") else "0")
    told = {
        e.deployment: e.message for e in client.events(past=True, wait=False) if "damaged" in e.kind
    }
    assert told.keys() == damages.keys()
    assert all(message in told[name] for name, (_, _, message) in damages.items())
    assert len(list((daemon.state / "damaged").iterdir())) == len(damages)

    crash(daemon)
    record = homes / "whole/deployment.json"
    record.write_text(json.dumps(json.loads(record.read_text()) | {"lateen": 5}))
    serve = ("serve", "--state-dir", daemon.state, "--listen", daemon.address)
    assert "has format 5, and this Lateen reads 4" in lateen_error(*serve)


def test_a_log_stays_in_proportion_to_its_table(daemon):
    daemon.client.deploy(GATEWAY, "gateway")
    table = daemon.client.table("gateway", "subscribers")
    rows = np.zeros(60_000, table.row_type)
    rows["key.low"] = np.arange(len(rows))
    for tier in range(50):
        rows["value.tier"] = tier
        table.put(rows)
    table.delete(rows[100:])
    home = daemon.state / "deployments/gateway"
    assert (home / "subscribers.log").stat().st_size < 20 * rows.nbytes
    crash(daemon)
    (home / "flows.state").unlink()
    daemon.start()
    assert (table.rows() == rows[:100]).all()


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 5), st.integers(0, 255))), st.data())
def test_a_log_that_is_cut_anywhere_holds_its_whole_records(tmp_path_factory, writes, data):
    path = tmp_path_factory.getbasetemp() / "table.log"
    schema = Schema([Field("key", u16, "exact"), Field("value", u8)])
    writelog.rewrite(path, writelog.Net(schema, schema.pack([]), schema.pack([])))
    ends = [path.stat().st_size]
    for is_put, key, value in writes:
        writelog.append(path, schema.pack([{"key": key, "value": value}]), is_put=is_put)
        ends.append(path.stat().st_size)
    cut = data.draw(st.integers(ends[0], ends[-1]))
    path.write_bytes(path.read_bytes()[:cut])
    last = {write[1]: write for write, end in zip(writes, ends[1:], strict=True) if end <= cut}
    net = writelog.read(path)
    assert net.damage is None
    assert sorted(net.put.tolist()) == sorted(write[1:] for write in last.values() if write[0])
    assert writelog.can_append(path, schema) == (cut in ends)
