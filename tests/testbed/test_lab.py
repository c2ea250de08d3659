"""`lateen lab`."""

import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from dataplane import Link
from dataplane.ports.batch import Batch, Frame
from testbed.lab import topologies
from testbed.lab.namespaces import can_make_namespaces
from testbed.lab.transmitter import Transmitter
from testbed.traffic import Traffic
from tests.support.daemons import PUBLIC, eventually, new_lab
from tests.support.live import Tap
from tests.support.outside import lateen_json, need, need_bpf, need_program


@pytest.fixture(autouse=True)
def _needs():
    need(can_make_namespaces(), "the right to make network namespaces")
    for program in ("curl", "iperf3", "ping"):
        need_program(program)


def test_curl_iperf3_and_ping_cross_natlb():
    result = lateen_json("lab", "natlb", "--seconds", 1)
    assert {row["server"] for row in result["curl"]} == {"server1", "server2"}
    assert {row["seen_as"] for row in result["curl"]} == {"10.1.255.1"}
    assert result["iperf3"]["bits_per_second"] > 0
    assert result["ping"]["answered"] == result["ping"]["sent"]
    assert result["counters"]["forwarded"] > 1000


def test_a_download_survives_a_flood_that_xdp_drops():
    need_bpf()
    result = lateen_json("lab", "nids", "--seconds", 2, "--rate", 5000)
    assert result["download"]["intact"]
    assert result["requests"]["answered"] == result["requests"]["sent"] > 0
    assert result["alerts"] == [{"attack": "SYN flood", "victim": "10.1.1.2"}]
    assert result["counters"]["on_nic"] >= result["flood"]["dropped"] > 0


def processes_under(folder):
    """Those that inherited it as their TMPDIR."""
    found = {}
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if f"TMPDIR={folder}\0".encode() in (process / "environ").read_bytes():
                found[process.name] = (process / "comm").read_text().strip()
    return found


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_a_lab_that_is_interrupted_leaves_nothing_running(tmp_path, ending):
    command = [Path(sys.executable).with_name("lateen"), "lab", "nat", "--seconds", "60"]
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    # A shell starts its background jobs with SIGINT ignored.
    command = ["env", "--default-signal=INT", *command]
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as lab:
        try:
            eventually(lambda: list(processes_under(tmp_path).values()).count("iperf3") == 2, 120)
        finally:
            lab.send_signal(ending)
        assert "Traceback" not in lab.communicate(timeout=30)[1]
    eventually(lambda: not processes_under(tmp_path), 10)
    assert ending == signal.SIGKILL or list(tmp_path.iterdir()) == []


def test_a_capture_is_replayed_onto_a_link(tmp_path):
    sample, settings = tmp_path / "in.pcap", ("--set", f"public={PUBLIC}")
    lateen_json("generate", "-o", sample, "--packets", 5000, "--flows", 50, "--size", "imix")
    result = lateen_json("lab", "replay", "nat", sample, *settings, "--rate", "20k")
    assert result["sent"] == result["forwarded"] == result["received"] == 5000


def test_a_packet_that_was_cut_short_is_sent_at_its_length():
    frames = [Frame(bytes(range(40)), wire=100), Frame(bytes(60), link=Link.RAW)]
    with new_lab() as lab:
        network = topologies.star(lab, ["far"], quiet=True)
        tap, transmitter = Tap(lab, network.ends["far"]), Transmitter(network.middle, "far")
        with transmitter.socket:
            transmitter.play([Batch.of(frames)])
        assert tap.receive() == [bytes(range(40)) + bytes(60)]
    assert transmitter.unsent == {"not Ethernet": 1}


@pytest.mark.parametrize(("pace", "due"), [({}, 101), ({"speed": 4}, 401), ({"rate": 5000}, 501)])
def test_packets_are_due_at_recorded_scaled_or_fixed_rates(pace, due):
    with new_lab() as lab:
        transmitter = Transmitter(topologies.star(lab, ["sender"], quiet=True).ends["sender"])
        with transmitter.socket:
            batches = Traffic(packets=1000, flows=10, rate=1000).batches()
            assert transmitter.play(batches, seconds=0.1, **pace) >= 0.1
    assert (transmitter.sent, transmitter.unsent) == (due, {"past the time limit": 1000 - due})


def test_connections_survive_a_failover_under_keepalived():
    need_program("keepalived")
    need(can_make_namespaces(), "the right to make network namespaces")
    runs = lateen_json("lab", "failover", "--seconds", 1)["runs"]
    assert [run["nf"] for run in runs] == ["nat", "natlb"]
    assert all(run["survived"] == run["connections"] > 5 for run in runs)
