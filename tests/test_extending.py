"""The manual's outside package is installed, and adds a target, a port and an NF's controller."""

import os
import shutil
import socket
import subprocess
import sys
from urllib.request import ProxyHandler, build_opener

import pytest
from scapy.utils import wrpcap

from tests.support.daemons import eventually, free_port, history, refused, running_daemon
from tests.support.manual import blocks
from tests.support.outside import ROOT, lateen, lateen_error, lateen_json
from tests.support.packets import tcp

SERVER = ("192.0.2.1", 80)
NOISY, FRIEND, QUIET = (tcp((f"10.0.0.{host}", 5000), SERVER, "S") for host in (1, 2, 3))
SETTINGS = "--set", "friends=friends.txt"


@pytest.fixture(scope="module", autouse=True)
def installed(tmp_path_factory):
    source, site, work = map(tmp_path_factory.mktemp, ("source", "site", "work"))
    for name in ("autoban", "acl_target", "datagram_port"):
        shutil.copy(ROOT / f"examples/{name}.py", source)
    (source / "pyproject.toml").write_text(*blocks(ROOT / "docs/extending.md", "toml"))
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-index", "--no-build-isolation"]
    subprocess.run([*pip, "--target", site, source], check=True)
    (work / "friends.txt").write_text("10.0.0.2\n")
    # For two seconds, two hosts send 200 SYNs a second, and one sends 2.
    packets = []
    for step in range(400):
        for packet in (NOISY, FRIEND, *[QUIET] * (step % 100 == 0)):
            packets.append(packet := packet.copy())
            packet.time = 1_700_000_000 + step / 200
    wrpcap(str(work / "syns.pcap"), packets)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(site))
        patch.chdir(work)
        yield


def test_it_is_listed_and_explained():
    listed = lateen("list").stdout.decode().split()
    assert {"autoban", "acl", "datagram"} <= {word.strip(",") for word in listed}
    shown = lateen("explain", "autoban", "--target", "acl", "--option", "rules=7").stdout
    assert b"The card drops up to 7 sources" in shown
    assert b"has no table `banned`" in lateen("explain", "limiter", "--target", "acl").stdout
    assert "Did you mean `rules`" in lateen_error(
        "replay", "autoban", "--target=acl", "--option=rule=1"
    )


@pytest.mark.parametrize(("target", "on_nic"), [("python", 0), ("soft", 0), ("acl", 200)])
def test_a_replay_runs_the_controller_in_packet_time(target, on_nic):
    result = lateen_json("replay", "autoban", "syns.pcap", *SETTINGS, "--target", target)
    assert (result["drops"], result["tiers"]["nic"]) == ({"banned": 200}, on_nic)
    assert [(e["time"], e["kind"]) for e in result["events"]] == [(1_700_000_001 * 10**9, "banned")]


def test_a_deployment_has_the_controller_the_target_and_the_ports(monkeypatch):
    names, port = [f"lateen-test-{os.getpid()}-{side}" for side in "ab"], free_port()
    with (
        running_daemon("--metrics", f"127.0.0.1:{port}") as daemon,
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as far,
    ):
        monkeypatch.setenv("LATEEN_ADDRESS", daemon.address)
        client = daemon.client
        lateen_json("deploy", "autoban", *SETTINGS, "--target", "acl", "--option", "rules=16")
        lateen_json("inject", "autoban", "syns.pcap")
        eventually(lambda: history(client, "banned"))
        assert client.counters("autoban").on_nic > 0
        assert [r.reason for r in client.inject("autoban", [NOISY, FRIEND])] == ["banned", None]

        client.update("autoban", ports={side: f"datagram:{side}" for side in names})
        assert lateen_json("status", "autoban")["controller"] == {"bans": 1}
        with build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}/metrics") as page:
            assert b'lateen_autoban_bans_total{deployment="autoban"} 1.0' in page.read()
        far.bind(f"\0{names[1]}.peer")
        far.settimeout(30)
        for packet in (NOISY, QUIET):
            far.sendto(bytes(packet), f"\0{names[0]}")
        assert far.recv(2000) == bytes(QUIET)

        assert lateen_json("call", "autoban", "unban", "source=10.0.0.1") is True
        far.sendto(bytes(NOISY), f"\0{names[0]}")
        assert far.recv(2000) == bytes(NOISY)
        assert "source" in lateen_error("call", "autoban", "unban", "source=nobody")
        with refused("FAILED_PRECONDITION", "Did you mean `unban`"):
            client.call("autoban", "unbann")
        counters = client.counters("autoban")
        assert counters.packets == 804 + 2 + 3 == counters.forwarded + counters.dropped


def test_a_resource_cannot_name_the_packages_file():
    check = "from controlplane.kubernetes.resources import settings_of as s; s({!r}, [])"
    spec = {"nf": "limiter,autoban", "settings": {"autoban": {"Friends": "friends.txt"}}}
    done = subprocess.run([sys.executable, "-c", check.format(spec)], capture_output=True)
    assert b"cannot set `friends`, which names a file on the node" in done.stderr
