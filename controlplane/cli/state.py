"""`lateen state`."""

import re
from itertools import islice
from typing import TYPE_CHECKING, Annotated, Any

import typer

from controlplane.cli import display, options, remote

if TYPE_CHECKING:
    from controlplane.client import Client, TableInfo

_PREVIEW, _JSON_PREVIEW = 10, 1000


def entries_option(name: str, help_text: str) -> Any:
    return typer.Option(name, metavar="'FIELD=VALUE ...'", help=help_text)


@remote.command
def state(
    connect: remote.Connect,
    name: remote.Name,
    table: Annotated[
        str | None, typer.Argument(metavar="[TABLE]", help="One table, and all of its entries.")
    ] = None,
    limit: Annotated[
        int | None, typer.Option(metavar="N", min=0, help="The most entries to show of a table.")
    ] = None,
    get: Annotated[
        list[str] | None, entries_option("--get", "Show the entry with this key.")
    ] = None,
    put: Annotated[list[str] | None, entries_option("--put", "Insert or replace an entry.")] = None,
    delete: Annotated[list[str] | None, entries_option("--delete", "Delete an entry.")] = None,
    show_all: Annotated[
        bool, typer.Option("--all", help="List the compiler's and the library's own tables too.")
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Show a deployment's tables, or change their entries."""
    from dataplane import LateenError

    keys, written, deleted = ([*map(read_entry, texts or [])] for texts in (get, put, delete))
    if (keys or written or deleted) and table is None:
        raise LateenError(f"name the table too. `lateen state {name}` lists them.")
    if keys and (written or deleted):
        raise LateenError("--get cannot go with --put or --delete")
    with connect() as client:
        if table is not None and (written or deleted):
            client.table(name, table).delete(deleted)
            client.table(name, table).put(written)
            counts: dict[str, object] = {"put": len(written), "deleted": len(deleted)}
            summary = ", ".join(f"{count} {verb}" for verb, count in counts.items() if count)
            display.print_result(counts if as_json else summary)
            return
        if limit is None and table is None:
            limit = _JSON_PREVIEW if as_json else _PREVIEW
        report = client.report(name) if table is None else {}
        infos = (
            client.deployment(name).tables if table is None else [client.table(name, table).info()]
        )
        infos = [info for info in infos if table or show_all or not info.is_internal]
        tables = [_look_at(client, name, info, keys, limit, table is None) for info in infos]
    if as_json:
        display.print_json({"name": name, "tables": tables, "report": report})
        return
    parts = [_as_text(name, each, has_keys=bool(keys)) for each in tables]
    parts += (f"{title}\n{display.records(rows)}" for title, rows in report.items() if rows)
    print("\n\n".join(parts) or f"{name} has no tables.")


def read_entry(text: str) -> dict[str, str]:
    from dataplane import LateenError

    pairs = [word.split("=") for word in re.findall(r"[^\s,;]+", re.sub(r"\s*=\s*", "=", text))]
    if not pairs or any(len(pair) != 2 for pair in pairs):
        raise LateenError(f"an entry is like 'src=10.0.0.1 port=80', not {text!r}")
    if len(entry := dict(pairs)) < len(pairs):
        raise LateenError(f"{text!r} gives a field twice")
    return entry


def _look_at(
    client: "Client",
    name: str,
    info: "TableInfo",
    keys: list[dict[str, str]],
    limit: int | None,
    is_overview: bool,
) -> dict[str, Any]:
    table = client.table(name, info.name)
    # Most registers are an NF's own bookkeeping, and long.
    limit = 0 if is_overview and info.kind == "register" and info.entries > _PREVIEW else limit
    order = {field.name: place for place, field in enumerate(info.fields)}
    order["action"] = order.get("value.choice", 0)
    order["where"] = order["age"] = len(order)
    found = filter(None, (table.get(key, with_ages=True) for key in keys))
    entries = islice(found if keys else table.entries(with_ages=True), limit)
    return {
        "name": info.name,
        "kind": info.kind,
        "entries": info.entries,
        "capacity": info.capacity,
        "rows": [{key: e[key] for key in sorted(e, key=order.__getitem__)} for e in entries],
    }


def _as_text(name: str, table: dict[str, Any], has_keys: bool) -> str:
    rows, count = table["rows"], table["entries"]
    lines = [f"{table['name']}: {table['kind']}, {count:,} of {table['capacity']:,} entries"]
    if rows:
        columns = dict.fromkeys((column for row in rows for column in row), "")
        lines.append(display.records([columns | row for row in rows], most=len(rows)))
    if has_keys and not rows:
        lines.append("  There is no such entry.")
    elif 0 < len(rows) < count and not has_keys:
        lines.append(f"  and {count - len(rows):,} more: lateen state {name} {table['name']}")
    return "\n".join(lines)
