"""The collector's page: the findings, their timeline, and a matrix of latency and loss."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from html import escape
from pathlib import Path

from controlplane.netmon.collector.view import View
from controlplane.netmon.reading import workload_rows

MOST_NODES, MOST_ROWS = 24, 50
#: Seconds that the timeline covers: at least, and at most.
_SHORTEST, _LONGEST = 60, 24 * 3600


def render(view: View) -> str:
    agents = ", ".join(f"{count:,} {state}" for state, count in view["agents"].items() if count)
    findings = view["findings"][:MOST_ROWS]
    parts = (
        '<!doctype html><html lang="en"><meta charset="utf-8"><title>Lateen: the network</title>',
        '<meta http-equiv="refresh" content="5">',
        '<meta name="viewport" content="width=device-width">',
        f"<style>{Path(__file__).with_name('page.css').read_text()}</style><h1>The network</h1>",
        f"<p>At {_clock(view['time'])} UTC. Agents: {agents or 'none'}.</p><h2>Findings</h2>",
        _findings([each for each in findings if not each["end"]]),
        "<h2>Timeline</h2>",
        _timeline(findings, view["time"]),
        "<h2>Latency and loss</h2>",
        "<p>The shortest round trip between two nodes, lately. On the diagonal, the worst pod's.",
        _matrix(view["paths"]),
        "<h2>Workloads</h2>",
        _workloads(workload_rows(view)[:MOST_ROWS]),
    )
    return "\n".join(parts)


def _findings(active: list[View]) -> str:
    rows = (
        map(_cell, (f["component"], f["kind"], _clock(f["start"]), f["evidence"])) for f in active
    )
    table = _table("findings", ("component", "kind", "since", "evidence"), rows)
    return table if active else '<p id="findings">Nothing is at fault.</p>'


def _timeline(findings: list[View], now: float) -> str:
    shown = [each for each in findings if now - (each["end"] or now) < _LONGEST]
    span = min(max([_SHORTEST, *(1.1 * (now - each["start"]) for each in shown)]), _LONGEST)

    def row(finding: View) -> Iterator[str]:
        left, right = (
            max(100 - 100 * (now - t) / span, 0) for t in (finding["start"], finding["end"] or now)
        )
        yield from map(_cell, (finding["component"], finding["kind"]))
        place = f"margin-left:{left:.1f}%;width:{right - left:.1f}%"
        title = escape(f"{_clock(finding['start'])}: {finding['evidence']}")
        yield f'<td><div class="bar {finding["kind"]}" style="{place}" title="{title}"></div></td>'

    heading = "component", "kind", f"from {_clock(now - span)} to now"
    return _table("timeline", heading, map(row, shown)) if shown else "<p>Nothing in the last day."


def _matrix(paths: list[View]) -> str:
    nodes = sorted(list(dict.fromkeys(n for path in paths for n in path["nodes"]))[:MOST_NODES])
    worst_last = sorted(paths, key=lambda p: (len(p["faults"]), p["round_trip_ms"] or 0))
    cells = {frozenset(path["nodes"]): path for path in worst_last}

    def cell(path: View | None) -> str:
        if path is None:
            return "<td></td>"
        time = "no answer" if path["round_trip_ms"] is None else f"{path['round_trip_ms']:.2f} ms"
        style, title = " ".join(path["faults"]) or "well", escape(path["component"])
        return f'<td class="{style}" title="{title}">{time}<br>{path["loss"]:.1%}</td>'

    rows = (
        [f"<th>{escape(node)}</th>", *(cell(cells.get(frozenset((node, n)))) for n in nodes)]
        for node in nodes
    )
    return _table("matrix", ("", *nodes), rows)


def _workloads(rows: list[View]) -> str:
    cells = (map(_cell, row.values()) for row in rows)
    return _table("workloads", rows[0], cells) if rows else "<p>No traffic has been seen."


def _table(name: str, heading: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    head = "".join(f"<th>{escape(title)}</th>" for title in heading)
    body = "".join(f"<tr>{''.join(row)}</tr>\n" for row in rows)
    return f'<table id="{name}"><thead><tr>{head}</tr></thead><tbody>\n{body}</tbody></table>'


def _cell(value: object) -> str:
    if isinstance(value, int):
        return f'<td class="number">{value:,}</td>'
    return f"<td>{escape(str(value))}</td>"


def _clock(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%H:%M:%S}"
