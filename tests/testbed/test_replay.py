import os
import subprocess
import sys

import pytest
from scapy.layers.inet import fragment

from dataplane import targets
from dataplane.ports.batch import Batch, Frame
from nf.nat import Nat
from testbed.two_way import TwoWay
from tests.support.outside import lateen_json
from tests.support.packets import echo, icmp_error, tcp, udp

HOST, NEIGHBOUR, SERVER = ("10.0.0.2", 5000), ("10.0.0.3", 5000), ("192.0.2.1", 7000)


def test_two_way_replies_cross_the_nf_and_come_out_as_captured(target):
    requests = [udp(HOST, SERVER), udp(NEIGHBOUR, SERVER), tcp(HOST, SERVER)]
    requests += [echo(host[0], SERVER[0], 7) for host in (HOST, NEIGHBOUR)]
    replies = [
        udp(SERVER, NEIGHBOUR),
        tcp(SERVER, HOST, chksum=0xFFFF),
        echo(SERVER[0], NEIGHBOUR[0], 7, reply=True),
        icmp_error("198.51.100.1", NEIGHBOUR[0], udp(NEIGHBOUR, SERVER)),
        *fragment(udp(SERVER, NEIGHBOUR, bytes(60)), 24),
    ]
    engine = targets.start(TwoWay(Nat(Nat.Config(public="203.0.113.1"))), target)
    batch = Batch.of(Frame(bytes(packet)) for packet in requests + replies)
    engine.process(batch)
    assert engine.drops() == {}
    assert [packet.data for packet in batch][len(requests) :] == list(map(bytes, replies))
    # Once the NAT has forgotten the flows it drops these, so they did cross it.
    engine.process(Batch.of(Frame(bytes(packet), 8000 * 10**9) for packet in replies))
    assert sum(engine.drops().values()) == len(replies)


def test_memory_does_not_grow_with_the_file(tmp_path):
    def peak_kib(packets):
        lateen_json("generate", "-o", tmp_path / "in.pcap", "--packets", packets)
        arguments = ["replay", "passthrough", tmp_path / "in.pcap", "-o", tmp_path / "out.pcapng"]
        # A small parent, since a child's peak starts at its parent's size.
        measure = "import os,sys; print(os.wait4(os.spawnv(1, sys.argv[1], sys.argv[1:]), 0)[2][2])"
        command = [sys.executable, "-c", measure, sys.executable, "-m", "controlplane.cli.main"]
        return int(subprocess.check_output([*command, *map(os.fspath, arguments)]).split()[-1])

    peak_kib("1")
    assert peak_kib("2M") < peak_kib("200k") + 10_000


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        (["sketch"], "packets of any flow share `cells`"),
        (["passthrough", "--target", "python"], "the python target"),
        (["passthrough", "--target", "python", "--two-way"], "--two-way"),
    ],
)
def test_a_replay_that_cannot_use_its_workers_says_why(tmp_path, arguments, reason):
    lateen_json("generate", "-o", tmp_path / "in.pcap", "--packets", 10)
    result = lateen_json(
        "replay", arguments[0], tmp_path / "in.pcap", "--workers", 2, *arguments[1:]
    )
    assert (result["workers"], result["forwarded"]) == (1, 10)
    assert [reason in warning for warning in result["warnings"]] == [True]
