"""What the agent sees of crafted packets, and what it loads."""

import select
import socket
import subprocess
import sys
import time

import pytest
from scapy.layers.inet import IP, UDP
from scapy.layers.sctp import SCTP, SCTPChunkAbort, SCTPChunkData, SCTPChunkSACK
from scapy.layers.vxlan import VXLAN

from controlplane.api import netmon_pb2 as pb
from controlplane.kubernetes.inventory import packed
from controlplane.netmon.agent.check_probes import Connection, Resolver
from controlplane.netmon.agent.passive import Passive
from controlplane.netmon.agent.probing import Prober
from controlplane.netmon.building import build
from dataplane.bpf.programs import Kind, Link
from dataplane.errors import UnsupportedError
from nf.workloads import PAIRS
from testbed.lab import topologies
from testbed.lab.sink import Sink
from testbed.lab.transmitter import Transmitter
from tests.support.clsact import check_clsact
from tests.support.daemons import new_lab
from tests.support.outside import need_bpf
from tests.support.packets import ether, ip, tcp, udp
from tests.support.redirecting import counted

POD, PEER = ("10.244.1.2", 5000), ("10.244.2.2", 80)


class Watched:
    def __init__(self, lab):
        network = topologies.star(lab, ["pod"], quiet=True)
        self.node = network.middle
        # A CNI's program, which is there first and drops everything.
        self.cni = Sink(self.node, "pod", Kind.TC)
        with self.node.entered():
            self.passive = Passive(build())
        self.sends = lab.cleanup.enter_context(Transmitter(network.ends["pod"]).socket).send
        self.gets = lab.cleanup.enter_context(Transmitter(self.node, "pod").socket).send

    def rows(self):
        self.passive.drain_into(report := pb.Report())
        return report.traffic


@pytest.fixture(scope="module")
def pod():
    need_bpf()
    with new_lab() as lab:
        yield Watched(lab)


def tunnelled(packet, src, dst):
    return (
        ether() / IP(src=src, dst=dst) / UDP(sport=1, dport=4789) / VXLAN(vni=1, flags=8) / packet
    )


@pytest.mark.parametrize("form", ["ipv4", "ipv6", "vxlan"])
def test_tcp_has_round_trips_retransmissions_and_resets(pod, form):
    own, peer = (("2001:db8::1", 5000), ("2001:db8::2", 80)) if form == "ipv6" else (POD, PEER)
    first = 2**32 - 150
    out = [tcp(own, peer, "A", bytes(100), seq=(first + n) % 2**32) for n in (0, 100, 100)]
    back = [tcp(peer, own, "A", ack=first + 100), tcp(peer, own, "A", ack=50), tcp(peer, own, "R")]
    if form == "vxlan":
        own, peer = ("192.0.2.1",), ("192.0.2.2",)
        for each in out + back:
            each[IP].src, each[IP].dst = (f"172.16.{a[7:]}" for a in (each[IP].src, each[IP].dst))
        out = [tunnelled(each, own[0], peer[0]) for each in out]
        back = [tunnelled(each, peer[0], own[0]) for each in back]
    before = pod.cni.received()
    for send, packet in zip(
        [pod.sends, pod.gets, pod.sends, pod.sends, pod.gets, pod.gets],
        [out[0], back[0], *out[1:], *back[1:]],
        strict=True,
    ):
        send(bytes(packet))
    (row,) = pod.rows()
    assert (row.pod, row.peer) == (packed(own[0]), packed(peer[0]))
    assert (row.sent_packets, row.sent_bytes) == (3, sum(map(len, out)))
    assert (row.received_packets, row.received_bytes) == (3, sum(map(len, back)))
    # The repeated segment is not timed.
    assert (row.round_trips, row.retransmissions, row.resets) == (1, 1, 1)
    assert row.round_trip_ns > 0
    assert pod.cni.received() == before + 3


def test_sctp_has_them_too(pod):
    def packet(src, dst, chunk):
        return bytes(ether() / ip(src[0], dst[0]) / SCTP(sport=src[1], dport=dst[1]) / chunk)

    pod.sends(packet(POD, PEER, SCTPChunkData(tsn=7, data=b"data")))
    pod.gets(packet(PEER, POD, SCTPChunkSACK(cumul_tsn_ack=7)))
    for _ in range(2):
        pod.sends(packet(POD, PEER, SCTPChunkSACK() / SCTPChunkData(tsn=8, data=b"data")))
    pod.gets(packet(PEER, POD, SCTPChunkAbort()))
    (row,) = pod.rows()
    assert (row.sent_packets, row.round_trips, row.retransmissions, row.resets) == (3, 1, 1, 1)


def test_packets_to_more_peers_than_fit_are_still_counted(pod):
    frame = bytearray(bytes(udp(POD, PEER)))
    for number in range(PAIRS + 500):
        frame[32:34] = number.to_bytes(2)
        pod.sends(frame)
    rows = pod.rows()
    assert (len(rows), sum(row.sent_packets for row in rows)) == (PAIRS + 1, PAIRS + 500)


def test_without_tcx_it_attaches_by_clsact_once_and_leaves_nothing(monkeypatch):
    def lacking(*_):
        raise UnsupportedError("tcx")

    need_bpf()
    monkeypatch.setattr(Link, "at_tc", lacking)
    with new_lab() as lab:
        check_clsact(lab, build())


def test_packets_that_a_cni_hands_straight_to_a_pod_are_counted_inside_it():
    need_bpf()
    with new_lab() as lab:
        assert counted(lab, bundle := build(), "veth", inside=False) == [(1, 0)]
        assert counted(lab, bundle, "veth", inside=True) == [(1, 1)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "\ufeffSearch a.svc.corp.example. svc.corp.example.\r\n\r\n"
            "# nameserver 10.0.0.1\r\nnameserver\tfd96::a\r\nnameserver 10.96.0.10\r\n",
            ("fd96::a", "kubernetes.default.svc.corp.example"),
        ),
        ("search example.com\nnameserver 192.0.2.53\n", None),
    ],
)
def test_only_a_clusters_dns_is_checked(tmp_path, text, expected):
    (file := tmp_path / "resolv.conf").write_text(text)
    assert Resolver.read(file) == expected


def test_a_server_never_sees_a_services_probe():
    with new_lab() as lab, lab.host("pod").entered(), socket.create_server(("", 80)) as server:
        probe = Connection("127.0.0.1", 80)
        outcome = probe.outcome()
        probe.close()
        assert (outcome, Connection("127.0.0.1", 81).outcome()) == (True, False)
        assert select.select([server], [], [], 0.3)[0] == []


def test_probes_pass_a_stateful_firewall_and_a_closed_port_shows():
    with new_lab() as lab:
        network = topologies.routed(lab, {"peer": "192.0.2"}, quiet=True)
        peer, rules = (
            network.ends["peer"],
            "table ip t { chain c { type filter hook %s priority 0; %s; }; }",
        )
        network.middle.run(["nft", rules % ("input", "ct state invalid drop")])
        # So that several of a tick's probes are under way at once.
        network.middle.run(
            "tc qdisc add dev peer root tbf rate 200kbit burst 100 limit 9999".split()
        )
        peer.run(["nft", rules % ("input", "udp dport 9644 drop")])
        with network.middle.entered():
            prober = Prober()
            prober.aim_at(
                pb.Targets.Target(id=kind, address="192.0.2.2", is_node=kind == "node")
                for kind in ("pod", "node")
            )
            for _ in range(30):
                prober.tick()
                time.sleep(0.05)
        prober.drain_into(report := pb.Report())
    over_tcp, _, over_udp = report.probes
    assert (over_tcp.answered > 30, over_tcp.lost, over_tcp.unanswered) == (True, 0, 0)
    assert (over_udp.answered, over_udp.unanswered > 10) == (0, True)


def test_the_agent_imports_nothing_heavy():
    code = "import sys, controlplane.netmon.agent.__main__; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    heavy = {"numpy", "llvmlite", "pydantic", "pyroute2", "typer", "dataplane.compiler"}
    assert not (heavy | {"_ssl", "_hashlib"}) & {*loaded}
