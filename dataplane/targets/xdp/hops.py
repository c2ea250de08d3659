"""The ports' routes and neighbours, as the one table in which the NIC finds a packet's way."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from typing import Any

from dataplane.admission.state import (
    ASK_THE_HOST,
    INDEXES,
    MAX_HOPS,
    THIS_HOST,
    AdmissionState,
    Hop,
    Interface,
)
from dataplane.ports.kernel import layout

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


def publish(
    state: AdmissionState, interfaces: Sequence[Interface], hops: dict[int, Hop] | None
) -> bool:
    """Without hops, the ports are a bump in the wire. Return whether there was room for them."""
    fits = len(hops or ()) <= MAX_HOPS
    # With no routes, all that arrives is taken to be for this host, and so goes there.
    rows = (hops or {}) if fits else {0: Hop(THIS_HOST, 0, 0)}
    ports = [*interfaces, *[Interface(0, 0, 0)] * (layout.MAX_PORTS - len(interfaces))]
    changes: list[tuple[Any, int, Any]] = [
        (register, number, value)
        for register, values in (
            (state.is_routed, [hops is not None]),
            (state.interfaces, ports),
            (state.hop_count, [len(rows)]),
            (state.hop_starts, rows),
            (state.hops, rows.values()),
        )
        for number, value in enumerate(values)
        if register[number] != value
    ]
    changes += [
        (state.ports, port.index % INDEXES, number)
        for number, port in enumerate(interfaces)
        if state.ports[port.index % INDEXES] != number
    ]
    if changes or state.epoch[0] & 1:
        state.epoch[0] |= 1
        for register, number, value in changes:
            register[number] = value
        state.epoch[0] += 1
    return fits
