"""`bench logs`: opening flows with an IPFIX log, beside opening them without."""

import logging
import socket
import struct
import threading
import time
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from testbed.bench.framing import trace_of
from testbed.bench.rows import Row
from testbed.bench.wire import Rig
from testbed.bench.wire_peers import running
from testbed.bench.workloads import NatWorkload
from testbed.lab.namespaces import Host, Lab

log = logging.getLogger("lateen")

NEW_FLOWS_A_SECOND, _COLLECTOR = 500_000, ("127.0.0.1", 4739)
#: A record of a session, and what comes before the first in a message without a template.
_RECORD, _HEADERS = 28, 20
_SO_RCVBUFFORCE = 33


def run(quick: bool) -> Iterator[Row]:
    count, turns = (1 << 13, 2) if quick else (1 << 20, 8)
    workload = NatWorkload(2 * count)
    trace = trace_of(workload.flows())
    logs = {"plain": "", "logged": "ipfix://{}:{}".format(*_COLLECTOR)}
    with Lab() as lab:
        rig, seconds = Rig(lab, workload), dict.fromkeys(logs, 0.0)
        hosts = {name: lab.host(name) for name in logs}
        collector = _Collector(lab, hosts["logged"])
        log.info("Opening %s flows, with a log and without.", f"{count:,}")
        for name, destination in logs.items():
            rig.connect(name, rig.devices.lateen(name, hosts[name], log=destination))
        for part in np.split(trace[:count], turns):
            for name in logs:
                with running(rig.pids[name]):
                    seconds[name] += len(part) / rig.links[name].play(part, np.empty_like(part))
        with running(rig.pids["logged"]):
            # The probe that found the ports ready has a session too.
            collector.wait_for(count + 1)
            (link := rig.links["logged"]).load(trace[count:])
            # The generator falls short of what it is asked for, since the log shares its core.
            asked = 1.25 * NEW_FLOWS_A_SECOND
            outcome = link.pace(asked, count / asked, "frames").result()
            behind = collector.wait_for(count + 1 + outcome.received)
    rates = {name: count / seconds[name] for name in logs}
    yield Row("opening flows", rates["logged"], rates["plain"], "without a log", "M flows/s")
    case, note = "a steady rate, all logged", f"the last record came {behind:.2f} s later"
    yield Row(case, outcome.rate, NEW_FLOWS_A_SECOND / 1e6, "the aim", "M flows/s", note=note)


class _Collector:
    def __init__(self, lab: Lab, host: Host) -> None:
        with host.entered():
            self._socket = lab.cleanup.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 26)
        with suppress(PermissionError):
            self._socket.setsockopt(socket.SOL_SOCKET, _SO_RCVBUFFORCE, 1 << 26)
        self._socket.bind(_COLLECTOR)
        self._count = 0
        threading.Thread(target=self._receive, daemon=True).start()

    def wait_for(self, count: int) -> float:
        """Return how long it took for so many records to have come."""
        started = time.monotonic()
        while self._count < count:
            if time.monotonic() > started + 10:
                raise AssertionError(f"{self._count:,} of {count:,} records reached the collector")
            time.sleep(0.001)
        return time.monotonic() - started

    def _receive(self) -> None:
        with suppress(OSError):
            while message := self._socket.recv(2048):
                number, length = struct.unpack_from("!HH", message, 16)
                self._count += (len(message) - _HEADERS - length * (number == 2)) // _RECORD
