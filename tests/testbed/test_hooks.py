"""Hooks on interfaces and deployments."""

import signal
import subprocess
import sys
from itertools import islice
from pathlib import Path

import pytest
from scapy.layers.inet import IP

from dataplane.bpf.programs import Kind
from testbed.lab import topologies
from testbed.lab.daemon import Daemon
from testbed.lab.replaying import counters_at_rest
from testbed.lab.sink import Sink
from tests.support.daemons import NAT, NAT_CHANGE, PUBLIC, crash, eventually, new_lab, refused
from tests.support.live import Tap
from tests.support.outside import ROOT, lateen, lateen_json, need_bpf, tshark
from tests.support.packets import echo, fragments, tcp, udp

INSIDE, OUTSIDE = ("10.0.0.2", 5000), ("198.51.100.2", 80)
REQUEST, UNASKED = udp(INSIDE, OUTSIDE, bytes(20)), udp(OUTSIDE, (PUBLIC, 9), bytes(20))


@pytest.fixture(scope="module")
def edge():
    need_bpf()
    with new_lab() as lab:
        network = topologies.star(lab, ["inside", "outside"], quiet=True)
        daemon = Daemon(lab.cleanup, network.middle)
        daemon.client.deploy("nat", "edge", NAT, target="xdp", ports=network.ports)
        yield network, daemon, Tap(lab, network.ends["inside"])
        assert "Traceback" not in daemon.log, daemon.log


@pytest.fixture
def client(edge):
    client = edge[1].client
    yield client
    for hook in list(client.hooks):
        client.hooks.detach(hook.name)


def send(edge, *packets):
    for packet in packets:
        edge[2].send(packet)
    counters_at_rest(edge[1].client, "edge")


def counts(client, hook, table, *key):
    entries = client.hooks.read(hook)[table].entries
    return {tuple(e[field] for field in key): int(e["value.packets"]) for e in entries}


def test_flows_are_counted_at_xdp_before_the_nf_and_lost_ones_too(edge, client):
    client.hooks.attach("flows", "early", {"flows": 3}, interface="inside", at="xdp")
    others = [echo("192.0.2.1", "192.0.2.2", 4), tcp(("2001:db8::1", 1), ("2001:db8::2", 2))]
    before = client.counters("edge").forwarded
    send(edge, *[REQUEST] * 5, *others, udp(("10.0.0.3", 1), OUTSIDE))
    assert counts(client, "early", "flows", "key.src", "key.protocol") == {
        ("10.0.0.2", "udp"): 5,
        ("192.0.2.1", "icmp"): 1,
        ("2001:db8::1", "tcp"): 1,
    }
    shown = lateen_json("hook", "show", "early", "--address", edge[1].address)
    assert (shown["packets"], shown["lost_entries"]) == (8, 1)
    assert shown["tables"]["flows"]["entries"][0]["value.bytes"] == str(5 * len(REQUEST))
    assert client.counters("edge").forwarded == before + 8


def test_a_users_hook_at_tc_shares_the_interface_with_other_programs(edge, client):
    theirs = Sink(edge[0].middle, "inside", Kind.TC)
    client.hooks.attach(ROOT / "examples/ttl_hook.py", "ttl", interface="inside")
    dying, large = echo("192.0.2.1", "192.0.2.2", 4), fragments(udp(INSIDE, OUTSIDE, bytes(200)))
    dying[IP].ttl = 1
    with client.hooks.capture("ttl") as samples:
        with refused("FAILED_PRECONDITION", "being captured"):
            client.hooks.capture("ttl")
        send(edge, *large, dying)
        (sample,) = islice(samples, 1)
    assert (sample.frame, sample.outgoing) == (bytes(dying), False)
    assert counts(client, "ttl", "by_ttl", "index") == {("64",): len(large), ("1",): 1}
    assert theirs.received() == len(large) + 1


def test_a_deployments_drops_are_named_on_both_tiers_and_across_an_update(edge, client):
    client.hooks.attach("drops", "why", deployment="edge")
    on_nic, on_host = UNASKED, echo(OUTSIDE[0], PUBLIC, 9)
    before = client.counters("edge").on_nic
    send(edge, on_nic, on_host, fragments(udp(OUTSIDE, (PUBLIC, 9), bytes(200)))[1])
    assert client.counters("edge").on_nic == before + 1
    client.update("edge", NAT_CHANGE)
    send(edge, on_nic, on_host, REQUEST)
    client.inject("edge", [on_nic])
    expected = {("no mapping",): 5, ("fragment without its first",): 1}
    assert counts(client, "why", "reasons", "key.reason") == expected


def test_capture_writes_what_tshark_reads(edge, client, tmp_path):
    out = tmp_path / "seen.pcapng"
    command = [Path(sys.executable).with_name("lateen"), "capture", "edge", "-o", out]
    with subprocess.Popen(
        [*command, "--address", edge[1].address], stderr=subprocess.PIPE
    ) as capture:
        assert capture.stderr.readline() == b"Capturing.\n"
        send(edge, REQUEST, UNASKED)
        send(edge)
        capture.send_signal(signal.SIGINT)
    assert capture.returncode == 0
    rows = tshark(out, "ip.src", "udp.checksum.status", "frame.comment")
    assert sorted(rows) == [(OUTSIDE[0], "1", "no mapping"), (PUBLIC, "1", "")]
    eventually(lambda: not list(client.hooks))


def test_samples_that_no_one_reads_in_time_are_counted(edge, client):
    client.hooks.attach("sample", "all", deployment="edge")
    daemon, frame = edge[1].process, bytes(udp(INSIDE, OUTSIDE, bytes(1400)))
    with client.hooks.capture("all") as samples:
        daemon.send_signal(signal.SIGSTOP)
        for _ in range(8000):
            edge[2].send(frame)
        eventually(
            lambda: (
                edge[0].ends["outside"].link("eth0").get_attr("IFLA_STATS64")["rx_packets"] >= 8000
            )
        )
        daemon.send_signal(signal.SIGCONT)
        send(edge)
        (hook,) = client.hooks
        assert 0 < hook.lost_samples < hook.packets == 8000
        assert len([*islice(samples, 8000 - hook.lost_samples)]) + samples.lost == 8000


def test_mistakes_are_named(edge, client, tmp_path):
    changing = tmp_path / "changing.py"
    changing.write_text(
        (ROOT / "examples/ttl_hook.py").read_text().replace("self.sample()", "packet.ip.ttl = 9")
    )
    with refused("INVALID_ARGUMENT", "changing.py:16: a hook only watches"):
        client.hooks.attach(changing, "bad", interface="inside")
    with refused("NOT_FOUND", "no interface `insde`"):
        client.hooks.attach("flows", "bad", interface="insde")
    with refused("INVALID_ARGUMENT", "attach it to a deployment"):
        client.hooks.attach("drops", "bad", interface="inside")
    assert "is a hook" in lateen("replay", ROOT / "examples/ttl_hook.py").stderr


def test_hooks_end_with_the_daemon_and_the_nf_goes_on(edge, client):
    client.hooks.attach("flows", "early", {"flows": 3}, interface="inside", at="xdp")
    crash(edge[1])
    edge[1].start()
    assert not list(client.hooks)
    before = client.counters("edge").on_nic
    send(edge, UNASKED)
    assert client.counters("edge").on_nic == before + 1
