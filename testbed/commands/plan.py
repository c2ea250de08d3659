"""`lateen plan`."""

import logging
from pathlib import Path
from typing import Annotated, Any

import typer

from controlplane.cli import display, options

log = logging.getLogger("lateen")


def _text(metavar: str, help_text: str) -> Any:
    return typer.Option(metavar=metavar, help=help_text)


def plan(
    name: Annotated[
        str | None, typer.Argument(metavar="NF", help="A name, file.py[:Class], or a chain.")
    ] = None,
    config_file: options.ConfigFile = None,
    assignments: options.Assignments = None,
    entries: options.Entries = None,
    device: Annotated[str | None, _text("D", "A name or a file. By default, agilio-cx40.")] = None,
    traffic: Annotated[str | None, _text("CAPTURE", "What to plan for; or give numbers.")] = None,
    flows: Annotated[str | None, _text("N", "A number: the flows that are open.")] = None,
    zipf: Annotated[str | None, _text("S", "The skew of their popularity.")] = None,
    size: Annotated[str | None, _text("BYTES", "Each frame's length, or `imix`.")] = None,
    new_flows: Annotated[str | None, _text("SHARE", "The packets that begin a flow.")] = None,
    replies: Annotated[str | None, _text("SHARE", "The packets that are replies.")] = None,
    protocol: Annotated[str | None, _text("P", "tcp, udp or mixed.")] = None,
    dst: Annotated[str | None, _text("PREFIX", "The servers.")] = None,
    dst_port: Annotated[str | None, _text("PORT", "The servers' port.")] = None,
    two_way: options.TwoWay = False,
    cores: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="The NIC's; without any, the host's.")
    ] = None,
    host_cores: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Let so many share the NIC's work.")
    ] = None,
    rate: Annotated[str | None, _text("PPS", "Find the fewest host cores for this rate.")] = None,
    nic_entries: options.NicEntries = None,
    plan_file: Annotated[
        Path | None, typer.Option("--plan", metavar="FILE", help="Evaluate this plan instead.")
    ] = None,
    sharers: Annotated[
        Path | None, typer.Option("--file", "-f", metavar="FILE", help="NFs that share a device.")
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="OUT", help="Save the plan; with -f, in a folder."),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Predict an NF's throughput on a device, and choose where its state lives."""
    arguments = dict(locals())
    from dataplane import LateenError
    from dataplane.loading.configured import ConfiguredNf
    from dataplane.planner import plan_files
    from testbed import findings, planning
    from testbed.files import check_files
    from testbed.profiling import Numbers

    numbers = {key: arguments[key] for key in Numbers.model_fields if arguments[key] is not None}
    if sharers and (
        name or traffic or numbers or plan_file or config_file or assignments or two_way
    ):
        raise LateenError("with -f, the file gives each NF, its settings and its traffic")
    if not (sharers or name):
        raise LateenError("name an NF, or give several with -f FILE")
    if traffic and numbers:
        raise LateenError(f"--{next(iter(numbers)).replace('_', '-')} takes the place of --traffic")
    read = config_file, sharers
    check_files([traffic] if traffic else [], [str(output)] if output and not sharers else [], read)
    if not (traffic or numbers or sharers):
        log.info("No traffic was given, so this plans for 1,000 flows of small packets.")
    wanted = {"cores": cores, "host_cores": host_cores, "rate": rate, "nic_entries": nic_entries}
    if sharers:
        result = planning.plan_together(sharers, device, wanted)
    else:
        settings = options.settings(config_file, assignments, entries)
        configured = ConfiguredNf(name or "", settings)
        result = planning.plan_one(
            str(name), configured, traffic or numbers, device, wanted, plan_file, two_way
        )
    for each, made in result.plans.items() if output else ():
        assert output is not None
        plan_files.save_plan(made, output / f"{each}.yaml" if sharers else output)
    display.print_result(result.document if as_json else findings.text(result.document), output)
