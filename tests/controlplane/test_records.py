"""A deployment's records: its log, their stream, digests; and tracing its packets."""

import asyncio
import os
import signal
import socket
import subprocess
import threading
from datetime import UTC, datetime, timedelta
from itertools import islice

import finsy as fy
import pytest
from scapy.utils import wrpcap

from testbed.lab import topologies
from testbed.lab.daemon import Daemon
from tests.support.collectors import lines_of, nfcapd
from tests.support.daemons import (
    NAT,
    PUBLIC,
    crash,
    eventually,
    free_port,
    history,
    new_lab,
    refused,
    running_daemon,
)
from tests.support.live import Tap
from tests.support.outside import lateen, lateen_json, need_program, tshark
from tests.support.packets import udp

SERVER = ("192.0.2.9", 53)


def from_ports(ports, host="10.0.0.1"):
    frame = bytes(udp((host, 1), SERVER))
    return [frame[:34] + port.to_bytes(2) + frame[36:] for port in ports]


def ports_in(path, event="open"):
    return [line["inside_port"] for line in lines_of(path) if line["event"] == event]


@pytest.fixture(scope="module")
def daemon():
    with running_daemon() as daemon:
        yield daemon


@pytest.fixture
def client(daemon, monkeypatch):
    monkeypatch.setenv("LATEEN_ADDRESS", daemon.address)
    yield daemon.client
    for each in daemon.client.deployments():
        daemon.client.remove(each.name)


def test_the_log_follows_logrotate_updates_and_removal(client, tmp_path):
    need_program("logrotate")
    log = tmp_path / "nat.log"
    client.deploy("nat", "edge", NAT)
    client.inject("edge", from_ports([1]))
    lateen_json("update", "edge", "--set", "log=nat.log", cwd=tmp_path)
    for port, method in (2, "nocreate"), (3, "copytruncate"):
        client.inject("edge", from_ports([port]))
        (tmp_path / "rules").write_text(f"{log} {{\nrotate 3\n{method}\n}}\n")
        subprocess.run(["logrotate", "-f", "-s", "state", "rules"], cwd=tmp_path, check=True)
    client.inject("edge", from_ports([4]))
    assert [ports_in(f"{log}{end}") for end in (".2", ".1", "")] == [[1, 2], [3], [4]]
    client.flush("edge", port=1)
    eventually(lambda: ports_in(log, "close") == [1])
    client.remove("edge")
    assert sorted(ports_in(log, "close")) == [1, 2, 3, 4]
    times = [line["time"] for line in lines_of(log)]
    assert times == sorted(times) and datetime.fromisoformat(times[-1]) < datetime.now(
        UTC
    ) + timedelta(minutes=1)


def test_a_required_log_refuses_sessions_while_it_is_down_and_loses_none(daemon, client, tmp_path):
    (log := tmp_path / "log").symlink_to("/dev/full")
    client.deploy("nat", "edge", NAT | {"log": str(log), "log_required": True})
    assert client.inject("edge", from_ports([1]))[0].reason is None
    assert [each.reason for each in client.inject("edge", from_ports([1, 2]))] == [
        None,
        "cannot log",
    ]
    assert "No space left" in history(client, "log_down")[0]
    crash(daemon)
    log.unlink()
    daemon.start()
    eventually(lambda: log.exists() and ports_in(log) == [1])
    assert client.inject("edge", from_ports([2]))[0].reason is None and ports_in(log) == [1, 2]


def test_blocks_keep_their_hosts_through_a_restart(daemon, client, tmp_path):
    log, hosts = tmp_path / "log", ("10.0.0.1", "10.0.0.2")
    client.deploy("nat", "edge", NAT | {"log": str(log), "port_block": 8, "ports": "1024-1039"})
    first = [client.inject("edge", from_ports(range(1, 5), host)) for host in hosts]
    crash(daemon)
    daemon.start()
    blocks = {line["inside_address"]: line["first_port"] for line in lines_of(log)}
    for host, before in zip(hosts, first, strict=True):
        *passed, last = client.inject("edge", from_ports(range(1, 10), host))
        assert passed[:4] == before and last.reason == "ports exhausted"
        ports = sorted(int.from_bytes(each.frame[34:36]) for each in passed)
        assert ports == list(range(blocks[host], blocks[host] + 8))
    assert {(line["inside_address"], line["first_port"]) for line in lines_of(log)} == {
        *blocks.items()
    }


def test_records_wait_for_a_collector_that_is_away_or_slow(client):
    port = free_port()
    client.deploy("nat", "edge", NAT | {"log": f"syslog+tcp://127.0.0.1:{port}"})
    assert {each.reason for each in client.inject("edge", from_ports(range(1, 30_001)))} == {None}
    assert "refused" in client.deployment("edge").controller["log"]
    with socket.create_server(("127.0.0.1", port)) as server, server.accept()[0] as connection:
        # It reads nothing yet, and there is more than the buffers hold.
        assert client.inject("edge", from_ports([30_001]))[0].reason is None
        with connection.makefile("rb") as stream:
            for number in range(1, 30_002):
                length = int(b"".join(iter(lambda: stream.read(1), b" ")))
                assert b'"inside_port":%d,' % number in stream.read(length)
    assert history(client, "log_up")


def test_a_deployed_flowmeter_exports_after_its_idle_timeout_and_at_its_end(client, tmp_path):
    with nfcapd(tmp_path) as (collector, records):
        client.deploy("flowmeter", "meter", {"export": collector, "idle_timeout": 1, "flows": 999})
        stream = client.records("meter")
        client.inject("meter", from_ports([1, 2, 2]))
        assert [each.fields["packets"] for each in islice(stream, 2)] == ["1", "2"]
        client.inject("meter", from_ports([3]))
        client.remove("meter")
        assert [each.fields["src_port"] for each in stream] == ["3"]
    assert {(r["src_port"], r["in_packets"], r["in_bytes"]) for r in records} == {
        (1, 1, 32),
        (2, 2, 64),
        (3, 1, 32),
    }


def test_a_stream_of_records_goes_on_through_an_update(client, tmp_path):
    client.deploy("nat", "edge", NAT)
    with refused("NOT_FOUND", "emits no records"):
        client.records("edge")
    client.update("edge", {"log": str(tmp_path / "log")})
    with refused("NOT_FOUND", "log.sessions.records"):
        client.records("edge", "log.sessions.record")
    stream = client.records("edge")
    client.inject("edge", from_ports([1]))
    client.update("edge", {"log": str(tmp_path / "other")})
    client.inject("edge", from_ports([2]))
    first, second = islice(stream, 2)
    assert (first.fields["inside_address"], first.fields["protocol"]) == ("10.0.0.1", "udp")
    assert (second.fields["inside_port"], second.missed) == ("2", 0)
    assert first.fields["time"][:16] <= lines_of(tmp_path / "other")[0]["time"][:16]


def test_finsy_gets_digests_once_it_has_enabled_them(daemon, client, tmp_path):
    device = client.deploy("nat", "edge", NAT | {"log": str(tmp_path / "log")}).deployment.device_id
    entry = fy.P4DigestEntry("log.sessions.records", max_list_size=2, ack_timeout_ns=10**12)

    async def listen(ports, *, enables):
        options = fy.SwitchOptions(device_id=device)
        async with asyncio.timeout(60), fy.Switch("edge", daemon.address, options) as switch:
            if enables:
                client.inject("edge", from_ports([9]))
                await switch.insert([entry])
            assert [each async for each in switch.read(fy.P4DigestEntry())] == [entry]
            digests, lists = switch.read_digests(entry.digest_id), []
            asyncio.get_running_loop().call_later(0.1, client.inject, "edge", from_ports(ports))
            async for digest in digests:
                lists.append([record["inside_port"] for record in digest])
                await switch.write([digest.ack()])
                if lists[-1][-1] == ports[-1]:
                    return lists

    assert asyncio.run(listen([1, 2, 3], enables=True)) == [[1, 2], [3]]
    crash(daemon)
    daemon.start()
    client.inject("edge", from_ports([4]))
    assert eventually(lambda: client.counters("edge").lost_digests) == 1
    assert asyncio.run(listen([5], enables=False)) == [[5]]


def test_inject_traces_and_keeps_what_is_dropped_as_replay_does(client, tmp_path):
    packets = [
        udp(("10.0.0.1", 5000), SERVER),
        udp(SERVER, (PUBLIC, 7)),
        udp(SERVER, (PUBLIC, 5000)),
    ]
    wrpcap(str(sample := tmp_path / "in.pcap"), packets)
    client.deploy("nat", "edge", NAT)
    options = "--trace", 1, "--trace", 2, "--trace", 9, "--dropped"
    injected = lateen_json("inject", "edge", sample, *options, tmp_path / "a.pcapng")
    settings = "--set", f"public={PUBLIC}"
    replayed = lateen_json("replay", "nat", sample, *settings, *options, tmp_path / "b.pcapng")
    assert [each["reason"] for each in injected["traces"]] == [None, "no mapping"]
    assert (injected["traces"], injected["warnings"]) == (replayed["traces"], replayed["warnings"])
    assert tshark(tmp_path / "a.pcapng", "udp.dstport", "frame.comment") == [("7", "no mapping")]
    traces = client.trace("edge", dropped=True, count=1)
    client.inject("edge", packets)
    assert [each.reason for each in traces] == ["no mapping"]


def test_state_shows_ages_and_hides_the_librarys_tables(client, tmp_path):
    packets = [udp(("10.0.0.1", port), SERVER) for port in (1, 2)]
    packets[0].time, packets[1].time = 0, 100
    wrpcap(str(tmp_path / "in.pcap"), packets)
    client.deploy("nat", "edge", NAT)
    lateen_json("inject", "edge", tmp_path / "in.pcap")
    tables = {table["name"]: table for table in lateen_json("state", "edge")["tables"]}
    older, newer = (float(row["age"]) for row in tables["sessions"]["rows"])
    assert older - newer == pytest.approx(100, abs=0.11) and newer < 60
    assert "age" not in tables["mappings"]["rows"][0] and "fragments.datagrams" not in tables
    assert b"fragments.datagrams" in lateen("state", "edge", "--all").stdout


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    with new_lab() as lab:
        network = topologies.star(lab, ["inside", "outside"], quiet=True)
        daemon, log = Daemon(lab.cleanup, network.middle), tmp_path_factory.mktemp("live") / "log"
        daemon.client.deploy("nat", "edge", NAT | {"log": str(log)}, ports=network.ports)
        yield daemon, log, *(Tap(lab, host) for host in network.ends.values())


def test_trace_shows_the_next_live_packets_that_match(live):
    daemon, _, inside, outside = live
    traces = daemon.client.trace("edge", host="10.0.7.0/24", port=53, protocol="UDP", count=2)
    with refused("FAILED_PRECONDITION", "traced already"):
        daemon.client.trace("edge")
    frames = from_ports([1], "10.0.8.1") + from_ports([7, 7, 8], "10.0.7.1")
    for frame in frames:
        inside.send(frame)
    assert len(outside.receive(4)) == 4
    first, second = traces
    assert first.changes["ipv4.src"] == ("10.0.7.1", PUBLIC) and first.headers == second.headers
    # A packet waits only briefly for its trace.
    assert first.is_late or first.steps[0].what.endswith("miss")
    assert "hit" in second.steps[0].what

    def send_stray():
        while not is_over.wait(0.05):
            inside.send(frames[0])
            outside.send(udp(SERVER, (PUBLIC, 999)))

    sender, is_over = threading.Thread(target=send_stray, daemon=True), threading.Event()
    sender.start()
    shown = lateen("trace", "edge", "--dropped", "--count", 1, "--address", daemon.address).stdout
    is_over.set()
    sender.join()
    assert b"verdict: drop (no mapping)" in shown and b"dst_port=999" in shown


def test_every_session_that_passed_is_logged_after_kill_9(live):
    daemon, log, inside, outside = live
    passed = set()
    for frame in from_ports(range(1000, 3000), "10.0.9.1"):
        inside.send(frame)
        while (port := int.from_bytes(outside.receive()[0][34:36])) < 1000:
            pass
        passed.add(port)
    os.kill(daemon.client.deployment("edge").pid, signal.SIGKILL)
    crash(daemon)
    daemon.start()
    daemon.client.counters("edge")
    eventually(lambda: passed <= {line["public_port"] for line in lines_of(log)})
