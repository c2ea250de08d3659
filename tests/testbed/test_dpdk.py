"""DPDK ports, on the virtual devices of the machine's own DPDK."""

import os
import signal
import socket
from itertools import chain, islice
from pathlib import Path

import numpy as np
import pytest
from scapy.layers.inet import IP, UDP, defragment, fragment
from scapy.layers.l2 import Ether

from dataplane import LateenError
from testbed.bench import overload
from testbed.bench.forwarding import Contender
from testbed.bench.framing import trace_of
from testbed.bench.workloads import NatWorkload
from testbed.lab import topologies
from testbed.lab.daemon import Daemon
from testbed.lab.generator import Generator, vhost_ports
from testbed.lab.replaying import counters_at_rest
from tests.support.collectors import lines_of
from tests.support.daemons import NAT, PUBLIC, eventually, history, new_lab, refused, running_daemon
from tests.support.dpdk import need_dpdk, pcap_ports
from tests.support.live import connected, transferring
from tests.support.outside import lateen_json, need_bpf, need_program
from tests.support.packets import udp

SERVER = ("198.51.100.2", 53)
SPLIT = {"split_state": True}


@pytest.fixture
def lab(every_core):
    need_dpdk()
    with new_lab() as lab:
        yield lab


@pytest.fixture
def daemon(lab):
    daemon = Daemon(lab.cleanup, lab.host("the middle"))
    yield daemon
    assert "Traceback" not in daemon.log, daemon.log


def on_vhost(lab, daemon, nf, settings):
    ports = {role: f"dpdk:{name}" for role, name in vhost_ports(daemon.folder, "nf").items()}
    daemon.client.deploy(nf, "nf", settings, ports=ports)
    return Generator(lab, daemon.folder, min(os.sched_getaffinity(0))).connect("nf")


def resident_bytes(pid):
    return 4096 * int(Path(f"/proc/{pid}/statm").read_text().split()[1])


@pytest.mark.alone
def test_updates_keep_the_link_and_every_frame_and_a_crash_keeps_the_flows(lab, daemon):
    client, workload = daemon.client, NatWorkload(1024)
    link = on_vhost(lab, daemon, "nat", NAT)
    contender = Contender(link, workload, workload.flows())
    contender.open()
    contender.prepare(length=1 << 18)
    contender.check()
    eventually(lambda: len(history(client, "link")) == 2)
    pid, sizes = client.deployment("nf").pid, []
    for workers in (2, 1):
        client.update("nf", workers=workers, options=SPLIT)

    expected = workload.framing.trace_of(contender.expected)
    under_way = link.pace(5000, 8, "frames")
    while not under_way.done():
        assert client.update("nf", workers=2 - len(sizes) % 2).deployment.pid == pid
        sizes.append(resident_bytes(pid))
    outcome = under_way.result()
    assert outcome.is_lossless, client.counters("nf").drops
    assert np.array_equal(outcome.frames, expected[: outcome.sent])
    with refused("FAILED_PRECONDITION"):
        client.update("nf", nf="passthrough", settings={})
    for workers in (1, 2, 1):
        client.update("nf", workers=workers)
    # Each version's tables have 126 MiB for each worker.
    eventually(lambda: resident_bytes(pid) < max(sizes) + (60 << 20))
    contender.check()
    counters = counters_at_rest(client, "nf")
    assert (
        len(history(client, "link")) == 2
        and counters.packets == counters.forwarded + counters.dropped
    )

    client.update("nf", workers=2)
    os.kill(pid, signal.SIGKILL)
    eventually(lambda: history(client, "restarted"))
    contender.ring = Generator(lab, daemon.folder, min(os.sched_getaffinity(0))).connect("nf")
    contender.check()
    client.remove("nf")
    assert not list(daemon.folder.glob("nf-*"))


@pytest.mark.alone
@pytest.mark.thorough
def test_a_flood_is_shed_and_established_flows_go_on(lab, daemon):
    client, link = daemon.client, on_vhost(lab, daemon, "firewall", overload.FIREWALL)
    flows = NatWorkload(40_500).flows()
    steady, trace = trace_of(flows[:500]), trace_of(flows[500:])
    # Two packets do for all but the odd flow whose note in the hash table another has displaced.
    for _ in range(4):
        link.play(steady, np.empty_like(steady))
    client.overload("nf", {"slowdown_us": 100})
    trace[::10] = np.resize(steady, (4000, 64))
    link.load(trace)
    outcome = link.pace(30_000, 5, "frames").result()
    returned, drops = outcome.frames.any(axis=1), counters_at_rest(client, "nf").drops
    assert drops["overload: new flow"] > 15_000 and "overload: established flow" not in drops
    assert returned[::10].sum() >= 4000 - outcome.refused and history(client, "overload")


@pytest.mark.thorough
def test_changing_the_workers_keeps_flows_whose_ports_were_replaced(daemon, tmp_path):
    client = daemon.client
    # So many hosts want one port that some get ports which another worker would own.
    hosts = [(f"10.0.{n >> 8}.{n & 255}", 5000 + n % 2) for n in range(1400)]
    hosts += [("10.1.0.1", 20_000 + n) for n in range(200)]
    requests = [udp(host, SERVER) for host in hosts]
    ports, sent_by = pcap_ports(tmp_path, [requests], [[]])
    client.deploy("nat", "nf", NAT, ports=ports)
    eventually(lambda: client.counters("nf").forwarded == len(hosts))
    public = [(PUBLIC, Ether(frame)[UDP].sport) for frame in sent_by(1)[0]]

    large = udp(SERVER, public[7], bytes(range(250)) * 12)
    hairpin = udp(hosts[0], public[1500], b"hairpin")
    replies = [udp(SERVER, each) for each in public]
    fresh = [udp(("10.2.0.1", 30_000 + n), SERVER) for n in range(100)]
    for generation, workers in enumerate((3, 2, 1, 2), 1):
        inside = [[hairpin], *(fresh[q :: workers - 1] for q in range(workers - 1))]
        outside = [replies[q::workers] for q in range(workers)]
        # The later ones must wait for their first.
        outside[-1] += fragment(large, 1000)[::-1]
        ports, sent_by = pcap_ports(tmp_path, inside, outside, generation)
        total = client.counters("nf").packets + sum(map(len, inside + outside))
        client.update(
            "nf",
            ports=ports,
            workers=workers,
            options=SPLIT if generation < 4 else {"split_state": None},
        )
        eventually(lambda total=total: client.counters("nf").packets == total)
        assert client.counters("nf").drops == {} and all(sent_by(0)) and len(sent_by(0)) == workers
        frames = [frame for queue in sent_by(0) for frame in queue]
        pieces = [Ether(frame) for frame in frames if frame[20:22] not in (b"\0\0", b"\x40\0")]
        pieces.sort(key=lambda piece: piece.frag)
        assert {bytes(udp(SERVER, host)) for host in hosts} <= set(frames)
        assert [*map(bytes, defragment(pieces))] == [bytes(udp(SERVER, hosts[7], large.load))]
        assert bytes(udp(public[0], hosts[1500], b"hairpin")) in chain(*sent_by(1))

        sessions = client.table("nf", "sessions")
        assert len([*sessions]) == len(hosts) + len(fresh) + 2
        ends = {
            (entry["key.address"], entry["key.port"]) for entry in client.table("nf", "mappings")
        }
        assert len(ends) == len(hosts) + len(fresh)


BLOCKING = """
from lateen import *

class Blocking(NetworkFunction):
    def __init__(self, config):
        self.flows, self.blocked = Table(u16, size=1024, idle=600), Table(u16, size=16)
        self.ranges, self.ttl = PrefixTable(u32, bool, size=16), Register.of(u8, [64])
        self.total = Counter()

    def process(self, packet):
        self.total.count(packet)
        if packet.src_port in self.blocked or self.ranges.lookup(packet.ipv4.src) is not None:
            return drop("blocked")
        self.flows.get_or_insert(packet.src_port)
        packet.ipv4.ttl = self.ttl[0]
        return forward()
"""


def test_tables_are_read_and_written_across_workers(daemon, tmp_path):
    (tmp_path / "blocking.py").write_text(BLOCKING)
    client, ports = daemon.client, pcap_ports(tmp_path, [[], []], [[], []])[0]
    change = client.deploy(tmp_path / "blocking.py", "nf", ports=ports, workers=2, options=SPLIT)
    assert change.warnings == []
    flows, total = client.table("nf", "flows"), client.table("nf", "total")
    for port in (2, 4):
        client.table("nf", "blocked").put({"key": port})
    client.table("nf", "ranges").put({"key": "10.9.0.0/16", "value": "true"})
    client.table("nf", "ttl").put({"index": 0, "value": 7})
    frames = [
        udp((host, port), SERVER) for host in ("10.0.0.1", "10.9.0.1") for port in range(1, 101)
    ]
    results = client.inject("nf", frames)
    passed = [Ether(each.frame)[IP].ttl for each in results if each.frame and not each.reason]
    assert passed == [7] * 98 and total.get({"index": 0})["value.packets"] == "200"
    flows.delete({"key": 7})
    flows.put({"key": 500})
    expected = {*range(1, 101), 500} - {2, 4, 7}
    client.inject("nf", frames[100:])
    os.kill(change.deployment.pid, signal.SIGKILL)
    eventually(lambda: history(client, "restarted"))
    for workers in (2, 3, 1):
        client.update("nf", workers=workers)
        assert {int(entry["key"]) for entry in flows} == expected
        assert total.get({"index": 0})["value.packets"] == "300"
    assert not history(client, "state_damaged")


def test_an_nf_without_a_sharding_key_is_shared_and_natlb_is_split(daemon, tmp_path):
    frames = [[udp(("10.0.0.1", 1000 * q + n), SERVER) for n in range(500)] for q in (1, 2)]
    ports, sent_by = pcap_ports(tmp_path, frames, [[], []])
    (warning,) = daemon.client.deploy("sketch", "nf", ports=ports, workers=3).warnings
    assert "take turns" in warning
    eventually(lambda: daemon.client.counters("nf").forwarded == 1000)
    assert sent_by(1) == [[*map(bytes, queue)] for queue in frames]

    service = {
        "vip": SERVER[0],
        "port": 53,
        "protocol": "udp",
        "backends": ["10.1.0.1", "10.1.0.2"],
    }
    settings = {"source": "10.1.255.1", "services": [service]}
    ports = pcap_ports(tmp_path, frames, [[], []], 1)[0]
    assert (
        daemon.client.deploy(
            "natlb", "lb", settings, ports=ports, workers=2, options=SPLIT
        ).warnings
        == []
    )
    eventually(lambda: daemon.client.counters("lb").forwarded == 1000)
    daemon.client.update("lb", {"services": [service | {"backends": ["10.1.0.2"]}]}, workers=3)
    assert len([*daemon.client.table("lb", "ipv4.connections")]) == 1000


def test_jumbo_frames_cross_and_are_captured(daemon, tmp_path):
    need_bpf()
    sizes, host = [20, 2000, 2100, 8900], ("10.0.0.2", 5000)
    contents = [(bytes(range(251)) * 40)[:size] for size in sizes]
    client = daemon.client
    client.deploy("nat", "nf", NAT, ports=pcap_ports(tmp_path, [[]], [[]])[0])
    ports, sent_by = pcap_ports(tmp_path, [[udp(host, SERVER, each) for each in contents]], [[]], 1)
    expected = [bytes(udp((PUBLIC, 5000), SERVER, each)) for each in contents]
    with client.hooks.capture(deployment="nf") as capture:
        client.update("nf", ports=ports)
        eventually(lambda: client.counters("nf").forwarded == len(sizes))
        samples = [(each.frame, each.wire_length) for each in islice(capture, len(sizes))]
    assert samples == [(frame[:3000], len(frame)) for frame in expected]
    assert sent_by(1) == [expected]


def test_the_kernel_sees_routed_ports_through_taps(lab):
    need_program("ping")
    network = topologies.star(lab, ["a", "b"])
    middle, (near, far), subnets = network.middle, network.ends.values(), ("10.0.0", "198.51.100")
    # DPDK's packet sockets know nothing of offloads.
    network.set_offloads("tx", "off")
    for name in network.ends:
        middle.sysctl(f"ipv6/conf/{name}/disable_ipv6", 1)
        middle.sysctl(f"ipv4/conf/{name}/arp_ignore", 8)
        middle.sysctl(f"ipv4/conf/{name}/rp_filter", 1)
    client = Daemon(lab.cleanup, middle).client
    ports = {"inside": "dpdk:net_af_packet0,iface=a", "outside": "dpdk:net_af_packet1,iface=b"}
    client.deploy("nat", "nf", NAT, ports=ports, routed=True, workers=2, options=SPLIT)
    for number, (role, host, subnet) in enumerate(zip(ports, (near, far), subnets, strict=True)):
        for own, interface, last in ((middle, role, 1), (host, "eth0", 2)):
            own.add_address(interface, f"{subnet}.{last}/24")
            own.add_address(interface, f"fd00:{number}::{last}/64")
        host.add_route("0.0.0.0/0", "eth0", via=f"{subnet}.1")
        host.add_route("::/0", "eth0", via=f"fd00:{number}::1")
    middle.set_link("outside", mtu=1400)
    for host, address in ((near, "10.0.0.1"), (middle, "fd00:1::2")):
        host.run(["ping", "-n", "-c1", "-i0.2", "-w20", address])
    for address, seen_as in ((SERVER[0], PUBLIC), ("fd00:1::2", "fd00::2")):
        ends = connected(lab, near, far, address)
        assert ends[1].getpeername()[0] == seen_as
        with transferring(*ends):
            pass
    with transferring(*connected(lab, near, far, SERVER[0])):
        client.update("nf", workers=1)
        os.kill(client.deployment("nf").pid, signal.SIGKILL)
        eventually(lambda: history(client, "restarted"))
    assert "ttl=63" in near.run(["ping", "-n", "-c1", "-W5", SERVER[0]])
    client.remove("nf")
    with middle.entered():
        assert {name for _, name in socket.if_nameindex()}.isdisjoint(ports)


@pytest.mark.parametrize(
    ("device", "options", "message"),
    [
        ("eth0", {}, "is no DPDK device"),
        ("ff:1f.7", {}, "there is no PCI device 0000:ff:1f.7"),
        ("net_vhost0,iface=a.sock", {}, "must be an absolute path"),
        ("net_nonesuch0", {}, "cannot open net_nonesuch0"),
        ("net_pcap0,rx_pcap=/missing.pcap", {}, "cannot open net_pcap0.*missing.pcap"),
        ("net_ring1", {"target": "xdp"}, "cannot from dpdk:net_ring0"),
        ("net_ring1", {"workers": 33}, "from 1 to 32 workers"),
    ],
)
def test_a_mistake_is_named(daemon, device, options, message):
    with pytest.raises(LateenError, match=message):
        ports = {"a": "dpdk:net_ring0", "b": f"dpdk:{device}"}
        daemon.client.deploy("nat", "nf", NAT, ports=ports, **options)
    assert daemon.client.deployments() == []


def test_the_lab_shows_a_rate_and_accounts_for_every_packet(lab):
    result = lateen_json("lab", "nat", "--dpdk", "--seconds", 1)
    counters = result["counters"]
    assert counters["packets"] == counters["forwarded"] + counters["dropped"] > result["flows"]
    assert 0 <= result["lossless_mpps"] < result["mpps"]


@pytest.mark.thorough
def test_split_state_is_logged_and_followed_by_a_standby(daemon, tmp_path):
    hosts = [(f"10.0.0.{1 + n % 200}", 5000 + n) for n in range(900)]
    queues = [[udp(host, SERVER) for host in hosts[first::3]] for first in range(3)]
    ports, _ = pcap_ports(tmp_path, queues, [[], [], []])
    settings = NAT | {"log": str(tmp_path / "log")}
    daemon.client.deploy("nat", "nf", settings, ports=ports, workers=3)
    eventually(lambda: daemon.client.counters("nf").forwarded == len(hosts))
    eventually(lambda: (tmp_path / "log").read_text().count("\n") == len(hosts))
    assert {(x["inside_address"], x["public_port"]) for x in lines_of(tmp_path / "log")} == {*hosts}
    with running_daemon() as other:
        standby = other.client
        standby.standby("nf", daemon.address, ports={})
        assert standby.table("nf", "sessions").info().entries == len(hosts)
        standby.promote("nf")
        replies = standby.inject("nf", [udp(SERVER, (PUBLIC, port)) for _, port in hosts])
        assert [each.frame for each in replies] == [bytes(udp(SERVER, host)) for host in hosts]
