"""`lateen calibrate`."""

import logging
from pathlib import Path
from typing import Annotated

import typer

from controlplane.cli import display, options

log = logging.getLogger("lateen")


def calibrate(
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="DIR", help="By default, where `plan` looks."),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Measure this machine, so that `plan` predicts for it: soft, xdp and DPDK ports."""
    from dataplane.errors import UnsupportedError
    from dataplane.planner import device_files, plan_files
    from dataplane.planner.device import Device
    from testbed.bench.rows import UnavailableError
    from testbed.calibration import calibrating

    saved = {}

    def save(device: Device) -> None:
        path = (output or device_files.own_folder()) / f"{device.name}.yaml"
        document = plan_files.document_of(device)
        plan_files.save(
            {k: v for k, v in document.items() if k != "name"},
            path,
            "Measured by `lateen calibrate`.",
            device.version,
        )
        saved[device.name] = {"file": str(path), **document}

    plan_files.make_folder(output or device_files.own_folder())
    save(soft := calibrating.soft_device())
    for name, measure in (("xdp", calibrating.xdp_device), ("dpdk", calibrating.dpdk_device)):
        try:
            save(measure(soft))
        except (UnavailableError, UnsupportedError) as error:
            log.warning("%s is left out: %s", name, error)
    lines = (f"Wrote {each['file']}" for each in saved.values())
    display.print_result({"devices": saved} if as_json else "\n".join(lines))
