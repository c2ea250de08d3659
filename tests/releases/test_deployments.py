"""A release's deployments run on with all their state, and its programs still work on them."""

import json
import os
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from dataplane.bpf.maps import Block, PerCpu
from dataplane.bpf.pins import Pins
from testbed.lab import topologies
from testbed.lab.daemon import Daemon
from tests.support.daemons import crash, history, new_lab, running_daemon
from tests.support.outside import lateen, lateen_json, need_bpf


def unpack(archive, folder):
    with tarfile.open(archive) as opened:
        opened.extractall(folder, filter="data")


@pytest.fixture(scope="module")
def restored(release):
    with running_daemon() as daemon:
        crash(daemon)
        unpack(release / "state.tar.xz", daemon.state)
        daemon.start()
        yield daemon


@pytest.fixture
def client(restored, monkeypatch, tmp_path):
    monkeypatch.setenv("LATEEN_ADDRESS", restored.address)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.chdir(tmp_path)
    return restored.client


def as_set(entries):
    return {frozenset(each.items() - {("where", each.get("where"))}) for each in entries}


def with_fields_of(stored, rows):
    """Later versions may add fields."""
    known = {key for row in stored for key in row}
    return [{key: row[key] for key in row if key in known or not stored} for row in rows]


def test_each_deployment_has_its_state_and_keeps_its_flows(release, client):
    for name, stored in json.loads((release / "state.json").read_text()).items():
        report, deployment = client.report(name), client.deployment(name)
        for title, rows in stored["report"].items():
            assert with_fields_of(rows, report[title]) == rows, (name, title)
        assert (deployment.settings, deployment.target) == (stored["settings"], stored["target"])
        for table, entries in stored["tables"].items():
            # The NAT follows fragments with the library's table now.
            own = "fragments.datagrams" if (name, table) == ("nat", "fragments") else table
            found = with_fields_of(entries, client.table(name, own))
            assert as_set(found) == as_set(entries), (name, table)
        for counter, cells in stored["counters"].items():
            assert as_set(client.table(name, counter)) >= as_set(cells), (name, counter)
        left = client.inject(name, map(bytes.fromhex, stored["sent"]))
        assert [each.frame.hex() for each in left] == stored["left"], name
    assert client.residency("limiter").policy == "lru"
    policy = client.overload("nat").policy
    assert (policy["target_delay"], policy["classes"][0]["priority"]) == (0.02, "high")
    assert history(client, "state_lost") == history(client, "state_damaged") == []


def test_an_nf_hands_its_state_over_by_the_releases_names(client):
    def left():
        return {each["key"]: int(each["value.left"]) for each in client.table("quota", "usage")}

    before = left()
    client.update("quota", {"packets": 13})
    assert left() == {source: count + 10 for source, count in before.items()} != {}


def test_its_programs_run(release, client):
    programs = sorted((release / "programs").glob("*.*"))
    assert programs
    for program in programs:
        command = "sh" if program.suffix == ".sh" else sys.executable
        done = subprocess.run([command, program], capture_output=True, text=True, input="")
        assert done.returncode == 0, f"{program.name}: {done.stderr}"


def test_no_json_key_is_gone(release, client):
    def paths_in(value):
        if isinstance(value, list):
            return set().union(*map(paths_in, value))
        items = value.items() if isinstance(value, dict) else ()
        return {f"{k}.{path}".rstrip(".") for k, v in items for path in ("", *paths_in(v))}

    lateen("generate", "-o", "s.pcap", "--packets", 100, "--flows", 10)
    for line in (release / "json_keys.txt").read_text().splitlines():
        command, keys = line.split(":")
        assert set(keys.split()) - paths_in(lateen_json(*command.split())) == set(), command


def test_a_file_of_deployments(release, client):
    steps = lateen_json("apply", "-f", release / "files/deployments.yaml")["deployments"]
    assert {s["name"]: s["action"] for s in steps} == {"edge": "deployed", "quota": "updated"}
    assert client.deployment("edge").settings["sessions"] == 64
    assert client.overload("edge").policy["target_delay"] == 0.01


def test_what_a_pinned_program_counted_without_its_daemon_is_taken_over(release, tmp_path):
    need_bpf()
    with new_lab() as lab:
        network = topologies.star(lab, ["a", "b"], quiet=True)
        crash(daemon := Daemon(lab.cleanup, network.middle))
        unpack(release / "pinned.tar.xz", daemon.folder)
        (pins := Pins(daemon.state)).prepare()
        for port in "ab":
            pins.port_note("counting", port).mkdir(parents=True)
        maps = {path.name: path.read_bytes() for path in (daemon.folder / "maps").iterdir()}
        # The description names the state file by its inode, which unpacking has changed.
        inode = (daemon.state / "deployments/counting/flows.state").stat().st_ino
        maps["plan"] = json.dumps(json.loads(maps["plan"]) | {"state_file": inode}).encode()
        for name, content in maps.items():
            (block := Block.create(name, len(content))).memory.view[:] = content
            block.pin(pins.of_deployment("counting") / name)
        PerCpu.create("tally", 288).pin(pins.of_deployment("counting") / "tally")
        daemon.start()
        assert daemon.client.table("counting", "ports").get({"key": 7})["value.count"] == "104"
        assert daemon.client.table("counting", "total").get({"index": 0})["value.packets"] == "1104"
        daemon.client.remove("counting")
