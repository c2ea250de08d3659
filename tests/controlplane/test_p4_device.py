"""A P4 program under finsy and p4runtime-shell."""

import asyncio
import shutil
import socket
import subprocess

import finsy as fy
import grpc
import pytest
from finsy.p4entity import P4ValueSetEntry, P4ValueSetMember
from finsy.proto import p4i, p4r, p4r_grpc

from testbed.lab import topologies
from testbed.lab.daemon import Daemon
from tests.support.daemons import crash, new_lab, running_daemon
from tests.support.outside import ROOT, need
from tests.support.p4_programs import PROGRAMS

STATION, ETH_P_ALL = 0x02_00_00_00_00_01, 3
SHELL = ROOT / "build/p4runtime-shell/bin/python"


def frame(kind, dst=STATION, src=0):
    return dst.to_bytes(6) + src.to_bytes(6) + kind.to_bytes(2)


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    # Its files go to the daemon with it, even from a folder above.
    folder = tmp_path_factory.mktemp("program")
    shutil.copy(PROGRAMS / "controlled.p4", folder / "all.h")
    (folder / "main").mkdir()
    (folder / "main/nf.p4").write_text('#include "../all.h"')
    with running_daemon() as daemon:
        daemon.device = daemon.client.deploy(str(folder / "main/nf.p4"), "nf").deployment.device_id
        shutil.rmtree(folder)
        yield daemon


def control(daemon, program, *, is_cleared=True):
    async def run():
        options = fy.SwitchOptions(device_id=daemon.device)
        async with asyncio.timeout(60), fy.Switch("nf", daemon.address, options) as switch:
            if is_cleared:
                await commit(switch, switch.p4info.p4info)
            return await program(switch)

    return asyncio.run(run())


async def ask(switch, method, request):
    """What finsy has no call for."""
    request.device_id = switch.device_id
    async with grpc.aio.insecure_channel(switch.address) as channel:
        return await getattr(p4r_grpc.P4RuntimeStub(channel), method)(request)


async def commit(switch, info, cookie=7):
    config, primary = {"p4info": info, "cookie": {"cookie": cookie}}, {"low": switch.election_id}
    request = p4r.SetForwardingPipelineConfigRequest(
        action="VERIFY_AND_COMMIT", config=config, election_id=primary
    )
    await ask(switch, "SetForwardingPipelineConfig", request)


async def read(switch, query):
    return [entity async for entity in switch.read(query)]


def fate(daemon, *parts, port=1, **fields):
    (result,) = daemon.client.inject("nf", [frame(*parts, **fields)], port=port)
    return result.reason or result.port


async def refusal(request):
    with pytest.raises(fy.P4ClientError) as caught:
        await request
    return next(iter(caught.value.details.values())).canonical_code.name


def station(address=STATION, action="send", **fields):
    match = fy.Match(**{"hdr.ethernet.dst": address})
    return fy.P4TableEntry("stations", match=match, action=fy.Action(action, port=3), **fields)


def test_ids_are_p4cs(daemon):
    async def program(switch):
        return switch.p4info

    info = control(daemon, program)
    # p4c gives these to every program's `NoAction`, and to an `@id`.
    assert (info.actions["NoAction"].id, info.actions["discard"].id) == (21257015, 0x01001234)
    assert (info.tables["stations"].name, info.tables["stations"].size) == ("In.stations", 3)
    assert [field.name for field in info.tables["routes"].match_fields] == ["hdr.ethernet.dst"]


def test_entries_keep_their_resources_and_outlast_a_crash(daemon):
    rates = fy.P4MeterConfig(cir=0, cburst=1, pir=0, pburst=1)
    policed = station(action="police", metadata=b"mine", meter_config=rates)
    rule = fy.Match(
        **{
            "hdr.ethernet.src": "0x10/&0xf0",
            "std.ingress_port": (2, 4),
            "hdr.ethernet.dst": STATION,
        }
    )

    async def program(switch):
        await switch.insert(
            [
                policed,
                fy.P4TableEntry("rules", match=rule, priority=5, action=fy.Action("send", port=6)),
            ]
        )
        assert [fate(daemon, 1), fate(daemon, 1)] == [3, "dropped in ingress"]
        assert [fate(daemon, 2, src=0x11, port=port) for port in (1, 2)] == [0, 6]
        await switch.modify(
            [fy.P4TableEntry("stations", is_default_action=True, action=fy.Action("send", port=9))]
        )
        assert await refusal(switch.insert([policed])) == "ALREADY_EXISTS"
        assert await refusal(switch.delete([station(5)])) == "NOT_FOUND"
        assert await refusal(switch.insert([station(n) for n in range(3)])) == "RESOURCE_EXHAUSTED"
        (constant,) = await read(switch, fy.P4TableEntry("rules", priority=100))
        assert await refusal(switch.delete([constant])) == "PERMISSION_DENIED"

    async def after_restart(switch):
        (found,) = await read(switch, fy.P4TableEntry("stations", match=policed.match))
        (counts,) = await read(switch, fy.P4DirectCounterEntry(table_entry=found))
        (meter,) = await read(switch, fy.P4DirectMeterEntry(table_entry=found))
        assert (found.metadata, counts.packet_count, counts.byte_count, meter.config) == (
            b"mine",
            2,
            28,
            rates,
        )
        assert [fate(daemon, 1, dst=77), fate(daemon, 2, src=0x11, port=2)] == [9, 6]
        await switch.modify([fy.P4DirectMeterEntry(table_entry=found)])
        assert fate(daemon, 1) == 3
        # A slot's next entry starts from nothing.
        await switch.delete([found])
        await switch.insert([station()])
        (counts,) = await read(switch, fy.P4DirectCounterEntry(table_entry=found))
        assert counts.packet_count == 0

    control(daemon, program)
    crash(daemon)
    daemon.start()
    control(daemon, after_restart, is_cleared=False)


def test_a_commit_clears_the_state_and_keeps_its_cookie(daemon):
    async def program(switch):
        await switch.insert([station()])
        assert fate(daemon, 7, src=5) == 2
        await commit(switch, switch.p4info.p4info, 1234)
        assert [entry.table_id for entry in await read(switch, fy.P4TableEntry())] == ["rules"]
        assert [entry.data for entry in await read(switch, fy.P4RegisterEntry("sources"))] == [
            0
        ] * 4
        stored = await ask(
            switch, "GetForwardingPipelineConfig", p4r.GetForwardingPipelineConfigRequest()
        )
        assert stored.config.cookie.cookie == 1234
        other = p4i.P4Info.FromString(switch.p4info.p4info.SerializeToString())
        other.tables[0].match_fields[0].bitwidth = 47
        with pytest.raises(grpc.RpcError, match="has another shape"):
            await commit(switch, other)

    control(daemon, program)


def test_arrays_and_value_sets(daemon):
    async def program(switch):
        rates = fy.P4MeterConfig(cir=0, cburst=1, pir=0, pburst=1)
        await switch.modify(
            [
                fy.P4RegisterEntry("sources", index=1, data=0xAB),
                fy.P4MeterEntry("policers", config=rates),
            ]
        )
        first, second = daemon.client.inject("nf", [frame(7, src=5)] * 2, port=3)
        assert (first.frame, second.reason) == (frame(7, src=0xAB), "dropped in ingress")
        assert [entry.data for entry in await read(switch, fy.P4RegisterEntry("sources"))] == [
            0,
            5,
            0,
            0,
        ]
        assert [
            entry.packet_count for entry in await read(switch, fy.P4CounterEntry("by_port"))
        ] == [0, 0, 0, 2]
        assert (
            await refusal(switch.modify([fy.P4RegisterEntry("sources", index=4, data=1)]))
            == "OUT_OF_RANGE"
        )
        await switch.modify([P4ValueSetEntry("punted", members=[P4ValueSetMember(0x88CC)])])
        assert fate(daemon, 0x88CC) == "sent to the controller"
        assert len((await read(switch, P4ValueSetEntry("punted", members=[])))[0].members) == 1

    control(daemon, program)


def test_selectors_by_groups_and_by_action_sets(daemon):
    def route(prefix, action):
        return fy.P4TableEntry(
            "routes", match=fy.Match(**{"hdr.ethernet.dst": (prefix, 8)}), action=action
        )

    def ports(dst):
        results = daemon.client.inject("nf", [frame(3, dst, 40503 * src) for src in range(400)])
        return {
            port: round([r.port for r in results].count(port) / 100)
            for port in {r.port for r in results}
        }

    async def program(switch):
        members = [
            fy.P4ActionProfileMember("paths", member_id=n, action=fy.Action("send", port=n))
            for n in (4, 5)
        ]
        group = fy.P4ActionProfileGroup(
            "paths", group_id=1, members=[fy.P4Member(4, weight=1), fy.P4Member(5, weight=3)]
        )
        own = fy.IndirectAction([(2, fy.Action("send", port=6)), (2, fy.Action("send", port=7))])
        routes = [route(1 << 40, fy.IndirectAction(group_id=1)), route(2 << 40, own)]
        await switch.insert([*members, group, *routes])
        assert (ports(1 << 40), ports(2 << 40)) == ({4: 1, 5: 3}, {6: 2, 7: 2})
        for written, query in (
            (members, fy.P4ActionProfileMember()),
            ([group], fy.P4ActionProfileGroup()),
            (routes, fy.P4TableEntry("routes")),
        ):
            found, given = (
                [each.encode(switch.p4info) for each in entities]
                for entities in (await read(switch, query), written)
            )
            assert sorted(found, key=str) == sorted(given, key=str)
        assert await refusal(switch.delete([members[0]])) == "FAILED_PRECONDITION"
        await switch.delete([*routes, group, *members])
        assert list(daemon.client.table("nf", "In_paths.members")) == []

    control(daemon, program)


def test_copies_packets_digests_and_timeouts_reach_the_controller(daemon):
    async def program(switch):
        streams = switch.read_packets(), switch.read_digests("seen_t"), switch.read_idle_timeouts()
        packet, digest, timeout = (asyncio.ensure_future(anext(stream)) for stream in streams)
        group, session = (
            fy.P4MulticastGroupEntry(1, replicas=[3, (4, 9)]),
            fy.P4CloneSessionEntry(1, replicas=[510]),
        )
        await switch.insert(
            [
                group,
                session,
                fy.P4DigestEntry("seen_t", max_list_size=1),
                station(idle_timeout_ns=10**8),
            ]
        )
        (found,) = await read(switch, fy.P4MulticastGroupEntry())
        assert found.encode(switch.p4info) == group.encode(switch.p4info)
        (result,) = daemon.client.inject("nf", [frame(4)])
        assert (result.port, [copy.port for copy in result.copies]) == (4, [3])
        daemon.client.inject("nf", [frame(5), frame(6, src=0xAB)], port=8)
        cloned = await packet
        assert (cloned.payload, cloned["port"], cloned["reason"]) == (frame(5), 8, 1)
        assert (await digest).data == [{"address": 0xAB, "port": 8}]
        assert [entry.match for entry in (await timeout).table_entry] == [{"dst": STATION}]
        await switch.write([fy.P4PacketOut(frame(0), port=510, pad=0)])
        returned = await anext(streams[0])
        assert (returned.payload, returned["port"]) == (frame(0), 510)

    control(daemon, program)


def test_on_live_ports_a_clone_comes_in_and_a_packet_goes_out():
    async def program(switch):
        arrival = asyncio.ensure_future(anext(switch.read_packets()))
        await switch.insert([fy.P4CloneSessionEntry(1, replicas=[510, 1])])
        sockets["1"].send(sent := frame(5).ljust(60, b"!"))
        assert ((cloned := await arrival).payload, cloned["port"]) == (sent, 1)
        await switch.write([fy.P4PacketOut(answer := frame(0).ljust(60, b"?"), port=2, pad=0)])
        received = [await asyncio.to_thread(sockets[port].recv, 100) for port in "122"]
        assert received == [sent, sent, answer]

    with new_lab() as lab:
        network, sockets = topologies.star(lab, ["1", "2"], quiet=True), {}
        for port, host in network.ends.items():
            with host.entered():
                own = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
            sockets[port] = lab.cleanup.enter_context(own)
            with host.entered():
                own.bind(("eth0", ETH_P_ALL))
            own.settimeout(20)
        daemon = Daemon(lab.cleanup, network.middle)
        change = daemon.client.deploy(str(PROGRAMS / "controlled.p4"), "nf", ports=network.ports)
        daemon.device = change.deployment.device_id
        control(daemon, program)
        counters = daemon.client.counters("nf")
        assert (counters.packets, counters.forwarded, counters.copies) == (3, 3, 2)


def test_p4runtime_shell(daemon, tmp_path):
    need(SHELL.exists(), "p4runtime-shell")

    async def program(switch):
        (tmp_path / "p4info.txt").write_text(str(switch.p4info.p4info))

    control(daemon, program)
    (tmp_path / "bmv2.json").write_text("{}")
    script = f"""
import p4runtime_sh.shell as sh
config = sh.FwdPipeConfig("p4info.txt", "bmv2.json")
sh.setup({daemon.device}, {daemon.address!r}, (0, 99), config=config)
entry = sh.TableEntry("stations")(action="send")
entry.match["hdr.ethernet.dst"], entry.action["port"] = "02:00:00:00:00:01", "5"
entry.insert()
sh.MulticastGroupEntry(1).add(6).add(7).insert()
print("read", *(each.action["port"].value for each in sh.TableEntry("stations").read()))
sh.teardown()
"""
    shown = subprocess.check_output([SHELL, "-c", script], cwd=tmp_path, text=True, timeout=60)
    assert r"read b'\x05'" in shown
    assert [fate(daemon, 1), fate(daemon, 4)] == [5, 7]
