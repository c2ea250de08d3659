"""A capture's flows, by a replay through the flow meter."""

import io
import json
import os
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np

from dataplane import SECOND, LateenError
from dataplane.loading import configuration
from dataplane.output import format_of, whole_file
from dataplane.ports.batch import Batch
from dataplane.ports.columns import descriptor_array
from dataplane.targets.choice import TargetChoice
from lateen import dtype_of
from nf.flowmeter.conversation import Conversation
from nf.flowmeter.export import ExportingMeter
from nf.flowmeter.metering import MAX_FLOWS
from testbed.files import check_files
from testbed.replay import File, Progress, Session, no_progress, paths_of

_FORMS = {".csv": "csv", ".jsonl": "jsonl", ".ipfix": "ipfix", ".ndjson": "jsonl", ".json": "jsonl"}


@dataclass
class Flows:
    """Its attributes are the keys of `lateen flows --json`."""

    packets: int
    flows: int
    warnings: list[str]
    #: Each flow's columns by their names, unless they went to a file.
    rows: list[dict[str, Any]] | None


class _Disorder:
    """Counts the packets that are older than one before them."""

    count = most = _latest = 0

    def see(self, batch: Batch) -> None:
        times = descriptor_array(batch)["time"] + batch.time_shift
        latest = np.maximum.accumulate(times.clip(self._latest))
        self.count += int((times < latest).sum())
        self.most = max(self.most, int((latest - times).max(initial=0)))
        self._latest = int(latest.max(initial=self._latest))


def flows(
    capture: File | Sequence[File],
    settings: Mapping[str, Any] | None = None,
    output: File | None = None,
    target: str | None = None,
    *,
    format: str | None = None,
    progress: Progress = no_progress,
) -> Flows:
    """Measure each two-way flow. `format` is csv, jsonl or ipfix; by default as `output` says."""
    captures, outputs = paths_of(capture), paths_of(output)
    if format is None:
        format = _FORMS.get(format_of(str(output), _FORMS), "csv")
    if (form := _FORMS.get(f".{format.strip().lower()}")) is None:
        raise LateenError(f"--format is csv, jsonl or ipfix, not `{format}`")
    if not captures:
        raise LateenError("`flows` needs a capture")
    checked = configuration.check(ExportingMeter, dict(settings or {}), title="FlowMeter")
    config = ExportingMeter.Config.model_validate(checked)
    if config.export:
        raise LateenError("`export` is for `lateen replay flowmeter` and deployments. Use -o.")
    if "flows" not in config.model_fields_set:
        config = config.model_copy(update={"flows": _most_flows()})
    size, choice, held = check_files(captures, outputs), TargetChoice.of(target), io.BytesIO()
    with whole_file(outputs[0]) if outputs else nullcontext(held) as file:
        meter = ExportingMeter(config, file, form if outputs else "jsonl")
        session, disorder = Session(lambda: meter, choice, size=size), _Disorder()
        summary = session.play(
            "", captures, None, None, lambda _: progress(size), watch=disorder.see
        ).summary
    if disorder.count:
        summary.warnings.append(
            f"{disorder.count:,} packets are stored after later ones, by up to "
            f"{disorder.most / SECOND:g} s, so their flows' times and directions may be wrong. "
            "Sort the capture first, as `reordercap` does."
        )
    if tunnelled := meter.tunnelled[0].packets:
        summary.warnings.append(
            f"{tunnelled:,} packets are in tunnels that were not opened, "
            "and count in the tunnels' own rows"
        )
    if unknown := meter.unknown[0].packets:
        summary.warnings.append(
            f"{unknown:,} frames of unknown kinds are left out, and may hold IP"
        )
    if alone := meter.unfollowed[0].packets:
        more = min(4 * config.flows, MAX_FLOWS)
        summary.warnings.append(
            f"{alone:,} packets found no room among {config.flows:,} flows, and have a row each. "
            + (f"Try --set flows={more}." if more > config.flows else "Try a shorter `timeout`.")
        )
    rows = None if outputs else list(map(json.loads, held.getvalue().splitlines()))
    return Flows(
        summary.packets, meter.finished_count[0] + len(meter.flows), summary.warnings, rows
    )


def _most_flows() -> int:
    """What half of the machine's memory holds. Room that no flow takes costs nothing."""
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    # An entry, its record once it has ended, and its key and index.
    size = 2 * dtype_of(Conversation).itemsize + 128
    return min(memory // 2 // size, MAX_FLOWS)
