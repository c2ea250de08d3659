"""`lateen status`."""

import json
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from controlplane.cli import display, emulation, options, remote
from dataplane.errors import size_text

if TYPE_CHECKING:
    from controlplane.client import Deployment


@remote.command
def status(
    connect: remote.Connect,
    name: Annotated[
        str | None, typer.Argument(metavar="[NAME]", help="One deployment, in detail.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """List the deployments, and what has become of their packets."""
    with connect() as client:
        if name is not None:
            deployment = client.deployment(name)
            display.print_result(asdict(deployment) if as_json else _details(deployment))
            return
        deployments, predictors = client.deployments(), list(map(asdict, client.predictors()))
    if as_json:
        display.print_json({"deployments": [*map(asdict, deployments)], "predictors": predictors})
    else:
        print(_overview(deployments))
        if predictors:
            print(f"\npredictors\n{display.records(predictors)}")


def wiring_of(deployment: "Deployment") -> str:
    ports = [
        f"{port.role}={port.interface}" + f" ({port.link})" * (port.link != "up")
        for port in deployment.ports
    ]
    return " ".join(ports + ["routed"] * deployment.routed)


def _overview(deployments: list["Deployment"]) -> str:
    if not deployments:
        return "There are no deployments. Start one with `lateen deploy`."
    heading = ("name", "nf", "target", "phase", "packets", "forwarded", "dropped", "ports")
    rows = [
        (d.name, d.nf, d.target, d.phase, *(f"{count:,}" for count in counts), wiring_of(d))
        for d in deployments
        for counts in [(d.counters.packets, d.counters.forwarded, d.counters.dropped)]
    ]
    troubles = ((d.name, d.standby.problem if d.standby else d.problem) for d in deployments)
    problems = [f"\n{name}: {problem}" for name, problem in troubles if problem]
    return "\n".join([display.table([heading, *rows], right=(4, 5, 6)), *problems])


def _is_table(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(row, dict) for row in value)


def _details(deployment: "Deployment") -> str:
    counters = deployment.counters
    facts = {
        "phase": ": ".join(filter(None, (deployment.phase, deployment.problem))),
        "settings": json.dumps(deployment.settings)[:400],
        "revision": deployment.revision,
        "restarts": deployment.restarts,
        "process": deployment.pid or "none",
        "workers": deployment.workers,
        "P4Runtime device": deployment.device_id,
        "state, when full": size_text(deployment.memory_bytes),
        "load": deployment.overload.level,
    }
    if standby := deployment.standby:
        readiness = "ready" if standby.is_ready else standby.problem or "not ready yet"
        facts["standby"] = f"of {standby.of}; {readiness}; {standby.lag_seconds:.3f} s behind"
    facts |= {"standbys": deployment.standbys} if deployment.standbys else {}
    if residency := deployment.residency:
        facts["completed on the NIC"] = display.share(counters.on_nic, counters.packets)
        facts["residency"] = residency.policy
        if residency.xdp_mode:
            facts["XDP mode"] = f"{residency.xdp_mode}, since {residency.xdp_mode_reason}"
        facts |= {"plan": residency.drift} if residency.drift else {}
    if found := deployment.mitigation:
        facts["attacks"] = f"{found.attacks_under_way} under way, {found.rules_in_force} rules"
        facts |= {"detector": found.detector_problem} if found.detector_problem else {}
    own = {key: rows for key, rows in deployment.controller.items() if _is_table(rows)}
    facts |= {key: fact for key, fact in deployment.controller.items() if key not in own}
    sections = own | {
        "routed ports" if deployment.routed else "ports": [
            {
                key: getattr(port, key)
                for key in ("number", "role", "interface", "link", "received", "sent")
            }
            for port in deployment.ports
        ],
        "backends": list(map(asdict, deployment.backends)),
        "on the NIC": list(map(asdict, residency.offload_tables)) if residency else [],
        "tables": [
            {key: getattr(table, key) for key in ("name", "kind", "entries", "capacity")}
            for table in deployment.tables
            if not table.is_internal
        ],
    }
    return "\n\n".join(
        [
            f"{deployment.name}: {deployment.nf} on {deployment.target}\n"
            + display.table((f"  {label}", fact) for label, fact in facts.items()),
            display.fates(counters.packets, counters.drops)
            + display.departures(counters.copies, counters.dropped_copies),
            *([emulation.text(residency.emulation)] if residency and residency.emulation else []),
            *(f"{title}\n{display.records(rows)}" for title, rows in sections.items() if rows),
        ]
    )
