"""Reading and writing a deployment's tables."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from controlplane.api import control_pb2 as pb
from controlplane.client import WriteError
from controlplane.tables.schema import Field, Schema
from controlplane.tables.text import TextReader, as_text
from dataplane import Address, bits, u16, u32, u48, u128
from tests.support.daemons import GATEWAY, NAT, PUBLIC, refused, running_daemon
from tests.support.outside import lateen_error, lateen_json
from tests.support.packets import tcp, udp


@pytest.fixture(scope="module")
def daemon():
    with running_daemon() as daemon:
        yield daemon


@pytest.fixture
def table(daemon):
    daemon.client.deploy(GATEWAY, "gateway")
    yield lambda name: daemon.client.table("gateway", name)
    daemon.client.remove("gateway")


def send(daemon, src="10.0.0.1", dst="198.18.0.1", port=80):
    (result,) = daemon.client.inject("gateway", [tcp((src, 5000), (dst, port))])
    return result.reason or result.frame[:6].hex(":")


def test_writes_change_what_packets_meet(daemon, table):
    routes, rules = table("routes"), table("filter")
    assert send(daemon, dst="192.0.2.9") == "sent to the controller"
    routes.insert([{"key": "192.0.2.0/24", "action": "send", "MAC": "02-00-00-00-00-0A"}])
    routes.insert([{"key": "192.0.2.8/30", "action": "Send", "mac": 0x0B}])
    assert send(daemon, dst="192.0.2.9") == "00:00:00:00:00:0b"
    assert send(daemon, dst="192.0.2.12") == "02:00:00:00:00:0a"
    routes.delete([{"key": "192.0.2.8/30"}])
    assert send(daemon, dst="192.0.2.9") == "02:00:00:00:00:0a"

    rules.put([{"src": "10.0.0.0/8", "dst_port": "20-25", "priority": 1, "allow": False}])
    rules.put([{"src": "10.0.0.2", "protocol": "tcp", "priority": 2, "allow": True}])
    blocked = [
        (h, p)
        for h in (1, 2)
        for p in (19, 20, 25, 26)
        if send(daemon, f"10.0.0.{h}", port=p) == "filtered"
    ]
    assert blocked == [(1, 20), (1, 25)]

    table("subscribers").insert([{"key": "10.0.0.3", "tier": 5}])
    rates = dict.fromkeys(("committed_rate", "peak_rate"), 0) | {"peak_burst": 2}
    table("limits").put([{"index": 5, **rates}])
    assert [send(daemon, "10.0.0.3") == "over rate" for _ in range(3)] == [False, False, True]
    assert table("usage").get({"index": 5})["value.packets"] == "3"
    table("limits").delete([{"index": 5}])
    assert send(daemon, "10.0.0.3") != "over rate"


def test_each_entry_fails_by_itself_unless_one_is_malformed(table):
    subscribers = table("subscribers")
    with pytest.raises(WriteError) as caught:
        subscribers.insert([{"key": host} for host in ("::1", "::2", "::1", "::3")])
    assert {n: e.code.name for n, e in caught.value.failures.items()} == {2: "ALREADY_EXISTS"}
    with refused("NOT_FOUND"):
        subscribers.modify([{"key": "::9", "tier": 1}])
    for entry, message in [
        ({"key": "::9", "tier": 256}, "entry 1: `value.tier` holds a u8"),
        ({"key": "::9", "tier": -1}, "holds a u8"),
        ({"key": "::9", "teir": 1}, "no field `teir`"),
        ({"tier": 1}, "`key` is missing"),
    ]:
        with refused("INVALID_ARGUMENT", message):
            subscribers.put([{"key": "::8"}, entry])
    assert [entry["key"] for entry in subscribers] == ["::1", "::2", "::3"]
    with refused("INVALID_ARGUMENT", "bits set after its first"):
        table("routes").put([{"key": "10.0.0.1/8", "action": "Ask"}])
    with refused("NOT_FOUND", "Did you mean `routes`"):
        list(table("route"))
    beyond_its_type = np.zeros(1, table("filter").row_type)
    beyond_its_type["value.allow"] = 2
    with refused("INVALID_ARGUMENT", "at most 1"):
        table("filter").put(beyond_its_type)


def test_pages_list_each_lasting_entry_once_while_others_come_and_go(daemon, table):
    subscribers = table("subscribers")
    rows = np.zeros((1 << 16) + 1, subscribers.row_type)
    rows["key.low"], rows["value.tier"] = np.arange(len(rows)), np.arange(len(rows)) % 256
    with refused("RESOURCE_EXHAUSTED", "65,536 of 65,537 were written"):
        subscribers.insert(rows)
    assert (subscribers.rows() == rows[:-1]).all()

    request = pb.ReadEntriesRequest(page_size=9000, packed=True)
    listed, passing = [], rows[1:-1:2].copy()
    while not listed or request.page_token:
        page = subscribers._read(request)
        listed += np.frombuffer(page.packed, rows.dtype)["key.low"].tolist()
        request.page_token = token = page.next_page_token
        subscribers.delete(passing)
        passing["key.low"] += 1 << 20
        subscribers.insert(passing)
    assert [key for key in listed if key % 2 == 0] == list(range(0, 1 << 16, 2))

    token = subscribers._read(pb.ReadEntriesRequest(page_size=1)).next_page_token
    daemon.client.update("gateway", {"subscribers": 1 << 16})
    with refused("ABORTED"):
        subscribers._read(pb.ReadEntriesRequest(page_token=token))


def test_deleting_a_session_frees_what_it_held(daemon):
    client = daemon.client
    client.deploy("nat", "edge", NAT)
    client.inject("edge", [udp(("10.0.0.1", 5000), ("198.18.0.1", 53))])
    at = ("--address", daemon.address)
    key = "src=10.0.0.1 dst = 198.18.0.1, src_port=5000 dst_port=53 protocol=UDP"
    (found,) = lateen_json("state", "edge", "sessions", "--get", key, *at)["tables"][0]["rows"]
    assert found["reverse_key.dst"] == PUBLIC
    assert lateen_json("state", "edge", "sessions", "--delete", key, *at)["deleted"] == 1
    assert list(client.table("edge", "mappings")) == []
    assert "no such entry" in lateen_error("state", "edge", "sessions", "--delete", key, *at)


@st.composite
def schemas_with_entries(draw):
    fields, entry = [], {}
    for number in range(draw(st.integers(1, 4))):
        kind = draw(st.sampled_from([bits(1), bits(13), u16, u32, u48, u128, Address]))
        name = f"key.{number}.{draw(st.sampled_from(['src', 'protocol', 'checksum', 'x']))}"
        match = draw(st.sampled_from(["exact", "lpm", "ternary", "range"]))
        values = st.integers(0, kind(-1)) | st.integers(0, 1 << 32).map(lambda n: 0xFFFF << 32 | n)
        first, second = kind(draw(values)), kind(draw(values))
        if match == "lpm":
            second = draw(st.integers(0, kind.width))
            first &= ~(kind(-1) >> second)
        fields.append(Field(name, kind, match))
        if match == "range":
            first, second = sorted((first, second))
        entry[name] = first & second if match == "ternary" else first
        if match != "exact":
            fields.append(Field(f"{name}.second", bits(8) if match == "lpm" else kind, "operand"))
            entry[f"{name}.second"] = second
    return Schema(fields), entry


@given(schemas_with_entries())
def test_an_entry_reads_back_as_it_is_shown_and_packed(case):
    schema, entry = case
    assert TextReader(schema, keys_only=False).read(as_text(schema, entry)) == entry
    assert schema.unpack(schema.read_packed(schema.pack([entry]).tobytes())) == [entry]
