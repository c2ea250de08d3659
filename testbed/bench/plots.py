"""A benchmark's rows as a picture: ours against the peer's, in the unit that most rows have."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from html import escape

from testbed.bench import curves
from testbed.bench.rows import Row

_COLOURS = {"measured": "#009e73", "predicted": "#0072b2", "emulated": "#d55e00"}
_PEER, _MOST_BARS = "#999", 50
_SIDE, _MARGIN, _LABELS, _BAR = 320, 50, 280, 8


def svg_of(rows: Sequence[Row]) -> str:
    ((unit, _),) = Counter(row.unit for row in rows).most_common(1)
    rows = [row for row in rows if row.unit == unit]
    top = max(n for row in rows for n in (row.ours, row.peer, 1e-9) if math.isfinite(n))
    if all(row.details and "curve" in row.details for row in rows):
        width, height, shapes = curves.drawn(rows)
    elif len(rows) > _MOST_BARS:
        width, height, shapes = _SIDE + 2 * _MARGIN, _SIDE + 2 * _MARGIN, _points(rows, top)
    else:
        width, height, shapes = 2 * _LABELS + _SIDE, 3 * _BAR * len(rows) + 40, _bars(rows, top)
    kinds = sorted({row.kind for row in rows})
    key = (_text(10 + 130 * n, 16, f"■ {k}, {unit}", _COLOURS[k]) for n, k in enumerate(kinds))
    head = f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
    head += 'font-family="sans-serif" font-size="11"><rect width="100%" height="100%" fill="#fff"/>'
    return "\n".join([head, *key, *shapes, "</svg>\n"])


def _points(rows: Sequence[Row], top: float) -> Iterator[str]:
    def place(peer: float, ours: float) -> tuple[int, int]:
        return round(_MARGIN + _SIDE * peer / top), round(_MARGIN + _SIDE * (1 - ours / top))

    (left, bottom), (right, high) = place(0, 0), place(top, top)
    yield f'<path d="M{left} {high}V{bottom}H{right}M{left} {bottom}L{right} {high}" '
    yield f'fill="none" stroke="{_PEER}"/>'
    for value in range(0, int(top) + 1, 10 ** max(int(math.log10(top)), 0)):
        x, y = place(value, value)
        yield _text(x - 5, bottom + 14, str(value)) + _text(left - 22, y + 4, str(value))
    yield _text(left + _SIDE // 3, bottom + 32, rows[0].peer_name)
    for row in rows:
        x, y = place(row.peer, min(row.ours, top))
        yield f'<circle cx="{x}" cy="{y}" r="3" fill="{_COLOURS[row.kind]}" opacity=".5"/>'


def _bars(rows: Sequence[Row], top: float) -> Iterator[str]:
    for number, row in enumerate(rows):
        y = 30 + 3 * _BAR * number
        yield _text(10, y + 12, row.case)
        pair = (row.ours, _COLOURS[row.kind], ""), (row.peer, _PEER, row.peer_name)
        for offset, (value, colour, name) in enumerate(pair):
            length, high = round(_SIDE * min(value / top, 1)), y + offset * (_BAR + 2)
            yield f'<path d="M{_LABELS} {high}h{length}v{_BAR}h-{length}z" fill="{colour}"/>'
            figure = f"{value:.3g}" if math.isfinite(value) else "out of reach"
            yield _text(_LABELS + length + 4, high + _BAR, f"{figure} {name}")


def _text(x: int, y: int, text: str, colour: str = "#222") -> str:
    return f'<text x="{x}" y="{y}" fill="{colour}">{escape(text.strip())}</text>'
