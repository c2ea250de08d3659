"""Rows as curves over a logarithmic axis, beside the peer's level.

A row's details have its `panel`, its `curve`, and its place under the axis's title.
"""

import math
from collections.abc import Iterator, Sequence
from html import escape

from testbed.bench.rows import Row

_COLOURS, _PEER = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#56b4e9", "#e69f00"), "#999"
_SIDE, _MARGIN, _IN_A_ROW = 220, 50, 3


def drawn(rows: Sequence[Row]) -> tuple[int, int, Iterator[str]]:
    """The width, the height and the shapes."""
    panels: dict[str, dict[str, list[tuple[float, Row]]]] = {}
    for row in rows:
        (_, panel), (_, curve), (axis, place) = (row.details or {}).items()
        panels.setdefault(panel, {}).setdefault(curve, []).append((place, row))

    def shapes() -> Iterator[str]:
        for number, (title, curves) in enumerate(panels.items()):
            down, across = (n * (_SIDE + 2 * _MARGIN) for n in divmod(number, _IN_A_ROW))
            yield f'<g transform="translate({across + _MARGIN} {down + _MARGIN})">'
            yield from _panel(title, axis, curves)
            yield "</g>"

    across, down = min(len(panels), _IN_A_ROW), math.ceil(len(panels) / _IN_A_ROW)
    return across * (_SIDE + 2 * _MARGIN), down * (_SIDE + 2 * _MARGIN), shapes()


def _panel(title: str, axis: str, curves: dict[str, list[tuple[float, Row]]]) -> Iterator[str]:
    points = [point for curve in curves.values() for point in curve]
    values = [n for _, row in points for n in (row.ours, row.peer) if math.isfinite(n)]
    (left, right), (low, high) = ((min(n), max(n)) for n in ([p for p, _ in points], values))
    # A cost is drawn from zero, so that heights compare.
    low *= not points[0][1].lower_is_better

    def at(place: float, value: float) -> tuple[int, int]:
        across = math.log(place / left) / (math.log(right / left) or 1)
        up = (max(value, low) - low) / (high - low or 1)
        return round(_SIDE * across), round(_SIDE * (1 - min(up, 1)))

    def line(places: list[tuple[int, int]], colour: str, more: str = "") -> str:
        through = " ".join(f"{x},{y}" for x, y in places)
        return f'<polyline points="{through}" fill="none" stroke="{colour}" {more}/>'

    def text(x: int, y: int, words: str, colour: str = "#222", anchor: str = "middle") -> str:
        return (
            f'<text x="{x}" y="{y}" fill="{colour}" text-anchor="{anchor}">{escape(words)}</text>'
        )

    yield line([(0, 0), (0, _SIDE), (_SIDE, _SIDE)], _PEER)
    yield text(_SIDE // 2, -10, title) + text(_SIDE // 2, _SIDE + 30, axis)
    for place in (left, math.sqrt(left * right), right):
        yield text(at(place, low)[0], _SIDE + 14, f"{place:,.{1 if place < 100 else 0}f}")
    for value in (low, (low + high) / 2, high):
        yield text(-4, at(left, value)[1] + 4, f"{value:.3g}", anchor="end")
    peer = points[0][1].peer_name
    yield line(sorted(at(place, row.peer) for place, row in points), _PEER, 'stroke-dasharray="4"')
    step = _SIDE // len(curves)
    yield text(0, _SIDE + 45, peer, _PEER)
    for number, (name, curve) in enumerate(curves.items()):
        places, colour = (
            sorted(at(p, row.ours) for p, row in curve),
            _COLOURS[number % len(_COLOURS)],
        )
        yield line(places, colour) + text(step * (number + 1), _SIDE + 45, name, colour)
        yield from (f'<circle cx="{x}" cy="{y}" r="3" fill="{colour}"/>' for x, y in places)
