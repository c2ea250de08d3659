"""Daemons for tests. Every deployment here is one of a few, so that little is compiled."""

import socket
import time
from contextlib import ExitStack, contextmanager

import pytest

from controlplane.client import ControlError
from testbed.lab.daemon import Daemon
from testbed.lab.namespaces import Lab, can_make_namespaces
from tests.support.outside import ROOT, need

PUBLIC = "203.0.113.1"
NAT = {"public": PUBLIC}
NAT_CHANGE = {"udp_timeout": 100}
GATEWAY = ROOT / "examples/gateway.py"


@contextmanager
def running_daemon(*options):
    with ExitStack() as cleanup:
        daemon = Daemon(cleanup, options=options)
        yield daemon
        assert "Traceback" not in daemon.log, daemon.log


@contextmanager
def new_lab():
    need(can_make_namespaces(), "the right to make network namespaces")
    with Lab() as lab:
        yield lab


def crash(daemon):
    daemon.process.kill()
    daemon.process.wait()


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never came about"
        time.sleep(0.02)
    return result


@contextmanager
def refused(code, match=None):
    with pytest.raises(ControlError, match=match) as caught:
        yield caught
    assert caught.value.code.name == code, caught.value


def history(client, kind):
    return [event.message for event in client.events(past=True, wait=False) if event.kind == kind]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]
