"""`lateen explain`."""

import json
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

import typer

from controlplane.cli import display, options
from dataplane.errors import size_text

if TYPE_CHECKING:
    from controlplane.cli.explanation import Explanation, StateSummary


def explain(
    name: options.Function,
    config_file: options.ConfigFile = None,
    assignments: options.Assignments = None,
    entries: options.Entries = None,
    target: options.Target = None,
    nic_entries: options.NicEntries = None,
    hardware_meters: options.HardwareMeters = False,
    more: options.TargetOptions = None,
    code: Annotated[bool, typer.Option("--code", help="Print all the generated code.")] = False,
    as_json: options.Json = False,
) -> None:
    """Show an NF's settings, state, memory, sharding, offload and generated code."""
    from controlplane.cli import explanation
    from dataplane.loading.configured import ConfiguredNf

    configured = ConfiguredNf(
        name, options.settings(config_file, assignments, entries), assume=True
    )
    given = options.of_target(more, nic_entries=nic_entries, hardware_meters=hardware_meters)
    result = explanation.explain(configured.build(), target, given)
    if as_json:
        document = {"name": name, "settings": configured.settings} | asdict(result)
        document |= dict.fromkeys(("offload", "no_offload_because", "switch"))
        del document["offloads"]
        for offload in result.offloads.values():
            document |= offload.fields
        display.print_json(document)
    elif code:
        print(result.code, end="")
    else:
        print(f"{name}: {configured.summary}".rstrip(": "))
        _print_settings(configured.settings, configured.assumed)
        _print_explanation(result)
        *_, (shown, offload) = result.offloads.items()
        print(f"\nOn the {shown} target", *offload.lines, sep="\n  ")
        if shown != (target or "").strip().lower():
            lines = result.code.count("\n")
            print(f"\nGenerated code for `process` (--code shows all {lines:,} lines)")
            print(result.process_code or "  none: its verdict is a constant")


def _print_settings(values: dict[str, Any], assumed: list[str]) -> None:
    rows = [
        (f"  {key}", _brief(value) + " (an example: set your own)" * (key in assumed))
        for key, value in values.items()
    ]
    print(f"\nSettings\n{display.table(rows) or '  none'}")


def _brief(value: Any) -> str:
    text = value if isinstance(value, str) else json.dumps(value).replace('"', "")
    return text if len(text) <= 100 else f"{text[:100]}..."


def _print_explanation(result: "Explanation") -> None:
    print("\nState")
    print("\n".join(map(_describe_state, result.state)) or "  none")
    print(f"\nMemory\n  {size_text(result.memory_bytes)} when full; pages are taken on first use")
    print(f"\nDrops\n  {', '.join(result.drops) or 'none'}")
    print(f"\nWorkers\n{_describe_sharding(result)}")


def _describe_sharding(result: "Explanation") -> str:
    if result.sharding is None:
        return f"  It runs on one worker, for want of a sharding key: {result.one_worker_because}."
    rows = [(f"  {name}", split) for name, split in result.sharding.items()]
    return display.table(rows) or "  Packets share no state, so any worker can take any packet."


def _describe_state(state: "StateSummary") -> str:
    memory = size_text(state.bytes)
    if state.entries and state.entries > 1:
        memory = f"{state.entries:,} entries of {state.bytes / state.entries:.0f} bytes, {memory}"
    uses = [(f"    {verb}", " ".join(lines)) for verb, lines in state.accesses.items()]
    return "\n".join(filter(None, (f"  {state.name}: {state.kind}; {memory}", display.table(uses))))
