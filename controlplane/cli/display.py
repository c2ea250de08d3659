"""Results as text or JSON."""

import json
import sys
import textwrap
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path


def print_json(document: object) -> None:
    print(json.dumps(document, indent=2))


def print_result(result: str | dict[str, object], *written: str | Path | None) -> None:
    """Text as it is, or a document as JSON. It goes to stderr if a `written` file is stdout."""
    from dataplane.output import is_standard_output

    text = result if isinstance(result, str) else json.dumps(result, indent=2)
    print(text, file=sys.stderr if any(map(is_standard_output, written)) else sys.stdout)


def table(rows: Iterable[Sequence[object]], right: Collection[int] = ()) -> str:
    """Aligned columns. Those in `right` are numbers."""
    cells = [[str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(
        "  ".join(
            cell.rjust(width) if number in right else cell.ljust(width)
            for number, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in cells
    )


def records(rows: Sequence[Mapping[str, object]], most: int = 40) -> str:
    """An indented table whose heading is the first row's keys."""
    columns = list(rows[0])
    numbers = [place for place, name in enumerate(columns) if isinstance(rows[0][name], int)]
    values = ([row.get(column, "") for column in columns] for row in rows[:most])
    cells = ([f"{v:,}" if isinstance(v, int) else v for v in row] for row in values)
    more = f"\nand {len(rows) - most:,} more, which --json lists" * (len(rows) > most)
    return textwrap.indent(table([columns, *cells], numbers) + more, "  ")


def fates(
    packets: int,
    drops: Mapping[str, int],
    *,
    forwarded_to: str | None = None,
    dropped_to: str | None = None,
) -> str:
    dropped = sum(drops.values())
    rows = [
        ("  packets", f"{packets:,}", ""),
        ("  forwarded", f"{packets - dropped:,}", f"to {forwarded_to}" if forwarded_to else ""),
        ("  dropped", f"{dropped:,}", f"to {dropped_to}" if dropped_to else ""),
        *((f"    {reason}", f"{count:,}", "") for reason, count in drops.items()),
    ]
    return table(rows, right=[1])


def departures(copies: int, dropped: Mapping[str, int], ports: Mapping[int, int] = {}) -> str:
    """A paragraph to follow `fates`, or nothing."""
    rows = [("  copies made", copies)] * bool(copies)
    rows += ((f"    dropped: {reason}", count) for reason, count in dropped.items())
    rows += ((f"  left by port {port}", count) for port, count in ports.items())
    return "\n\n" + table(((name, f"{n:,}") for name, n in rows), right=[1]) if rows else ""


def share(part: int, whole: int) -> str:
    return f"{part:,} ({part / max(whole, 1):.1%})"


@contextmanager
def waiting(title: str) -> Iterator[None]:
    with progress_bar(title, None):
        yield


@contextmanager
def progress_bar(title: str, total: int | None) -> Iterator[Callable[[int], None]]:
    """Show progress on stderr, if that is a terminal. Call the result with the amount done."""
    if not sys.stderr.isatty():
        yield lambda done: None
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as progress:
        task = progress.add_task(escape(title), total=total)
        yield lambda done: progress.update(task, completed=done)
