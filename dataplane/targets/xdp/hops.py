"""Telling the program of its ports and routes."""

from collections.abc import Sequence
from typing import Any

from dataplane.admission.state import (
    INDEXES,
    MAX_HOPS,
    THIS_HOST,
    AdmissionState,
    Hop,
    Interface,
)
from dataplane.language.port_map import MAX_PORTS
from dataplane.native.fence import fence


def publish(
    state: AdmissionState, interfaces: Sequence[Interface], hops: dict[int, Hop] | None
) -> bool:
    """Without hops, the ports are a bump in the wire. Return whether there was room for them."""
    fits = len(hops or ()) <= MAX_HOPS
    # With no routes, all that arrives is taken to be for this host, and so goes there.
    rows = (hops or {}) if fits else {0: Hop(THIS_HOST, 0, 0)}
    ports = [*interfaces, *[Interface(0, 0, 0)] * (MAX_PORTS - len(interfaces))]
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
    changes += [
        (state.places, port.number, place)
        for place, port in enumerate(interfaces)
        if state.places[port.number] != place
    ]
    if changes or state.epoch[0] & 1:
        state.epoch[0] |= 1
        fence()
        for register, number, value in changes:
            register[number] = value
        fence()
        state.epoch[0] += 1
    return fits
