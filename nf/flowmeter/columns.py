"""CICFlowMeter's features, under its names and in its order, from a meter's sums."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nf.flowmeter.records import Records

Column = NDArray[np.float64]
MICROSECONDS = 1e6


def ratio(above: Any, below: Any) -> Column:
    """0 where there is nothing to divide by."""
    return np.divide(above, below, out=np.zeros(len(below)), where=below > 0)  # type: ignore[no-any-return]


class Sample:
    """The statistics of some numbers in each flow. Those of no numbers are 0."""

    def __init__(
        self, count: Column, total: Column, squares: Column, least: Column, most: Column
    ) -> None:
        self.count, self.total, self.squares = count, total, squares
        self.least, self.most = least, most

    def __add__(self, other: "Sample") -> "Sample":
        sums = self.count + other.count, self.total + other.total, self.squares + other.squares
        return Sample(*sums, np.minimum(self.least, other.least), np.maximum(self.most, other.most))

    def statistic(self, name: str) -> Column:
        if name in ("Std", "Variance"):
            deviations = self.squares - ratio(self.total**2, self.count)
            variance: Column = ratio(deviations.clip(0), self.count - 1) * (self.least != self.most)
            return variance ** (0.5 if name == "Std" else 1)
        if name == "Mean":
            return ratio(self.total, self.count)
        plain = {"Total": self.total, "Max": self.most, "Min": self.least}
        return np.where(self.count > 0, plain[name], 0)


class Features:
    """`features[name]` has a value for each record. Times are microseconds."""

    def __init__(self, records: Records) -> None:
        self._records = records
        self._fields: dict[str, Column] = {}
        self._samples: dict[str, Sample] = {}

    def __getitem__(self, name: str) -> Column:
        return COLUMNS[name](self)

    def field(self, name: str) -> Column:
        if name not in self._fields:
            self._fields[name] = self._records[name].astype(np.float64)
        return self._fields[name]

    def sample(self, name: str) -> Sample:
        if name not in self._samples:
            self._samples[name] = self._sample(name)
        return self._samples[name]

    @cached_property
    def packets(self) -> Column:
        return self.field("forward.packets") + self.field("backward.packets")

    def per_second(self, amount: Column) -> Column:
        return ratio(amount * MICROSECONDS, self.field("duration"))

    def _sample(self, name: str) -> Sample:
        if name == "payloads":
            return self.sample("forward.payloads") + self.sample("backward.payloads")
        side, _, kind = name.rpartition(".")
        if name in ("active", "idle"):
            count = self.field(f"{name}s")
        else:
            count = (self.field(f"{side}.packets") if side else self.packets) - (kind == "gaps")
        sums = (self.field(f"{name}.{part}") for part in ("total", "squares", "least", "most"))
        sample = Sample(count.clip(0), *sums)
        if name == "active":
            last = self.field("duration") - self.field("active_since")
            sample += Sample(np.sign(last), last, last**2, np.where(last, last, np.inf), last)
            # Without a period, the least would be infinite.
            sample.least = np.minimum(sample.least, sample.most)
        return sample


Feature = Callable[[Features], Column]
_SIDES = {"Fwd": "forward", "Bwd": "backward"}


def _field(name: str) -> Feature:
    return partial(Features.field, name=name)


def _statistic(sample: str, name: str) -> Feature:
    return lambda flows: flows.sample(sample).statistic(name)


def _statistics(title: str, sample: str, names: str) -> Iterator[tuple[str, Feature]]:
    return ((f"{title} {name}", _statistic(sample, name)) for name in names.split())


def _ratio(above: str, below: str, scale: float = 1) -> Feature:
    return lambda flows: ratio(scale * flows.field(above), flows.field(below))


def _per_subflow(name: str) -> Feature:
    return lambda flows: flows.field(name) / (flows.field("pauses") + 1)


def _columns() -> Iterator[tuple[str, Feature]]:
    sides = _SIDES.items()
    yield "Flow Duration", _field("duration")
    yield "Total Fwd Packet", _field("forward.packets")
    yield "Total Bwd packets", _field("backward.packets")
    for title, side in sides:
        yield f"Total Length of {title} Packet", _field(f"{side}.payloads.total")
    for title, side in sides:
        yield from _statistics(f"{title} Packet Length", f"{side}.payloads", "Max Min Mean Std")
    yield "Flow Bytes/s", lambda flows: flows.per_second(flows.sample("payloads").total)
    yield "Flow Packets/s", lambda flows: flows.per_second(flows.packets)
    yield from _statistics("Flow IAT", "gaps", "Mean Std Max Min")
    for title, side in sides:
        yield from _statistics(f"{title} IAT", f"{side}.gaps", "Total Mean Std Max Min")
    for name, field in (
        ("PSH Flags", "pushes"),
        ("URG Flags", "urgents"),
        ("Header Length", "header_bytes"),
    ):
        yield from ((f"{title} {name}", _field(f"{side}.{field}")) for title, side in sides)
    for title, side in sides:
        yield f"{title} Packets/s", _ratio(f"{side}.packets", "duration", MICROSECONDS)
    yield from _statistics("Packet Length", "payloads", "Min Max Mean Std Variance")
    yield "FIN Flag Count", _field("fins")
    yield "SYN Flag Count", _field("syns")
    yield "RST Flag Count", _field("resets")
    yield "PSH Flag Count", lambda flows: flows["Fwd PSH Flags"] + flows["Bwd PSH Flags"]
    yield "ACK Flag Count", _field("acks")
    yield "URG Flag Count", lambda flows: flows["Fwd URG Flags"] + flows["Bwd URG Flags"]
    yield "CWR Flag Count", _field("cwrs")
    yield "ECE Flag Count", _field("eces")
    yield "Down/Up Ratio", _ratio("backward.packets", "forward.packets")
    yield "Average Packet Size", _statistic("payloads", "Mean")
    for title, side in sides:
        yield f"{title} Segment Size Avg", _statistic(f"{side}.payloads", "Mean")
    for title, side in sides:
        bulks = f"{side}_bulks"
        yield f"{title} Bytes/Bulk Avg", _ratio(f"{bulks}.bytes", f"{bulks}.count")
        yield f"{title} Packet/Bulk Avg", _ratio(f"{bulks}.packets", f"{bulks}.count")
        yield f"{title} Bulk Rate Avg", _ratio(f"{bulks}.bytes", f"{bulks}.duration", MICROSECONDS)
    for title, side in sides:
        yield f"Subflow {title} Packets", _per_subflow(f"{side}.packets")
        yield f"Subflow {title} Bytes", _per_subflow(f"{side}.payloads.total")
    yield "FWD Init Win Bytes", _field("forward.first_window")
    yield "Bwd Init Win Bytes", _field("backward.first_window")
    yield "Fwd Act Data Pkts", _field("forward_data_packets")
    yield "Fwd Seg Size Min", _field("least_forward_header")
    yield from _statistics("Active", "active", "Mean Std Max Min")
    yield from _statistics("Idle", "idle", "Mean Std Max Min")


COLUMNS = dict(_columns())
