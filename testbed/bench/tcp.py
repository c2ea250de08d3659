"""`bench tcp`: bulk TCP through a routed NAT between veth pairs, with their offloads left on."""

import socket
import statistics
import threading
import time
from collections.abc import Iterator

from testbed.bench.rows import Row, needing_bpf
from testbed.bench.veths import NatBetweenVeths
from testbed.lab import programs
from testbed.lab.namespaces import Lab

SERVER = "198.51.100.2"
_PEER = "nftables"


def run(quick: bool) -> Iterator[Row]:
    needing_bpf()
    programs.require("iperf3")
    rounds, seconds = (1, 1) if quick else (5, 3)
    with Lab() as lab:
        nats = {name: NatBetweenVeths(lab, name) for name in ("soft", "xdp", _PEER)}
        turns = [
            {name: _gigabits(nat, seconds) for name, nat in nats.items()} for _ in range(rounds)
        ]
        rates = {name: statistics.median(turn[name] for turn in turns) for name in nats}
        for target in ("soft", "xdp"):
            counters = nats[target].client.counters("nat")
            share = counters.on_nic / counters.packets
            note = f"{share:.1%} completed in the kernel" * (target == "xdp")
            case, details = f"one stream, {target}", {"completed_in_kernel": share}
            yield Row(
                case, rates[target], rates[_PEER], _PEER, "Gbit/s", note=note, details=details
            )
        times = {name: connection_times(nat, seconds) for name, nat in nats.items()}
        for target in ("soft", "xdp"):
            for which, pick in (("median", statistics.median), ("slowest", max)):
                ours, peer = (1000 * pick(times[name]) for name in (target, _PEER))
                case = f"short connections beside 8 streams, {target}, {which}"
                yield Row(case, ours, peer, _PEER, "ms", lower_is_better=True)


def connection_times(nat: NatBetweenVeths, seconds: int) -> list[float]:
    """Of another host's requests, while 8 CUBIC streams run."""
    nat.sender.add_address("eth0", "10.0.0.3/24")
    streams = threading.Thread(
        target=programs.iperf3, args=(nat.sender, nat.server, SERVER, seconds, "-P8", "-Ccubic")
    )
    with nat.server.entered():
        listener = socket.create_server((SERVER, 80))
    streams.start()
    times = []
    with listener:
        while streams.is_alive():
            with nat.sender.entered():
                near = socket.socket()
            with near:
                near.settimeout(30)
                near.bind(("10.0.0.3", 0))
                started = time.monotonic()
                near.connect((SERVER, 80))
                near.sendall(b"?")
                with listener.accept()[0] as far:
                    far.sendall(far.recv(1))
                near.recv(1)
            times.append(time.monotonic() - started)
            time.sleep(0.01)
    return times


def _gigabits(nat: NatBetweenVeths, seconds: int) -> float:
    return float(programs.iperf3(nat.sender, nat.server, SERVER, seconds)["bits_per_second"]) / 1e9
