"""The ports' routes and neighbours, as the one table in which the NIC finds a packet's way."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from typing import Any

from dataplane.admission.state import ASK_THE_HOST, THIS_HOST, Hop
from dataplane.ports.forwarding import layout

_UNKNOWN = Hop(ASK_THE_HOST, 0, 0)


def hop_table(routes: Iterable[Any], neighbours: Sequence[dict[int, int]]) -> dict[int, Hop]:
    """Each hop holds from its address to the next one's. `neighbours` are each port's MACs."""
    spans = {route.high << 64 | route.low: route for route in routes}
    starts = sorted(spans)
    on_links = {host + after for known in neighbours for host in known for after in (0, 1)}
    table, last = {}, None
    for start in sorted({*starts, *on_links} - {1 << 128}):
        route = spans[starts[bisect_right(starts, start) - 1]]
        hop = Hop(THIS_HOST, 0, 0) if route.port == layout.THIS_HOST else _UNKNOWN
        if route.port >= 0:
            mac = neighbours[route.port].get(route.gateway_high << 64 | route.gateway_low or start)
            hop = _UNKNOWN if mac is None else Hop(route.port, route.mtu, mac)
        if hop != last:
            table[start] = last = hop
    return table
