"""A benchmark's results."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from dataplane import LateenError
from dataplane.bpf.syscall import check_privileges


class UnavailableError(LateenError):
    """A benchmark that this user lacks the right or the data to run."""


def needing_bpf() -> None:
    try:
        check_privileges()
    except LateenError as error:
        raise UnavailableError(str(error)) from None


@dataclass(frozen=True)
class Row:
    case: str
    ours: float
    peer: float
    peer_name: str
    unit: str
    lower_is_better: bool = False
    #: The `passthrough` NF's rate on the same packets.
    limit: float | None = None
    kind: str = "measured"
    #: What lies behind the figures: for a table, and for JSON.
    note: str = ""
    details: Mapping[str, Any] | None = None

    @property
    def ratio(self) -> float | None:
        """Above 1, Lateen is ahead. None if that would be infinite."""
        above, below = (self.peer, self.ours) if self.lower_is_better else (self.ours, self.peer)
        return above / below if below else None

    def as_json(self) -> dict[str, Any]:
        numbers = {"ours": self.ours, "peer": self.peer, "ratio": self.ratio}
        if self.limit is not None:
            numbers |= {"limit": self.limit, "share_of_limit": self.ours / self.limit}
        rounded = {name: _rounded(value) for name, value in numbers.items()}
        labels = {"peer_name": self.peer_name, "unit": self.unit, "kind": self.kind}
        details = {"details": self.details} if self.details else {}
        return {"case": self.case, **rounded, **labels, **details}


def _rounded(value: float | None) -> float | None:
    """JSON has no infinity. A small number keeps four digits."""
    if value is None or not math.isfinite(value):
        return None
    return round(value, 4) if abs(value) >= 1 else float(f"{value:.4g}")


def error_rows(
    title: str, rows: Sequence[Row], mean: float, worst: float | None = None
) -> Iterator[Row]:
    """How far our figures are from the peer's, beside the limits for that, in per cent."""
    errors = [100 * abs(row.ours / row.peer - 1) for row in rows]
    for name, found, limit in (
        ("mean", sum(errors) / len(errors), mean),
        ("worst", max(errors), worst),
    ):
        if limit:
            yield Row(
                f"{title}: {name} error", found, limit, "the limit", "%", True, kind=rows[0].kind
            )
