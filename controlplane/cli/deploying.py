"""`lateen deploy`, `update`, `remove` and `apply`."""

import logging
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from controlplane.cli import display, options, remote

if TYPE_CHECKING:
    from controlplane.client import Change

log = logging.getLogger("lateen")

Ports = Annotated[
    list[str] | None,
    typer.Option(
        "--port",
        metavar="ROLE=INTERFACE",
        help="Or ROLE=dpdk:DEVICE, or ROLE=KIND:ADDRESS. Two make a bump in the wire.",
    ),
]
Routed = Annotated[
    bool, typer.Option("--routed", help="Forward between the ports by the kernel's routes.")
]
XdpMode = Annotated[
    str | None,
    typer.Option(metavar="MODE", help="native, tc or generic. By default, the best that works."),
]
Workers = Annotated[
    int | None,
    typer.Option(metavar="N", min=1, max=32, help="Threads, each with a queue of each port."),
]
DiscardState = Annotated[
    bool, typer.Option("--discard-state", help="Go on even if some entries cannot be kept.")
]


@remote.command
def deploy(
    connect: remote.Connect,
    nf: options.Function,
    name: Annotated[
        str | None, typer.Option("--name", metavar="NAME", help="By default, the NF's.")
    ] = None,
    config_file: options.ConfigFile = None,
    assignments: options.Assignments = None,
    entries: options.Entries = None,
    target: options.Target = None,
    ports: Ports = None,
    routed: Routed = False,
    workers: Workers = None,
    nic_entries: options.NicEntries = None,
    cores: options.NicCores = None,
    plan: options.PlanFile = None,
    xdp_mode: XdpMode = None,
    hardware_meters: options.HardwareMeters = False,
    more: options.TargetOptions = None,
    as_json: options.Json = False,
) -> None:
    """Start an NF in the daemon. Without ports, it takes only injected packets."""

    settings = options.settings(config_file, assignments, entries)
    if name is None:
        name = options.default_name(nf)
    with connect() as client, display.waiting(f"Compiling {nf}"):
        wiring = read_ports(ports or [])
        change = client.deploy(
            nf,
            name,
            settings,
            target=target or "",
            ports=wiring,
            routed=routed,
            nic_entries=nic_entries,
            xdp_mode=xdp_mode or "",
            plan=plan,
            cores=cores,
            hardware_meters=hardware_meters,
            options=options.of_target(more),
            workers=workers or 1,
        )
    show_change("deployed", change, as_json)


@remote.command
def update(
    connect: remote.Connect,
    name: remote.Name,
    config_file: Annotated[
        Path | None,
        typer.Option("--config", "-c", metavar="FILE", help="Settings in place of all it has."),
    ] = None,
    assignments: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="One setting; the others stay."),
    ] = None,
    entries: options.Entries = None,
    nf: Annotated[
        str | None, typer.Option("--nf", metavar="NF", help="A new version of its code.")
    ] = None,
    target: options.Target = None,
    ports: Ports = None,
    routed: Routed = False,
    workers: Workers = None,
    nic_entries: options.NicEntries = None,
    cores: options.NicCores = None,
    plan: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="A plan that `lateen plan` saved; '' for none."),
    ] = None,
    xdp_mode: XdpMode = None,
    hardware_meters: Annotated[bool | None, typer.Option(help="On doca; see `deploy`.")] = None,
    more: options.TargetOptions = None,
    discard_state: DiscardState = False,
    as_json: options.Json = False,
) -> None:
    """Change a deployment, and keep its state and its packets."""
    from dataplane import LateenError
    from dataplane.loading import configuration

    is_for_nic = any(
        each is not None for each in (nic_entries, xdp_mode, cores, plan, hardware_meters, more)
    )
    is_for_nf = config_file or assignments or entries or nf
    if not (is_for_nf or target or ports or routed or workers or is_for_nic):
        raise LateenError("say what to change: --set KEY=VALUE, -c FILE, --nf NF or --port")
    with connect() as client, display.waiting(f"Updating {name}"):
        change = client.update(
            name,
            options.settings(None, assignments, entries),
            settings=configuration.read_file(config_file) if config_file else None,
            nf=nf,
            target=target,
            ports=read_ports(ports) if ports else None,
            routed=routed,
            nic_entries=nic_entries,
            xdp_mode=xdp_mode,
            plan=plan,
            cores=cores,
            hardware_meters=hardware_meters,
            options=options.of_target(more),
            discard_state=discard_state,
            workers=workers,
        )
    show_change("updated" if change.changed else "unchanged", change, as_json)


@remote.command
def remove(connect: remote.Connect, name: remote.Name, as_json: options.Json = False) -> None:
    """Stop a deployment, and delete its state."""
    with connect() as client:
        client.remove(name)
    result = {"name": name, "action": "removed"}
    display.print_result(dict(result) if as_json else f"{name} removed")


@remote.command
def apply(
    connect: remote.Connect,
    file: Annotated[
        Path, typer.Option("--file", "-f", metavar="FILE", help="Deployments, in YAML or JSON.")
    ],
    prune: Annotated[
        bool, typer.Option("--prune", help="Remove the deployments that the file lacks.")
    ] = False,
    discard_state: DiscardState = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Check the file and say what would be done.")
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Deploy or update what a file describes. What is so already is left alone."""
    from controlplane.client import manifest

    done = []
    with connect() as client:
        steps = manifest.apply(
            client, file, prune=prune, discard_state=discard_state, dry_run=dry_run
        )
        for name, action, warnings in steps:
            for warning in warnings:
                log.warning("%s: %s", name, warning)
            done.append({"name": name, "action": action})
            if not as_json:
                print(name, f"would be {action}" if dry_run else action, flush=True)
    if as_json:
        done.sort(key=lambda step: step["action"] != "removed")
        display.print_json({"deployments": done})


def read_ports(given: list[str]) -> dict[str, str]:
    from dataplane import LateenError

    ports: dict[str, str] = {}
    for text in given:
        role, _, interface = map(str.strip, text.partition("="))
        if not role or not interface:
            raise LateenError(f"--port takes ROLE=INTERFACE, such as inside=eth0, not `{text}`")
        if role in ports:
            raise LateenError(f"two ports have the role `{role}`")
        ports[role] = interface
    return ports


def show_change(action: str, change: "Change", as_json: bool, text: str = "") -> None:
    for warning in change.warnings:
        log.warning("%s", warning)
    deployment = change.deployment
    if (nic := deployment.residency) and nic.xdp_mode:
        log.info("The XDP mode is %s, since %s.", nic.xdp_mode, nic.xdp_mode_reason)
    if as_json:
        outcome = {"action": action, "warnings": change.warnings}
        display.print_json(asdict(deployment) | outcome | {"pause_seconds": change.pause_seconds})
    elif action == "updated" and deployment.ports:
        print(
            f"{deployment.name} updated; packets waited {max(1e3 * change.pause_seconds, 1):.0f} ms"
        )
    else:
        print(deployment.name, text or action)
