"""Deployments on a machine whose clock steps, whose disk is full, or whose NF hangs."""

import resource
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from tests.support.daemons import (
    NAT,
    NAT_CHANGE,
    PUBLIC,
    crash,
    eventually,
    refused,
    running_daemon,
)
from tests.support.outside import need
from tests.support.packets import udp
from tests.support.thorough import thorough

REQUEST = udp(("10.0.0.1", 5000), ("198.18.0.1", 53))
REPLY = udp(("198.18.0.1", 53), (PUBLIC, 5000))
# The machine's own clock is not ours to set.
STEPPED_CLOCK = """\
import pathlib, time
def time_ns(true=time.time_ns, step=pathlib.Path(__file__).with_name("step")):
    return true() + int(step.read_text() or 0) * 10**9
time.time_ns, time.time = time_ns, lambda: time_ns() / 1e9
"""
HANGS = """\
import os, time
from lateen import NetworkFunction, forward
class F(NetworkFunction):
    def __init__(self, config):
        while os.path.exists({flag!r}):
            time.sleep(1)
    def process(self, packet):
        return forward()
"""


def has_session(client):
    return client.inject("edge", [REPLY])[0].reason is None


def test_a_step_of_the_wall_clock_expires_nothing(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(STEPPED_CLOCK)
    (tmp_path / "step").write_text("0")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with running_daemon() as daemon:
        daemon.client.deploy("nat", "edge", NAT)
        daemon.client.inject("edge", [REQUEST])
        (tmp_path / "step").write_text(str(3 * 3600))
        daemon.client.update("edge", NAT_CHANGE)
        assert has_session(daemon.client)
        crash(daemon)
        (tmp_path / "step").write_text(str(6 * 3600))
        daemon.start()
        assert has_session(daemon.client)


def test_a_restart_needs_no_room_for_a_second_state_file():
    def mount(*options):
        return (
            subprocess.run(["mount", *options, daemon.state], capture_output=True).returncode == 0
        )

    with running_daemon() as daemon:
        crash(daemon)
        need(mount("-t", "tmpfs", "-o", "size=1g,mode=700", "tmpfs"), "the right to mount")
        try:
            daemon.start()
            daemon.client.deploy("nat", "edge", NAT)
            daemon.client.inject("edge", [REQUEST])
            size = (daemon.state / "deployments/edge/flows.state").stat().st_size
            assert mount("-o", f"remount,size={size + (2 << 20)}")
            with refused("RESOURCE_EXHAUSTED", "No space left"):
                daemon.client.update("edge", NAT_CHANGE)
            for _ in range(2):
                crash(daemon)
                daemon.start()
                assert has_session(daemon.client)
        finally:
            crash(daemon)
            subprocess.run(["umount", "--lazy", daemon.state], check=True)


def test_the_memory_limit_counts_both_versions_of_an_update():
    with running_daemon("--max-memory", "200Mi") as daemon:
        assert daemon.client.deploy("nat", "edge", NAT).deployment.memory_bytes > 100 << 20
        with refused("RESOURCE_EXHAUSTED", "both versions"):
            daemon.client.update("edge", NAT_CHANGE)
        assert daemon.client.deployment("edge").revision == 1


@pytest.mark.parametrize("is_restart", [True, *thorough(False)])
def test_an_nf_that_hangs_as_it_starts_can_be_seen_and_repaired(tmp_path, is_restart):
    (tmp_path / "f.py").write_text(HANGS.format(flag=str(flag := tmp_path / "hang")))
    with ThreadPoolExecutor(1) as background, running_daemon() as daemon:
        client = daemon.client
        if is_restart:
            client.deploy(tmp_path / "f.py", "edge")
            crash(daemon)
            flag.touch()
            daemon.start()
        else:
            flag.touch()
            background.submit(client.deploy, tmp_path / "f.py", "edge")
            eventually(client.deployments)
        stuck = client.deployment("edge")
        assert (stuck.phase, "__init__" in stuck.problem) == ("starting", True)
        assert client.update("edge", nf="nat", settings=NAT).deployment.phase == "running"
        assert client.inject("edge", [REQUEST])[0].frame[26:30] == socket.inet_aton(PUBLIC)


def test_a_runner_takes_descriptors_above_1023():
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 1 << 16), most))
    with running_daemon() as daemon, ExitStack() as idle:
        for _ in range(1100):
            connection = idle.enter_context(socket.socket(socket.AF_UNIX))
            connection.connect(daemon.address.removeprefix("unix:"))
        daemon.client.deploy("nat", "edge", NAT)
        daemon.client.inject("edge", [REQUEST])
        assert has_session(daemon.client)
        assert daemon.client.deployment("edge").restarts == 0
