"""`bench agilio`: the model and the emulator, beside rates that were measured on a real card."""

import csv
from collections.abc import Iterator
from functools import cache

from dataplane.planner.layout import layout_of
from dataplane.planner.plan import OTHERS, Plan
from testbed.bench import data
from testbed.bench.planning import programs
from testbed.bench.planning.loads import Load
from testbed.bench.planning.rig import DEVICE, Rig
from testbed.bench.rows import Row, UnavailableError, error_rows

PROGRAMS = {"reads": programs.Reads, "sketch": programs.CountMin}
_PACKETS = 30_000


def run(quick: bool) -> Iterator[Row]:
    path = data.shared("devices") / "agilio-cx40-measured.csv"
    if not path.exists():
        raise UnavailableError("set LATEEN_SHARED to the folder that has devices/")
    with path.open(encoding="utf-8-sig", newline="") as file:
        measured = list(csv.DictReader(file))
    rows: dict[str, list[Row]] = {"predicted": [], "emulated": []}
    for row in measured[:1] if quick else measured:
        rates = rates_of(row["program"], int(row["operations"]), int(row["cores"]))
        case = f"{row['program']} {row['operations']}, {row['cores']} cores"
        for (kind, found), pps in zip(rows.items(), rates, strict=True):
            real = int(row["packets_per_second"]) / 1e6
            found.append(Row(case, pps / 1e6, real, "Agilio CX, measured", "Mpps", kind=kind))
    for found in rows.values():
        yield from found
    for title, found in zip(("model", "emulator"), rows.values(), strict=True):
        yield from error_rows(title, found, mean=5, worst=10)


def rates_of(program: str, operations: int, cores: int) -> tuple[float, float]:
    """Predicted and emulated. As on the real card, there is one flow, and state is in EMEM."""
    rig = _rig(program, operations)
    plan = Plan.model_validate(
        {"device": DEVICE.name, "cores": cores, "placement": {OTHERS: "emem"}}
    )
    layout = layout_of(plan, rig.footprint, DEVICE)
    return rig.predict(layout).pps, rig.emulate(layout).pps


@cache
def _rig(program: str, operations: int) -> Rig:
    rig = Rig(PROGRAMS[program](programs.Operations(operations=operations)))
    rig.offer(Load(flows=1, size=60), _PACKETS)
    return rig
