"""`bench netmon`: what the network monitor finds, and what it costs."""

from collections.abc import Iterator

from testbed.bench.netmon import costs, detection, endpoints, scale
from testbed.bench.rows import Row, needing_bpf
from testbed.lab import programs


def run(quick: bool) -> Iterator[Row]:
    needing_bpf()
    programs.require("nft", "vde_plug", "wirefilter", "iperf3", "dnsmasq")
    # A quick run starts no API server.
    for part in (costs, scale, detection) if quick else (costs, scale, endpoints, detection):
        yield from part.run(quick)
