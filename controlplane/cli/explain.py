"""`lateen explain`."""

import json
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

import typer

from controlplane.cli import display, options

if TYPE_CHECKING:
    from controlplane.explanation import Explanation, StateSummary, SwitchSummary


def explain(
    name: options.Function,
    config_file: options.ConfigFile = None,
    assignments: options.Assignments = None,
    target: Annotated[str, typer.Option(metavar="T", help="Whose code to show.")] = "soft",
    nic_entries: options.NicEntries = None,
    hardware_meters: options.HardwareMeters = False,
    code: Annotated[bool, typer.Option("--code", help="Print all the generated code.")] = False,
    as_json: options.Json = False,
) -> None:
    """Show an NF's settings, state, memory, sharding, offload and generated code."""
    from controlplane import configuration, explanation
    from controlplane.planning.nic import NicChoice
    from controlplane.recipes import Recipe
    from dataplane.targets.tier import DEFAULT_NIC_ENTRIES

    target = NicChoice.of(target, None, None, None, hardware_meters=hardware_meters).target
    recipe = Recipe(name, configuration.gather(config_file, assignments or []), assume=True)
    result = explanation.explain(
        recipe.build(),
        target,
        DEFAULT_NIC_ENTRIES if nic_entries is None else nic_entries,
        hardware_meters=hardware_meters,
    )
    if as_json:
        display.print_json({"name": name, "settings": recipe.settings} | asdict(result))
    elif code:
        print(result.code, end="")
    else:
        print(f"{name}: {recipe.summary}".rstrip(": "))
        _print_settings(recipe.settings, recipe.assumed)
        _print_explanation(result)
        if result.switch:
            print(f"\nOn the doca target\n{_describe_switch(result.switch)}")
        elif target == "nfp":
            print("\nOn the nfp target\n  `lateen plan` shows what the card holds and does.")
        else:
            print(f"\nOn the xdp target\n{_describe_offload(result)}")
        if target in ("python", "soft"):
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
    print(
        f"\nMemory\n  {display.size(result.memory_bytes)} when full; pages are taken on first use"
    )
    print(f"\nDrops\n  {', '.join(result.drops) or 'none'}")
    print(f"\nWorkers\n{_describe_sharding(result)}")


def _describe_offload(result: "Explanation") -> str:
    if (offload := result.offload) is None:
        return f"  It cannot run there: {result.no_offload_because}"
    held = display.table((f"    {name}", what) for name, what in offload.state.items())
    reasons = [f"    {reason}: {' '.join(lines)}" for reason, lines in offload.on_host.items()]
    return "\n".join(
        [
            f"  The NIC has {display.size(offload.memory_bytes)}:\n{held or '    no state'}",
            "  A packet goes to the host tier if it is not plain TCP or UDP, if its entry is not",
            "  resident, or if it comes to one of these lines:",
            *(reasons or ["    none"]),
        ]
    )


def _describe_switch(switch: "SwitchSummary") -> str:
    lines = ["  Pipes"]
    for pipe in switch.pipes:
        parts = [
            f"{verb} {', '.join(pipe[verb])}" for verb in ("matches", "rewrites") if pipe[verb]
        ]
        parts += (verb for verb in ("encapsulates", "meters") if pipe[verb])
        lines.append(f"    {pipe['name']}: {'; '.join([*parts, 'counts'])}")
    lines += ["    none"] * (not switch.pipes)
    paths = display.table((f"    {path['verdict_at']}", _fate_of(path)) for path in switch.paths)
    reasons = [f"    {reason}: {' '.join(places)}" for reason, places in switch.on_host.items()]
    return "\n".join(
        [
            *lines,
            f"  Paths, by the line of their verdict\n{paths}",
            "  A packet goes to the Arm cores if it is not plain TCP or UDP in mid-stream, if its",
            "  flow has no rule, or if it comes to one of these lines:",
            *(reasons or ["    none"]),
        ]
    )


def _fate_of(path: dict[str, Any]) -> str:
    if path["offloaded"]:
        return f"offloaded ({', '.join(path['offloaded'])})"
    if path["because"]:
        return f"Arm cores: {path['prevented_at']}: {path['because']}"
    return "Arm cores: only other frames come here"


def _describe_sharding(result: "Explanation") -> str:
    if result.sharding is None:
        return f"  It runs on one worker, for want of a sharding key: {result.one_worker_because}."
    rows = [(f"  {name}", split) for name, split in result.sharding.items()]
    return display.table(rows) or "  Packets share no state, so any worker can take any packet."


def _describe_state(state: "StateSummary") -> str:
    memory = display.size(state.bytes)
    if state.entries and state.entries > 1:
        memory = f"{state.entries:,} entries of {state.bytes / state.entries:.0f} bytes, {memory}"
    uses = [(f"    {verb}", " ".join(lines)) for verb, lines in state.accesses.items()]
    return "\n".join(filter(None, (f"  {state.name}: {state.kind}; {memory}", display.table(uses))))
