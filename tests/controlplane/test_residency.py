"""The policies, on the real NIC tier."""

import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from testbed.bench import residency
from tests.support.daemons import NAT, history, refused, running_daemon
from tests.support.outside import capture, lateen, lateen_error, lateen_json, need_bpf
from tests.support.packets import udp

SERVER = ("198.51.100.2", 80)
SETTING = ("--set", "public=203.0.113.1")


@pytest.fixture(autouse=True)
def bpf():
    need_bpf()


def test_benefit_nears_the_oracle_with_a_tenth_of_lrus_installs():
    load = residency.zipf(0.9, 10_000, phases=3)
    (hits, installs), (_, lru_installs) = (
        residency.play(load, name) for name in ("benefit", "lru")
    )
    assert hits >= 0.95 * load.oracle()
    assert 10 * installs <= lru_installs


def test_entries_that_are_alike_are_not_moved_until_others_are_busier():
    flows = np.random.default_rng(0).integers(20_000, size=300_000)
    flows[200_000::2] = 20_000 + np.arange(50_000) % 100
    moves = [
        residency.play(residency.Load("", 1000, f, partial(residency.batches_of, f)), "benefit")[1]
        for f in (flows[:200_000], flows)
    ]
    assert moves[0] < 1100 <= moves[1]


def test_benefit_follows_bursts_with_a_third_of_lrus_installs():
    load = residency.recorded(capture("tls2.pcap"))
    (hits, installs), lru = (residency.play(load, name) for name in ("benefit", "lru"))
    assert hits >= 0.75 * lru[0]
    assert 3 * installs <= lru[1]


@pytest.mark.parametrize(("policy", "survives"), [("benefit", True), ("lru", False)])
@pytest.mark.parametrize("packets_each", [1, 2])
def test_a_scan_does_not_flush_the_hot_set(policy, survives, packets_each):
    hot, scan = np.tile(np.arange(50), 100), np.arange(100, 2100).repeat(packets_each)
    flows = np.concatenate([hot, scan, hot[:50]])
    if packets_each == 2:
        # The hot flows go on meanwhile, at a twentieth of the packets.
        flows = np.concatenate([hot, np.insert(scan, np.arange(0, len(scan), 20), hot[:200])])
    load = residency.Load("scan", 50, flows, lambda: residency.batches_of(flows))
    _, installs = residency.play(load, policy)
    assert (installs == 50) == survives


def test_a_replay_gives_the_same_bytes_and_keeps_to_its_capacity(tmp_path):
    def replay(*options):
        out = tmp_path / "out.pcap"
        arguments = "nat", capture("example.pcap"), *SETTING, "--two-way", "-o", out
        return lateen_json("replay", *arguments, *options), out.read_bytes()

    (soft, expected), (xdp, written) = replay(), replay("--target", "xdp", "--nic-entries", 8)
    assert (written, xdp["drops"]) == (expected, soft["drops"])
    assert sum(xdp["tiers"].values()) == xdp["packets"] and xdp["tiers"]["nic"] > xdp["packets"] / 3
    (sessions,) = (table for table in xdp["residency"] if table["table"] == "sessions")
    assert sessions["installs"] - sessions["evictions"] >= sessions["resident"]
    assert 0 < sessions["resident"] <= sessions["capacity"] == 8


def test_mistakes_and_missing_privileges_are_named():
    assert "Add --target xdp" in lateen_error("replay", "passthrough", "--nic-entries", 8)
    assert "lru" in lateen_error("replay", "passthrough", "--target", "xdp", "--policy", "lur")
    command = [
        "setpriv",
        "--bounding-set=-bpf,-sys_admin",
        Path(sys.executable).with_name("lateen"),
    ]
    command += ["replay", "passthrough", "--target", "xdp"]
    done = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    assert done.returncode == 2
    assert done.stderr.startswith("error: BPF needs capabilities that this process lacks: CAP_BPF.")


def test_explain_says_what_stays_on_the_host():
    text = lateen("explain", "sketch", "--target", "xdp").stdout.decode()
    assert "packets both read and change `cells`, so it has one copy: sketch.py:" in text


def test_entries_are_shown_pinned_and_evicted():
    def key(number):
        return {
            "src": f"10.0.0.{number}",
            "dst": SERVER[0],
            "src_port": 7,
            "dst_port": 80,
            "protocol": 17,
        }

    def send(*numbers):
        client.inject("edge", [udp((f"10.0.0.{n}", 7), SERVER) for n in numbers])

    def places():
        return {int(entry["key.src"].split(".")[3]): entry["where"] for entry in sessions}

    with running_daemon() as daemon:
        client = daemon.client
        client.deploy("nat", "edge", NAT, target="xdp", nic_entries=2)
        sessions = client.table("edge", "sessions")
        send(*[1, 2] * 100, 3, 4)
        assert places() == {1: "nic", 2: "nic", 3: "host", 4: "host"}
        assert client.counters("edge").on_nic > 100

        sessions.pin([key(3)])
        assert client.residency("edge", "LRU").policy == "lru"
        send(*[4] * 200)
        assert places() == {1: "host", 2: "host", 3: "pinned", 4: "nic"}
        with refused("RESOURCE_EXHAUSTED", "pinned 2 of 2"):
            sessions.pin([key(1), key(2)])
        with refused("NOT_FOUND"):
            sessions.evict([key(9)])
        options = "--address", daemon.address
        text = " ".join(f"{name}={value}" for name, value in key(1).items())
        lateen_json("residency", "edge", "sessions", "--evict", text, *options)
        assert b"pinned" in lateen("state", "edge", "sessions", *options).stdout

        counters = client.counters("edge")
        client.update("edge", nic_entries=3)
        assert (places()[3], client.residency("edge").policy) == ("pinned", "lru")
        assert client.counters("edge") == counters
        sessions.delete([key(3)])
        assert [
            s.resident for s in client.residency("edge").offload_tables if s.table == "sessions"
        ] == [0]

        (daemon.state / "deployments/edge/policies.json").write_text("{")
        client.update("edge", target="soft")
        assert "policies.json is damaged" in history(client, "state_damaged")[0]
        assert "where" not in next(iter(sessions))
        with refused("FAILED_PRECONDITION", "no NIC tier"):
            client.residency("edge")
