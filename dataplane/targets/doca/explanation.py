"""What `lateen explain` says of an NF's pipes."""

from typing import Any

from dataplane.targets.doca.lowering.pipeline import WIDEST_MATCH, Pipeline
from dataplane.targets.target import Offload


def explain(pipeline: Pipeline) -> Offload:
    pipes = [
        {"name": pipe.kind.name, "matches": pipe.matches, "rewrites": pipe.rewrites}
        | {"encapsulates": pipe.wraps, "meters": pipe.polices}
        for pipe in pipeline.pipes
    ]
    paths = [
        {"verdict_at": str(at), "offloaded": kinds}
        | {"prevented_at": obstacle and str(obstacle.at), "because": obstacle and obstacle.reason}
        for at, kinds, obstacle in pipeline.paths
    ]
    on_host: dict[str, list[str]] = {}
    for reason, line in dict.fromkeys((each.reason, str(each.at)) for each in pipeline.obstacles):
        on_host.setdefault(reason, []).append(line)
    too_wide = {
        pipe.kind.name: f"it would match {pipe.width} bytes, and the switch can {WIDEST_MATCH}"
        for pipe in pipeline.too_wide
    }
    lines = [
        "Pipes",
        *(list(map(_pipe_text, pipes)) or ["  none"] * (not too_wide)),
        *(f"  {name}: none, since {why}" for name, why in too_wide.items()),
        "Paths, by the line of their verdict",
        *(f"  {path['verdict_at']}  {_fate_of(path)}" for path in paths),
        "A packet goes to the Arm cores if it is not plain TCP or UDP in mid-stream, if its",
        "flow has no rule, or if it comes to one of these lines:",
        *([f"  {reason}: {' '.join(places)}" for reason, places in on_host.items()] or ["  none"]),
    ]
    fields = {"pipes": pipes, "paths": paths, "on_host": on_host, "too_wide": too_wide}
    return Offload(lines, {"switch": fields})


def _pipe_text(pipe: dict[str, Any]) -> str:
    parts = [f"{verb} {', '.join(pipe[verb])}" for verb in ("matches", "rewrites") if pipe[verb]]
    parts += (verb for verb in ("encapsulates", "meters") if pipe[verb])
    return f"  {pipe['name']}: {'; '.join([*parts, 'counts'])}"


def _fate_of(path: dict[str, Any]) -> str:
    if path["offloaded"]:
        return f"offloaded ({', '.join(path['offloaded'])})"
    if path["because"]:
        return f"Arm cores: {path['prevented_at']}: {path['because']}"
    return "Arm cores: only other frames come here"
