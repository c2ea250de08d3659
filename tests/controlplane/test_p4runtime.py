"""P4Runtime, with the finsy client, and with bare messages for what finsy would not send."""

import asyncio
import queue

import finsy as fy
import grpc
import pytest
from finsy.proto import p4r, p4r_grpc, rpc_status

from tests.support.daemons import GATEWAY, crash, running_daemon
from tests.support.packets import tcp

PACKET = tcp(("10.0.0.1", 5000), ("192.0.2.9", 22))


@pytest.fixture(scope="module")
def daemon():
    with running_daemon() as daemon:
        yield daemon


@pytest.fixture
def device(daemon):
    yield daemon.client.deploy(GATEWAY, "gateway").deployment.device_id
    daemon.client.remove("gateway")


@pytest.fixture
def stub(daemon, device):
    with grpc.insecure_channel(daemon.address) as channel:
        yield p4r_grpc.P4RuntimeStub(channel)


def with_finsy(daemon, device, program, **options):
    async def run():
        settings = fy.SwitchOptions(device_id=device, **options)
        async with asyncio.timeout(60), fy.Switch("gateway", daemon.address, settings) as switch:
            return await program(switch)

    return asyncio.run(run())


async def read(switch, query):
    return [entity async for entity in switch.read(query)]


def test_finsy_programs_the_tables_and_they_last(daemon, device):
    route = fy.P4TableEntry(
        "routes",
        match=fy.Match(key="::ffff:192.0.2.0/120"),
        action=fy.Action("Send", mac="02:00:00:00:00:0a"),
    )
    subscriber = fy.P4TableEntry(
        "subscribers", match=fy.Match(key="::ffff:10.0.0.1"), action=fy.Action("set", tier=4)
    )
    match = fy.Match(src="10.0.0.0/8", dst_port=(20, 25))
    rule = fy.P4TableEntry("filter", match=match, action=fy.Action("set", allow=0), priority=9)
    config = fy.P4MeterConfig(cir=0, cburst=1, pir=0, pburst=1)

    def outcome():
        (result,) = daemon.client.inject("gateway", [PACKET])
        return result.reason or result.frame[:6].hex()

    async def program(switch):
        await switch.insert([route, subscriber, rule])
        for entry in (route, subscriber, rule):
            (found,) = await read(
                switch, fy.P4TableEntry(entry.table_id, match=entry.match, priority=entry.priority)
            )
            assert found.encode(switch.p4info) == entry.encode(switch.p4info)
        assert outcome() == "filtered"
        await switch.delete([rule])
        await switch.modify([fy.P4MeterEntry("limits", index=4, config=config)])
        assert [outcome(), outcome()] == ["02000000000a", "over rate"]
        (count,) = await read(switch, fy.P4CounterEntry("usage", index=4))
        assert (count.packet_count, count.byte_count) == (2, 2 * len(PACKET))
        zero = fy.P4CounterData(byte_count=0, packet_count=0)
        await switch.modify([fy.P4CounterEntry("usage", data=zero)])
        assert [c.packet_count for c in await read(switch, fy.P4CounterEntry())] == [0] * 256
        return switch.p4info.p4info

    async def after_restart(switch):
        assert len(await read(switch, fy.P4TableEntry())) == 3
        meters = await read(switch, fy.P4MeterEntry("limits"))
        assert [(meter.index, meter.config) for meter in meters if meter.config] == [(4, config)]
        await switch.delete_all()
        assert await read(switch, fy.P4TableEntry()) == []

    p4info = with_finsy(daemon, device, program)
    crash(daemon)
    daemon.start()
    saved = daemon.folder / "p4info.txtpb"
    saved.write_text(str(p4info))
    with_finsy(daemon, device, after_restart, p4info=saved)


def test_packets_go_to_and_from_the_controller(daemon, device):
    async def program(switch):
        packets = switch.read_packets()
        first = asyncio.ensure_future(anext(packets))
        routed = bytes(tcp(("10.0.0.1", 5000), ("198.18.0.1", 80)))
        await switch.write(
            [fy.P4PacketOut(frame, egress_port=0) for frame in (bytes(PACKET), routed)]
        )
        asked, returned = await first, await anext(packets)
        assert (asked.payload, asked["ingress_port"]) == (bytes(PACKET), 0)
        assert returned.payload == bytes.fromhex("0200000000fe") + routed[6:]

    with_finsy(daemon, device, program)
    assert daemon.client.counters("gateway").drops == {"sent to the controller": 1}


class Stream:
    def __init__(self, stub, device, election_id):
        self.requests, self.device = queue.Queue(), device
        self.call = stub.StreamChannel(iter(self.requests.get, None), timeout=30)
        self.bid(election_id)

    def bid(self, election_id, device=None):
        update = {"device_id": device or self.device, "election_id": {"low": election_id}}
        self.requests.put(p4r.StreamMessageRequest(arbitration=update))

    def advice(self):
        try:
            update = next(self.call).arbitration
        except grpc.RpcError as error:
            return error.code().name
        return {0: "primary", 5: "none", 6: "backup"}[update.status.code], update.election_id.low


def write(stub, device, *updates, election_id=1, **fields):
    """The name of the call's status, or else of each update's."""
    request = p4r.WriteRequest(device_id=device, election_id={"low": election_id}, **fields)
    for kind, entity in updates:
        request.updates.add(type=kind, entity=entity)
    try:
        stub.Write(request)
    except grpc.RpcError as error:
        if error.code() != grpc.StatusCode.UNKNOWN:
            return error.code().name
        status = rpc_status.Status.FromString(
            dict(error.trailing_metadata())["grpc-status-details-bin"]
        )
        names = {code.value[0]: code.name for code in grpc.StatusCode}
        return [names[p4r.Error.FromString(each.value).canonical_code] for each in status.details]
    return "OK"


def test_arbitration(stub, device):
    assert Stream(stub, 99, 1).advice() == write(stub, 99) == "NOT_FOUND"
    assert write(stub, device) == "PERMISSION_DENIED"
    first = Stream(stub, device, 5)
    assert first.advice() == ("primary", 5)
    assert Stream(stub, device, 5).advice() == "INVALID_ARGUMENT"
    second = Stream(stub, device, 3)
    assert second.advice() == ("backup", 5)
    assert [write(stub, device, election_id=n) for n in (3, 5)] == ["PERMISSION_DENIED", "OK"]
    assert write(stub, device, election_id=5, role="other") == "NOT_FOUND"
    assert write(stub, device, election_id=5, atomicity="DATAPLANE_ATOMIC") == "UNIMPLEMENTED"

    second.requests.put(p4r.StreamMessageRequest(packet={"payload": bytes(60)}))
    assert next(second.call).error.canonical_code == grpc.StatusCode.PERMISSION_DENIED.value[0]
    second.bid(7)
    assert (first.advice(), second.advice()) == (("backup", 7), ("primary", 7))
    second.requests.put(None)
    # The place does not pass to a lower id.
    assert first.advice() == ("none", 7)
    assert write(stub, device, election_id=5) == "PERMISSION_DENIED"
    first.bid(7)
    assert first.advice() == ("primary", 7)
    first.bid(8, device=device + 1)
    assert first.advice() == "FAILED_PRECONDITION"


def test_each_update_gets_the_status_that_the_specification_names(stub, device):
    stream = Stream(stub, device, 1)
    assert stream.advice() == ("primary", 1)
    request = p4r.GetForwardingPipelineConfigRequest(device_id=device)
    info = stub.GetForwardingPipelineConfig(request).config.p4info
    objects = (*info.tables, *info.actions, *info.counters, *info.meters)
    ids = {each.preamble.name: each.preamble.id for each in objects}

    def entry(table, match, action=None, params=(), **fields):
        values = [{"param_id": n, "value": value} for n, value in enumerate(params, 1)]
        if action:
            fields["action"] = {"action": {"action_id": ids[action], "params": values}}
        return {"table_entry": {"table_id": ids[table], "match": match, **fields}}

    def subscriber(key, params=(b"\1",), action="subscribers.set", **fields):
        return entry(
            "subscribers", [{"field_id": 1, "exact": {"value": key}}], action, params, **fields
        )

    def route(value, length):
        lpm = {"field_id": 1, "lpm": {"value": value, "prefix_len": length}}
        return entry("routes", [lpm], "routes.Ask")

    def rule(value, mask, priority=1):
        match = [{"field_id": 1, "ternary": {"value": value, "mask": mask}}]
        return entry("filter", match, "filter.set", [b"\0"], priority=priority)

    def counter(index):
        return {"counter_entry": {"counter_id": ids["usage"], "index": {"index": index}}}

    def meter(**config):
        return {"meter_entry": {"meter_id": ids["limits"], "config": config}}

    cases = [
        ("INSERT", subscriber(b"\1"), "OK"),
        ("INSERT", subscriber(b"\0\0\1"), "ALREADY_EXISTS"),
        ("MODIFY", subscriber(b"\2"), "NOT_FOUND"),
        ("DELETE", subscriber(b"\2"), "NOT_FOUND"),
        ("MODIFY", subscriber(b"\1", [b"\7"]), "OK"),
        ("MODIFY", subscriber(b"\1", action=None), "OK"),
        ("UNSPECIFIED", subscriber(b"\3"), "INVALID_ARGUMENT"),
        ("INSERT", subscriber(b""), "INVALID_ARGUMENT"),
        ("INSERT", subscriber(b"\3", [b"\1\0"]), "INVALID_ARGUMENT"),
        ("INSERT", subscriber(b"\3", []), "INVALID_ARGUMENT"),
        ("INSERT", subscriber(b"\3", action=None), "INVALID_ARGUMENT"),
        ("INSERT", subscriber(b"\3", [], "routes.Ask"), "INVALID_ARGUMENT"),
        ("INSERT", subscriber(b"\3", [], "subscribers.NoAction"), "PERMISSION_DENIED"),
        ("INSERT", subscriber(b"\3", priority=1), "INVALID_ARGUMENT"),
        ("INSERT", subscriber(b"\3", idle_timeout_ns=1), "INVALID_ARGUMENT"),
        ("INSERT", entry("subscribers", [], "subscribers.set", [b"\1"]), "INVALID_ARGUMENT"),
        ("INSERT", entry("routes", [], "routes.Ask"), "OK"),
        ("INSERT", route(b"\0", 0), "INVALID_ARGUMENT"),
        ("INSERT", route(b"\1", 64), "INVALID_ARGUMENT"),
        ("INSERT", route(b"\1", 129), "INVALID_ARGUMENT"),
        ("INSERT", entry("routes", [], "routes.Ask", is_default_action=True), "INVALID_ARGUMENT"),
        ("MODIFY", entry("routes", [], "routes.Ask", is_default_action=True), "PERMISSION_DENIED"),
        ("INSERT", rule(b"\1", b"\2"), "INVALID_ARGUMENT"),
        ("INSERT", rule(b"\0", b"\0"), "INVALID_ARGUMENT"),
        ("INSERT", rule(b"\1", b"\1", priority=0), "INVALID_ARGUMENT"),
        *(("INSERT", rule(bytes([n]), b"\xff"), "OK") for n in range(64)),
        ("INSERT", rule(b"\xff", b"\xff"), "RESOURCE_EXHAUSTED"),
        ("INSERT", {"table_entry": {"table_id": 0x02000001}}, "NOT_FOUND"),
        ("INSERT", counter(0), "INVALID_ARGUMENT"),
        ("MODIFY", counter(-1), "INVALID_ARGUMENT"),
        ("MODIFY", counter(256), "OUT_OF_RANGE"),
        ("MODIFY", meter(cir=1, pir=1, eburst=1), "INVALID_ARGUMENT"),
        ("MODIFY", meter(cir=2, pir=1), "INVALID_ARGUMENT"),
        ("INSERT", {"digest_entry": {"digest_id": 1}}, "NOT_FOUND"),
        ("INSERT", {"extern_entry": {"extern_id": 1}}, "UNIMPLEMENTED"),
    ]
    assert write(stub, device, *(case[:2] for case in cases)) == [case[2] for case in cases]
    query = p4r.ReadRequest(device_id=device, entities=[entry("subscribers", [])])
    (response,) = stub.Read(query)
    assert list(response.entities) == [p4r.Entity(**subscriber(b"\1", [b"\7"]))]


def test_a_controller_that_reads_nothing_costs_bounded_memory(daemon, stub, device):
    stream = Stream(stub, device, 1)
    assert stream.advice() == ("primary", 1)
    large = bytes(tcp(("10.0.0.1", 5000), ("192.0.2.9", 22), payload=bytes(60_000)))
    for _ in range(20):
        daemon.client.inject("gateway", [large] * 50)
    counters = daemon.client.counters("gateway")
    assert counters.dropped == 1000
    assert counters.lost_packet_ins > 500
    assert next(stream.call).packet.payload == large
