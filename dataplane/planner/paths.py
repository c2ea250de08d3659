"""Choosing the paths that a NIC has code for."""

import logging
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import accumulate

from dataplane.compiler.footprint import Specialised
from dataplane.compiler.specialisation.residual import specialise
from dataplane.compiler.specialisation.straightening import (
    NoStraightCodeError,
    Straight,
    straighten,
)
from dataplane.compiler.specialisation.values import Values
from dataplane.planner import layout as layouts
from dataplane.planner.device import Device
from dataplane.planner.layout import Layout
from dataplane.planner.plan import MOST_PATHS
from dataplane.planner.workload import Workload

log = logging.getLogger("lateen")

#: A rare path can widen every entry, or write a field that would otherwise be steady. So the paths
#: of most packets are tried without the rest.
_MOST_PACKETS = 0.99


def candidates(workload: Workload, device: Device) -> list[Specialised | None]:
    """Always four: few paths and all, without precomputing and with. None where there is none."""
    shares, paths = _busiest(workload)
    few = 1 + sum(total < _MOST_PACKETS * sum(shares) for total in accumulate(shares))
    return [
        next(_fitting(workload, device, chosen, precomputes), None)
        for chosen in (paths[:few] if few < len(paths) else [], paths)
        for precomputes in (False, True)
    ]


def with_paths(layout: Layout, most: int, workload: Workload, device: Device) -> Layout:
    """A stored plan has room for paths, and the traffic says which."""
    room, paths = layout.code, _busiest(workload)[1][:most]
    assert room is not None
    items = workload.footprint.under(room).items
    for code in _fitting(workload, device, paths, room.precomputes):
        short = [n for n, stride in code.strides.items() if stride > items[n].stride]
        if not short:
            strides = {number: items[number].stride for number in (*code.strides, *room.strides)}
            return layout._replace(code=replace(code, strides=strides))
        if len(code.paths) == 1:
            log.warning(
                "The NIC has no code: the busiest path needs `entry_bytes: %s` for `%s`.",
                code.strides[short[0]],
                items[short[0]].name,
            )
    return layout


def _busiest(workload: Workload) -> tuple[list[float], list[Straight]]:
    made, shares, paths = Values(), list[float](), list[Straight]()
    for share, trace in sorted(workload.profile.paths, key=lambda path: -path[0]):
        if len(paths) < MOST_PATHS and not workload.needs_the_host(trace):
            with suppress(NoStraightCodeError):
                paths.append(straighten(workload.footprint, trace, made))
                shares.append(share)
    return shares, paths


def _fitting(
    workload: Workload, device: Device, paths: list[Straight], precomputes: bool
) -> Iterator[Specialised]:
    """With fewer and fewer of the paths."""
    assert device.flow_processors is not None
    for count in range(len(paths), 0, -1):
        code = specialise(workload.footprint, paths[:count], precomputes=precomputes)
        size = layouts.code_size(workload.footprint.under(code), device, code.code)
        if size <= device.flow_processors.code_store:
            yield code
