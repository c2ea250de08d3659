"""P4 programs in the commands that take an NF, and `lateen test`."""

import json
import shutil

import pytest

from testbed.lab import programs, topologies
from testbed.lab.daemon import Daemon
from tests.support import p4_programs
from tests.support.daemons import GATEWAY, new_lab, running_daemon
from tests.support.outside import ROOT, lateen, lateen_error, lateen_json, need_bpf, need_program
from tests.support.packets import tcp
from tests.support.thorough import thorough

ROUTER = ROOT / "examples/router.p4"
ENTRIES = "--entries", ROUTER.with_suffix(".txt")


def line_of(text):
    return f"router.p4:{ROUTER.read_text().partition(text)[0].count(chr(10)) + 1}"


def test_a_trace_names_the_programs_own_headers_and_lines():
    (dropped,) = lateen_json("replay", ROUTER, "--trace", 1)["traces"]
    assert (dropped["reason"], dropped["at"]) == ("dropped in ingress", line_of("mark_to_drop"))
    assert [step["at"] for step in dropped["steps"]] == [line_of("table routes")]
    (routed,) = lateen_json("replay", ROUTER, *ENTRIES, "--trace", 1)["traces"]
    assert routed["changes"]["ipv4.ttl"] == ["64", "63"]
    assert "fragment" in routed["headers"]["ipv4"]


def test_its_python_runs_in_its_place(tmp_path):
    assert lateen_json("build", ROUTER, "--target", "python", "-o", tmp_path)["files"] == [
        "router.py"
    ]
    assert f"ttl - 1)  # {line_of('ttl - 1')}\n" in (tmp_path / "router.py").read_text()
    assert lateen_json("test", tmp_path / "router.py", ROUTER.with_suffix(".stf"))["passed"] == 1


def test_it_is_explained_and_planned():
    assert line_of("table routes") in lateen("explain", ROUTER, *ENTRIES).stdout.decode()
    assert "Route_routes.entries" in json.dumps(lateen_json("plan", ROUTER, *ENTRIES))


def test_a_folder_counts_what_passes_fails_and_is_refused(tmp_path):
    sound = ROUTER.with_suffix(".stf").read_text()
    files = {
        "sound": sound,
        "other": sound.replace("3f 11", "3e 11"),
        "longer": sound.replace("c0000201 $", "$"),
        "missing": sound + "expect 3 00",
        "unexpected": sound.replace("expect", "# expect"),
        "unreadable": "packet 1 0",
    }
    for name, text in files.items():
        shutil.copy(ROUTER, tmp_path / f"{name}.p4")
        (tmp_path / f"{name}.stf").write_text(text)
    done = lateen("test", tmp_path, "--json", "--target", "python")
    result = json.loads(done.stdout)
    assert (done.returncode, result["passed"], result["failed"], result["refused"]) == (1, 1, 4, 1)
    assert "other.stf:5: port 2 sent another packet" in done.stdout.decode()
    assert "no file" in lateen_error("test", ROUTER, tmp_path / "none.stf")


def test_stf_fills_a_python_nfs_tables(tmp_path):
    frame = bytes(tcp(("10.0.0.1", 5000), ("192.0.2.9", 80))).hex()
    lines = (
        "add routes key:192.0.2.0/24 Send(mac:0x0200000000aa)",
        f"packet 1 {frame}",
        "expect 2 0200000000aa",
    )
    (tmp_path / "a.stf").write_text("\n".join(lines))
    assert lateen("test", GATEWAY, tmp_path / "a.stf", "--target", "python").returncode == 0


@pytest.mark.parametrize("target", ["xdp", *thorough("soft")])
def test_the_router_carries_ping_and_iperf3(target, tmp_path):
    need_bpf()
    need_program("iperf3")
    with new_lab() as lab:
        network, lines = topologies.star(lab, ["1", "2"], quiet=True), []
        for port, host in network.ends.items():
            host.add_address("eth0", f"10.0.{port}.2/24")
            host.add_route("0.0.0.0/0", "eth0", via=f"10.0.{port}.1")
            host.add_neighbour("eth0", f"10.0.{port}.1", bytes.fromhex("02000000ff01"))
            lines.append(
                f"table_add routes send 10.0.{port}.0/24 => {port} {host.mac('eth0').hex(':')}"
            )
        (tmp_path / "routes").write_text("\n".join(lines))
        client, (near, far) = Daemon(lab.cleanup, network.middle).client, network.ends.values()
        client.deploy(
            str(ROUTER),
            "nf",
            {"entries": str(tmp_path / "routes")},
            ports=network.ports,
            target=target,
        )
        assert "ttl=63" in near.run(["ping", "-n", "-c1", "-w20", "10.0.2.2"])
        assert programs.iperf3(near, far, "10.0.2.2", 1)["bits_per_second"] > 0
        assert (client.counters("nf").on_nic > 0) == (target == "xdp")


def test_an_update_takes_new_defaults_and_files_and_keeps_a_controllers_entries(tmp_path):
    def version(default, *entries):
        table = "table t { key = { hdr.h.a: exact; } actions = { set; } default_action = set(%d); }"
        action = "action set(bit<8> b) { hdr.h.b = b; }"
        lines = (f"table_add t set {key} => {value}" for key, value in entries)
        (tmp_path / "entries").write_text("\n".join(lines))
        path = p4_programs.write(tmp_path, declared=action + table % default, ingress="t.apply();")
        return path, "--entries", tmp_path / "entries", "--address", daemon.address

    def results():
        return [
            each.frame[1]
            for each in daemon.client.inject("program", [bytes([n, 0]) for n in range(4)])
        ]

    with running_daemon() as daemon:
        lateen_json("deploy", *version(7, (1, 10), (2, 20)))
        daemon.client.table("program", "In_t.entries").put(
            [{"hdr_h_a": 3, "action": "set", "b": 30}]
        )
        assert results() == [7, 10, 20, 30]
        lateen_json("update", "program", "--nf", *version(8, (1, 11)))
        assert results() == [8, 11, 8, 30]
