"""`lateen top`."""

import sys
import time
from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING, Annotated, Any

import typer

from controlplane.cli import display, options, remote
from controlplane.cli.status import wiring_of

if TYPE_CHECKING:
    from controlplane.client import Client, Deployment


@remote.command
def top(
    connect: remote.Connect,
    interval: Annotated[
        float, typer.Option(metavar="SECONDS", min=0.05, max=3600, help="Between two views.")
    ] = 1,
    count: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help="Stop after so many. Off a terminal, after one."),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Watch the deployments' rates, until Ctrl-C."""
    with connect() as client:
        views = _views(client, interval)
        if as_json:
            *_, last = islice(views, count or 1)
            display.print_json({"deployments": last})
        elif not sys.stdout.isatty():
            for view in islice(views, count or 1):
                print(_as_text(view), flush=True)
        else:
            from rich.live import Live
            from rich.text import Text

            with Live(auto_refresh=False) as live:
                for view in islice(views, count):
                    live.update(Text(_as_text(view), no_wrap=True), refresh=True)


def _views(client: "Client", interval: float) -> Iterator[list[dict[str, Any]]]:
    before, then = {d.name: d for d in client.deployments()}, time.monotonic()
    while True:
        time.sleep(interval)
        after, now = {d.name: d for d in client.deployments()}, time.monotonic()
        yield [_rates(before.get(name, d), d, now - then) for name, d in after.items()]
        before, then = after, now


def _rates(before: "Deployment", after: "Deployment", seconds: float) -> dict[str, Any]:
    def rate(old: int, new: int) -> int:
        """A count that fell has started again."""
        return round((new - old if new >= old else new) / seconds)

    old, new = before.counters, after.counters
    old_bytes, new_bytes = (sum(port.sent_bytes for port in d.ports) for d in (before, after))
    drops = {reason: rate(old.drops.get(reason, 0), n) for reason, n in new.drops.items()}
    tables = [table for table in after.tables if table.kind == "exact"]
    largest = max(tables, key=lambda table: table.entries, default=None)
    return {
        "name": after.name,
        "phase": after.phase,
        "packets_per_second": rate(old.packets, new.packets),
        "dropped_per_second": rate(old.dropped, new.dropped),
        "on_nic_per_second": rate(old.on_nic, new.on_nic),
        "load": after.overload.level,
        "sent_bits_per_second": 8 * rate(old_bytes, new_bytes),
        "drops_per_second": {reason: rate for reason, rate in drops.items() if rate},
        "largest_table": largest
        and {k: getattr(largest, k) for k in ("name", "entries", "capacity")},
        "ports": wiring_of(after),
    }


def _as_text(view: list[dict[str, Any]]) -> str:
    rows = [
        (
            "name",
            "phase",
            "packets/s",
            "on NIC/s",
            "dropped/s",
            "Mbit/s out",
            "largest table",
            "ports",
        )
    ]
    for each in view:
        table = each["largest_table"]
        rows.append(
            (
                each["name"],
                each["phase"] if each["load"] == "calm" else each["load"],
                f"{each['packets_per_second']:,}",
                f"{each['on_nic_per_second']:,}",
                f"{each['dropped_per_second']:,}",
                f"{each['sent_bits_per_second'] / 1e6:,.1f}",
                "{name}: {entries:,} of {capacity:,}".format(**table) if table else "",
                each["ports"],
            )
        )
        for reason, rate in each["drops_per_second"].items():
            rows.append((f"  {reason}", "", "", "", f"{rate:,}", "", "", ""))
    return display.table(rows, right=(2, 3, 4, 5))
