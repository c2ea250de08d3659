"""How a deployment's programs pass a packet on to each other, and where they count it.

They share four maps: `stations` has the programs, `note` what one CPU knows of its packet, `told`
what the host says of a packet that it shows to the hooks, and `tally` each CPU's counts.
"""

from functools import partial
from pathlib import Path
from typing import Any

from dataplane.bpf.maps import Block, Jumps, Map, PerCpu
from dataplane.ports.live.layout import MAX_PORTS
from dataplane.targets.xdp.pins import pinned_or_new

MAX_HOOKS = 8
#: Places in `stations`. In an interface's own such map, the last is the NF's.
HOOKS, GATE, ALL = range(MAX_HOOKS), range(MAX_HOOKS, MAX_HOOKS + 1), range(MAX_HOOKS + 1)
LAST = MAX_HOOKS

#: Within `note`. A length of 0 means that the frame is whole.
ACTION, REASON, LENGTH, HAS_ENTRY, IS_HELD_BACK, CELLS = range(0, 48, 8)
#: The gate's room for its parser's variables, and for the first bytes of a packet.
MOST_CELLS, GLIMPSE = 256, 256
SCRATCH = CELLS + 8 * MOST_CELLS
NOTE_WORDS = (SCRATCH + GLIMPSE + 8) // 8

#: Within `told`, which has a REASON and a LENGTH too.
IS_OBSERVED, TOLD_SIZE = 0, 24

#: `tally` has packets and bytes for each way: from a port to a port, or to `NOWHERE`. Then come the
#: gate's drops, and the NF's by their codes.
NOWHERE, WAY_SIZE = MAX_PORTS, 16
WAYS = (MAX_PORTS + 1) * MAX_PORTS
SHED = WAYS * WAY_SIZE
VERDICTS = SHED + 16


def tally_words(reasons: list[str]) -> int:
    """With as much to spare as the verifier asks for."""
    return max(VERDICTS // 8 + (1 << len(reasons).bit_length()), 4 * WAYS)


class Stations:
    """Three of the maps. Pinned in a `folder`, they last from one version to the next."""

    def __init__(self, folder: Path | None) -> None:
        def shared(name: str, kind: Any, size: int) -> Any:
            create = partial(kind.create, name, size)
            return pinned_or_new(folder / name, kind, create) if folder else create()

        self.jumps: Jumps = shared("stations", Jumps, len(ALL))
        self.told: Block = shared("told", Block, TOLD_SIZE)
        note = shared("note", PerCpu, NOTE_WORDS)
        self.maps: dict[str, Map] = {"stations": self.jumps, "told": self.told, "note": note}

    def note_hooks(self) -> None:
        self.told.memory.view[IS_OBSERVED] = any(place in self.jumps for place in HOOKS)
