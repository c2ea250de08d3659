"""The page that `--report` writes. It has no script, and loads nothing."""

from pathlib import Path
from xml.etree.ElementTree import Element, tostring

from controlplane.runtime.playback import Summary
from dataplane import SECOND, Report
from testbed.watching import charts
from testbed.watching.charts import add
from testbed.watching.timeline import Bin, Timeline

_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"


def render(title: str, source: str, summary: Summary, timeline: Timeline, report: Report) -> bytes:
    html = Element("html", lang="en")
    head, body = add(html, "head"), add(html, "body")
    add(head, "meta", charset="utf-8")
    add(head, "meta", http_equiv="Content-Security-Policy", content=_POLICY)
    add(head, "meta", name="viewport", content="width=device-width, initial-scale=1")
    add(head, "link", rel="icon", href="data:,")
    add(head, "title", f"Lateen replay: {title}")
    add(head, "style", Path(__file__).with_name("page.css").read_text())
    add(body, "h1", title)
    add(body, "p", f"{source}, replayed in {summary.seconds:.3g} s (measured)")
    totals = add(body, "dl")
    for name in ("packets", "forwarded", "dropped"):
        total = add(totals, "div")
        add(total, "dt", name)
        add(total, "dd", f"{getattr(summary, name):,}", id=name)
    for warning in summary.warnings:
        add(body, "p", warning, class_="warning")
    _rates(_section(body, "rates over time"), timeline)
    drops = [{"reason": reason, "packets": count} for reason, count in summary.drops.items()]
    charts.table(_section(body, "drops by reason"), drops, bar="packets")
    if summary.ports:
        left = [{"port": str(port), "packets": count} for port, count in summary.ports.items()]
        charts.table(_section(body, "left by each port"), left, bar="packets")
    if summary.copies:
        fates = {"sent": summary.copies - sum(summary.dropped_copies.values())}
        copies = [{"fate": k, "copies": n} for k, n in (fates | summary.dropped_copies).items()]
        charts.table(_section(body, "copies"), copies, bar="copies")
    _occupancy(_section(body, "table occupancy"), timeline)
    for heading, rows in (timeline.top_flows() | report).items():
        charts.table(_section(body, heading), rows)
    page = "<!DOCTYPE html>\n" + tostring(html, encoding="unicode", method="html")
    return page.encode(errors="replace")


def _section(body: Element, heading: str) -> Element:
    section = add(body, "section", aria_label=heading)
    add(section, "h2", heading)
    return section


def _bins(timeline: Timeline) -> list[Bin]:
    return [timeline.bins.get(number, Bin()) for number in range(max(timeline.bins) + 1)]


def _rates(section: Element, timeline: Timeline) -> None:
    if not timeline.bins:
        add(section, "p", "There were no packets.")
        return
    bins, step = _bins(timeline), timeline.width / SECOND
    add(section, "p", f"By the capture's own clock, in steps of {charts.duration(step)}.")
    for title, suffix, scale in (("Packets a second", "", 1), ("Bits a second", "_bytes", 8)):
        series = {
            verdict: [scale * getattr(counts, verdict + suffix) / step for counts in bins]
            for verdict in ("forwarded", "dropped")
        }
        charts.chart(section, title, series, step)


def _occupancy(section: Element, timeline: Timeline) -> None:
    series: dict[str, list[float]] = {name: [] for name in timeline.tables}
    for counts in _bins(timeline) if timeline.bins else ():
        for name, values in series.items():
            # Entries expire when a packet moves the clock on, so a gap keeps the last value.
            values.append(counts.entries[name] if counts.entries else values[-1])
    if used := {name: values for name, values in series.items() if any(values)}:
        charts.chart(section, "Entries", used, timeline.width / SECOND)
    rows = [
        {
            "table": name,
            "at the end": len(table),
            "most seen": max(series[name], default=len(table)),
            "size" if timeline.workers == 1 else "size on each worker": table.size,
        }
        for name, table in timeline.tables.items()
    ]
    charts.table(section, rows)
