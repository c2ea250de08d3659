"""A capture's flows, by a replay through the flow meter."""

import io
import json
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

from dataplane import LateenError
from dataplane.loading import configuration
from dataplane.output import format_of, whole_file
from dataplane.targets.choice import TargetChoice
from nf.flowmeter import FlowMeter
from nf.flowmeter.export import ExportingMeter
from testbed.files import check_files
from testbed.replay import File, Progress, Session, no_progress, paths_of

_JSON_LINES = (".jsonl", ".ndjson", ".json")


@dataclass
class Flows:
    """Its attributes are the keys of `lateen flows --json`."""

    packets: int
    flows: int
    warnings: list[str]
    #: Each flow's columns by their names, unless they went to a file.
    rows: list[dict[str, Any]] | None


def flows(
    capture: File | Sequence[File],
    settings: Mapping[str, Any] | None = None,
    output: File | None = None,
    target: str | None = None,
    *,
    format: str | None = None,
    progress: Progress = no_progress,
) -> Flows:
    """Measure each two-way flow. `format` is csv or jsonl, and by default as `output` is named."""
    captures, outputs = paths_of(capture), paths_of(output)
    if format is None:
        format = "jsonl" if format_of(str(output), (".csv", *_JSON_LINES)) in _JSON_LINES else "csv"
    if (form := format.strip().lower()) not in ("csv", "jsonl", "json"):
        raise LateenError(f"--format is csv or jsonl, not `{form}`")
    if not captures:
        raise LateenError("`flows` needs a capture")
    config = FlowMeter.Config.model_validate(configuration.check(FlowMeter, dict(settings or {})))
    size, choice, held = check_files(captures, outputs), TargetChoice.of(target), io.BytesIO()
    with whole_file(outputs[0]) if outputs else nullcontext(held) as file:
        meter = ExportingMeter(config, file, as_json=form != "csv" or not outputs)
        summary = (
            Session(lambda: meter, choice)
            .play("", captures, None, None, lambda _: progress(size))
            .summary
        )
    if alone := meter.unfollowed[0].packets:
        summary.warnings.append(
            f"{alone:,} packets found no room among {config.flows:,} flows, and have a row each. "
            f"Try --set flows={4 * config.flows}."
        )
    rows = None if outputs else list(map(json.loads, held.getvalue().splitlines()))
    return Flows(
        summary.packets, meter.finished_count[0] + len(meter.flows), summary.warnings, rows
    )
