"""Charts and tables as HTML elements. ElementTree escapes every text and attribute."""

import math
from collections.abc import Mapping, Sequence
from xml.etree.ElementTree import Element, SubElement

_WIDTH, _HEIGHT, _LEFT, _RIGHT, _TOP, _BOTTOM = 880, 220, 64, 28, 10, 26
_TICKS = 4


def add(parent: Element, tag: str, text: object = None, /, **attributes: object) -> Element:
    named = {name.strip("_").replace("_", "-"): str(value) for name, value in attributes.items()}
    element = SubElement(parent, tag, named)
    element.text = None if text is None else str(text)
    return element


def table(parent: Element, rows: Sequence[Mapping[str, object]], bar: str | None = None) -> None:
    """`bar` names a column whose numbers are drawn too."""
    if not rows:
        add(parent, "p", "None.")
        return
    element, columns = add(parent, "table"), list(dict.fromkeys(c for row in rows for c in row))
    heading = add(add(element, "thead"), "tr")
    for column in columns:
        add(heading, "th", column, class_=_alignment(rows[0].get(column)))
    body = add(element, "tbody")
    most = max(value for row in rows if isinstance(value := row.get(bar or "", 0), int | float))
    for row in rows:
        line = add(body, "tr")
        for value in (row.get(column, "") for column in columns):
            shown = f"{value:,}" if isinstance(value, int) else value
            add(line, "td", shown, class_=_alignment(value))
        if bar:
            add(add(line, "td"), "meter", value=row[bar], max=most or 1, aria_label=bar)


def chart(parent: Element, title: str, series: Mapping[str, Sequence[float]], step: float) -> None:
    """Each series has a value for every `step` seconds."""
    figure = add(parent, "figure")
    caption = add(figure, "figcaption", title)
    svg = add(figure, "svg", viewBox=f"0 0 {_WIDTH} {_HEIGHT}", role="img", aria_label=title)
    count = max(map(len, series.values()))
    top = _round_up(max(max(values) for values in series.values()) / _TICKS) * _TICKS
    across, up = (_WIDTH - _LEFT - _RIGHT) / count, (_HEIGHT - _TOP - _BOTTOM) / top
    floor = _HEIGHT - _BOTTOM
    for tick in range(_TICKS + 1):
        x, y = _LEFT + across * count * tick / _TICKS, floor - up * top * tick / _TICKS
        add(svg, "line", x1=_LEFT, x2=_WIDTH - _RIGHT, y1=y, y2=y, class_="grid")
        add(svg, "text", short(top * tick / _TICKS), x=_LEFT - 8, y=y + 4, text_anchor="end")
        add(
            svg,
            "text",
            duration(step * count * tick / _TICKS),
            x=x,
            y=_HEIGHT - 6,
            text_anchor="middle",
        )
    for number, (name, values) in enumerate(series.items()):
        add(caption, "span", name, class_=f"key series{number % 6}")
        levels = (f"V{floor - up * value:.1f}h{across:.2f}" for value in values)
        outline = f"M{_LEFT} {floor - up * values[0]:.1f}{''.join(levels)}"
        add(svg, "path", d=outline, class_=f"series{number % 6}")
    for place in range(count):
        left = f"{_LEFT + across * place:.2f}"
        column = add(svg, "rect", x=left, y=_TOP, width=f"{across:.2f}", height=floor - _TOP)
        readings = (f"{name}: {short(values[place])}" for name, values in series.items())
        add(column, "title", "\n".join((f"at {duration(step * place)}", *readings)))


def short(number: float) -> str:
    for size, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if number >= size * 0.9995:
            return f"{number / size:.3g}{suffix}"
    return f"{number:.3g}"


def duration(seconds: float) -> str:
    units = ((86400, "d"), (3600, "h"), (60, "min"), (1, "s"), (1e-3, "ms"), (1e-6, "µs"))
    size, unit = next(((size, unit) for size, unit in units if seconds >= size), (1, "s"))
    return f"{float(f'{seconds / size:.3g}'):g} {unit}"


def _alignment(value: object) -> str:
    return "number" if isinstance(value, int | float) else "text"


def _round_up(number: float) -> float:
    """To 1, 2 or 5 times a power of ten."""
    power = 10.0 ** math.floor(math.log10(number or 1))
    return next(power * factor for factor in (1, 2, 5, 10) if power * factor >= number)
