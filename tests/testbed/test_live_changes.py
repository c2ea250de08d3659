"""Connections outlast updates, crashes and the loss of a backend."""

import os
import random
import re
import signal
import socket
import threading
import time
from contextlib import suppress
from pathlib import Path

import pytest

from testbed.lab import scenarios
from testbed.lab.daemon import Daemon
from testbed.lab.replaying import counters_at_rest
from tests.support.daemons import NAT, NAT_CHANGE, crash, eventually, history, new_lab, refused
from tests.support.live import connected, numbered_datagrams, socket_in, transferring
from tests.support.outside import need_bpf
from tests.support.packets import tcp
from tests.support.thorough import thorough


@pytest.fixture
def lab():
    with new_lab() as lab:
        yield lab


@pytest.fixture
def nat(lab):
    scenario = scenarios.nat(lab)
    daemon = Daemon(lab.cleanup, scenario.network.middle)
    daemon.client.deploy("nat", "edge", NAT, ports=scenario.network.ports)
    ends = (lab, *scenario.network.ends.values(), scenario.service)
    # Another host takes the first connection's port, so only its entry can say where it went.
    client = scenario.network.ends["client1"]
    client.sysctl("ipv4/ip_local_port_range", "40000 40001")
    taken = [tcp(("10.0.0.9", port), (scenario.service, 1)) for port in (40000, 40001)]
    daemon.client.inject("edge", taken)
    return daemon, ends


def test_updates_lose_no_packet(nat):
    daemon, ends = nat
    with transferring(*connected(*ends)), numbered_datagrams(*ends):
        for settings in (NAT | NAT_CHANGE, NAT, NAT | NAT_CHANGE):
            assert daemon.client.update("edge", settings=settings).changed
        with refused("FAILED_PRECONDITION"):
            daemon.client.update("edge", nf="passthrough", settings={})
    edge = daemon.client.deployment("edge")
    counters = counters_at_rest(daemon.client, "edge")
    assert (counters.dropped, counters.packets) == (0, counters.forwarded)
    assert sum(port.sent for port in edge.ports) > 3000


@pytest.mark.parametrize("target", ["soft", *thorough("xdp")])
def test_workers_share_the_flows_and_come_and_go_without_loss(nat, target):
    need_bpf()
    daemon, ends = nat
    lab, client, server, address = ends
    with transferring(*connected(*ends)), numbered_datagrams(*ends):
        for workers in (3, 1, 2):
            change = daemon.client.update("edge", workers=workers, target=target)
            assert (change.deployment.workers, change.warnings) == (workers, [])
    near = socket_in(lab, client, socket.AF_INET, socket.SOCK_DGRAM)
    before = _switches(change.deployment.pid)
    for port in range(200):
        # Each of the last ones is in three fragments, both ways.
        content = bytes([port]) * (4000 if port > 150 else 4)
        with socket_in(lab, server, socket.AF_INET, socket.SOCK_DGRAM) as far:
            far.bind(("", 2000 + port))
            near.sendto(content, (address, 2000 + port))
            far.sendto(*far.recvfrom(9000))
            assert near.recv(9000) == content
    after = _switches(change.deployment.pid)
    assert len(after) == 2 and all(after[name] > before[name] + 20 for name in after)
    counters = counters_at_rest(daemon.client, "edge")
    assert (counters.dropped, counters.packets) == (0, counters.forwarded)


def _switches(pid):
    """How often each worker has gone to sleep."""
    statuses = (path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/status"))
    found = (
        re.search(r"(packets-\d+).*\nvoluntary_ctxt_switches:\s*(\d+)", s, re.S) for s in statuses
    )
    return {each[1]: int(each[2]) for each in found if each}


@pytest.mark.thorough
def test_a_transfer_completes_across_kills_at_random_moments(nat):
    (daemon, ends), randomness = nat, random.Random(2)
    near, far = connected(*ends)
    assert far.getpeername()[1] != near.getsockname()[1]
    with transferring(near, far):
        for turn in range(4):
            pid = daemon.client.deployment("edge").pid
            eventually(lambda: daemon.client.counters("edge").forwarded > 100)
            time.sleep(randomness.uniform(0, 0.1))
            if turn % 2:
                os.kill(pid, signal.SIGKILL)
                eventually(lambda pid=pid: daemon.client.deployment("edge").pid not in (0, pid))
            else:
                crash(daemon)
                daemon.start()
    assert "damaged" not in daemon.log


class Backend:
    """It echoes, after saying its name, and answers health checks on another port."""

    def __init__(self, lab, host):
        self.status, self.name = b"200", host.name.encode()
        self.checks, service = (socket_in(lab, host) for _ in range(2))
        for listener, port, serve in ((self.checks, 81, self._answer), (service, 80, self._echo)):
            listener.bind(("", port))
            listener.listen()
            threading.Thread(target=self._accept, args=(listener, serve), daemon=True).start()

    def _accept(self, listener, serve):
        with suppress(OSError):
            while True:
                threading.Thread(target=serve, args=(listener.accept()[0],), daemon=True).start()

    def _answer(self, connection):
        with connection, suppress(OSError):
            # A check that is cancelled connects, and sends nothing.
            if request := connection.recv(1024):
                assert request.startswith(b"GET /ready HTTP")
                connection.sendall(b"HTTP/1.1 " + self.status + b" Reason\r\n\r\n")

    def _echo(self, connection):
        with connection, suppress(OSError):
            while connection.recv(1):
                connection.sendall(self.name)


@pytest.mark.parametrize("nf", ["natlb", *thorough("lb")])
def test_backends_are_checked_and_drained(lab, nf):
    scenario = scenarios.natlb(lab)
    hosts, control = scenario.network.ends, Daemon(lab.cleanup, scenario.network.middle).client
    first, second = (Backend(lab, hosts[name]) for name in ("server1", "server2"))
    check = {"port": 81, "path": "/ready", "interval": "50ms", "timeout": 5}
    service = {"vip": scenario.service, "port": 80, "health_check": check}
    both = {"services": [service | {"backends": ["10.1.1.2", "10.1.2.2"]}]}
    both |= {"source": "10.1.255.1"} if nf == "natlb" else {}
    control.deploy(nf, "lb", both, ports=scenario.network.ports, routed=True)

    def server_of(connection):
        connection.sendall(b"?")
        return connection.recv(7)

    def connect(count=24):
        connections = [socket_in(lab, hosts["client1"]) for _ in range(count)]
        for connection in connections:
            connection.connect((scenario.service, 80))
        return {connection: server_of(connection) for connection in connections}

    def wait_for(*statuses):
        eventually(lambda: tuple(b.status for b in control.deployment("lb").backends) == statuses)

    old = connect()
    assert set(old.values()) == {first.name, second.name}
    first.status = b"503"
    wait_for("draining", "active")
    assert set(connect().values()) == {second.name}
    first.status = b"200"
    wait_for("active", "active")
    assert first.name in connect().values()

    changes = {"services": [service | {"backends": ["10.1.2.2"]}]}
    control.update("lb", changes | ({"source": "10.1.255.2"} if nf == "natlb" else {}))
    assert set(connect().values()) == {second.name}
    assert {connection: server_of(connection) for connection in old} == old
    # The second backend has another number now. When it is down, the first one's connections last.
    second.checks.shutdown(socket.SHUT_RDWR)
    wait_for("down")
    assert {server_of(c) for c, name in old.items() if name == first.name} == {first.name}
    next(c for c, name in old.items() if name == second.name).sendall(b"?")
    eventually(lambda: "no backend" in control.counters("lb").drops)
    assert history(control, "backend")[-1].endswith("is down: connection refused")
