"""The lab of the live benchmarks: a client, a NAT that routes, and a server that only counts."""

import os
import socket
import struct
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from ipaddress import IPv4Network

import numpy as np
from numpy.typing import NDArray

from testbed import frames
from testbed.bench.rows import UnavailableError
from testbed.lab import namespaces, programs, topologies
from testbed.lab.daemon import Daemon
from testbed.lab.namespaces import Lab
from testbed.lab.replaying import received_by
from testbed.lab.scenarios import PUBLIC
from testbed.lab.transmitter import Messages, Transmitter
from testbed.traffic import Traffic

FLOWS = 1024
_RULES = f"""
table ip nat {{
    chain out {{ type nat hook postrouting priority srcnat; oifname server snat to {PUBLIC}; }}
}}
"""
_IP, _SO_TIMESTAMPNS = 0x0800, 35


def rate_during(delivered: Callable[[], tuple[int, float]], work: Callable[[], object]) -> float:
    """In million packets a second."""
    before, started = delivered()
    work()
    after, ended = delivered()
    return (after - before) / (ended - started) / 1e6


class NatBetweenVeths:
    """`kind` is "nftables", or the target of Lateen's, which is deployed as `nat`."""

    def __init__(self, lab: Lab, kind: str, xdp_mode: str = "") -> None:
        programs.require("nft", "setpriv")
        if not namespaces.can_make_namespaces():
            raise UnavailableError(
                "the live benchmarks make network namespaces. Run them as root, "
                "or as: unshare --map-root-user --net lateen bench"
            )
        network = topologies.routed(lab, {"client": "10.0.0", "server": "198.51.100"}, quiet=True)
        self.middle, self.sender, self.server = network.middle, *network.ends.values()
        if kind == "nftables":
            self.middle.sysctl("ipv4/ip_forward", 1)
            self.middle.run(["nft", "-f", "-"], stdin=_RULES)
        else:
            self.client = Daemon(lab.cleanup, self.middle).client
            if xdp_mode == "native":
                network.allow_native_xdp()
            self.client.deploy(
                "nat",
                "nat",
                {"public": PUBLIC},
                target=kind,
                ports=network.ports,
                routed=True,
                xdp_mode=xdp_mode,
            )


class Wire(NatBetweenVeths):
    """With UDP flows to send through it. `xdp` is a mode."""

    def __init__(self, lab: Lab, *, nftables: bool, xdp: str = "") -> None:
        super().__init__(lab, "nftables" if nftables else "xdp" if xdp else "soft", xdp)
        self._lab = lab
        self.middle.add_route("198.18.0.0/15", "server", via="198.51.100.2")
        self.middle.add_neighbour("server", "198.51.100.2", self.server.mac("eth0"))
        hosts = IPv4Network("10.0.0.128/25")
        traffic = Traffic(packets=16 * FLOWS, flows=FLOWS, protocol="udp", size=60, src=hosts)
        (batch,) = traffic.batches()
        frames.frame_array(batch)[:, :6] = np.frombuffer(self.middle.mac("client"), np.uint8)
        self._messages = Messages(batch)
        self._transmitter().send(self._messages, 0, 1)
        time.sleep(0.1)
        self.latencies(FLOWS, gap=0)

    @contextmanager
    def flooded(self, senders: int = 1) -> Iterator[None]:
        """Each sender keeps to a core of its own, as a NIC's queue would."""
        stop, cores = threading.Event(), sorted(os.sched_getaffinity(0))

        def flood(transmitter: Transmitter, core: int) -> None:
            os.sched_setaffinity(0, {core})
            while not stop.is_set():
                transmitter.send(self._messages, 0, len(self._messages.headers))

        threads = [
            threading.Thread(target=flood, args=(self._transmitter(), cores[number % len(cores)]))
            for number in range(senders)
        ]
        for thread in threads:
            thread.start()
        try:
            time.sleep(0.1)
            yield
        finally:
            stop.set()
            for thread in threads:
                thread.join()
            time.sleep(0.1)

    def delivered(self) -> tuple[int, float]:
        """The packets that have reached the server, and the time."""
        return received_by(self.server), time.perf_counter()

    def latencies(self, count: int, gap: float) -> NDArray[np.float64]:
        """Microseconds from before each packet is sent to the server's timestamp on it."""
        transmitter, delays = self._transmitter(), np.empty(count)
        with self.server.entered():
            listener = socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM, socket.htons(_IP))
        with listener:
            listener.setsockopt(socket.SOL_SOCKET, _SO_TIMESTAMPNS, 1)
            listener.settimeout(5)
            for number in range(count):
                sent = time.time_ns()
                transmitter.send(self._messages, number % FLOWS, number % FLOWS + 1)
                datagram, ((_, _, stamp),), _, _ = listener.recvmsg(64, 64)
                assert datagram[12:16] == socket.inet_aton(PUBLIC), "packets are not translated"
                seconds, nanoseconds = struct.unpack("qq", stamp)
                delays[number] = (seconds * 10**9 + nanoseconds - sent) / 1000
                if gap:
                    time.sleep(gap)
        return delays

    def _transmitter(self) -> Transmitter:
        transmitter = Transmitter(self.sender)
        self._lab.cleanup.enter_context(transmitter.socket)
        return transmitter
