"""`lateen overload`."""

import json
from dataclasses import asdict
from typing import TYPE_CHECKING

from controlplane.cli import display, options, remote

if TYPE_CHECKING:
    from controlplane.client import Overload


@remote.command
def overload(
    connect: remote.Connect,
    name: remote.Name,
    config_file: options.ConfigFile = None,
    assignments: options.Assignments = None,
    as_json: options.Json = False,
) -> None:
    """Show a deployment's load and its episodes of overload, or set its policy for them."""
    from dataplane.loading import configuration

    policy = configuration.read_file(config_file) if config_file else None
    changes = configuration.gather(None, assignments or [])
    with connect() as client:
        result = client.overload(name, changes, policy=policy)
    document = asdict(result)
    for episode in document["episodes"]:
        episode.update({end: episode[end] and episode[end].isoformat() for end in ("start", "end")})
    display.print_result(document if as_json else _as_text(name, result))


def _as_text(name: str, result: "Overload") -> str:
    facts = {
        "queue delay": f"{1e3 * result.queue_delay_seconds:.1f} ms",
        "host tier busy": f"{result.utilisation:.0%}",
        **{key: json.dumps(value) for key, value in (result.policy or {}).items()},
    }
    episodes = [
        {
            "start": f"{each.start.astimezone():%F %T}",
            "lasted": f"{(each.end - each.start).total_seconds():.1f} s" if each.end else "so far",
            "peak delay": f"{1e3 * each.peak_delay_seconds:.0f} ms",
            "shed, of new flows": each.shed_new,
            "of established flows": each.shed_established,
        }
        for each in result.episodes
    ]
    listed = display.records(episodes, most=len(episodes)) if episodes else "  none"
    rows = display.table((f"  {label}", fact) for label, fact in facts.items())
    return f"{name}: {result.level}\n{rows}\n\nepisodes\n{listed}"
