"""How a deployment's programs pass a packet on to each other.

They share three maps: `tail_calls` has the programs, `note` what one CPU knows of its packet, and
`told` what the host says of a packet that it shows to the hooks.
"""

from functools import partial
from pathlib import Path
from typing import Any

from dataplane.bpf.maps import WITHOUT_FRAGS, Block, Jumps, Map, PerCpu
from dataplane.bpf.pins import pinned_or_new

MAX_HOOKS = 8
#: Places in `tail_calls`. In an interface's own such map, the last is the NF's.
HOOKS, ADMISSION, ALL = range(MAX_HOOKS), range(MAX_HOOKS, MAX_HOOKS + 1), range(MAX_HOOKS + 1)
LAST = MAX_HOOKS

#: Within `note`. A length of 0 means that the frame is whole.
ACTION, REASON, LENGTH, HAS_ENTRY, IS_HELD_BACK, CELLS = range(0, 48, 8)
#: Admission control's room for its parser's variables, and for the first bytes of a packet.
MOST_CELLS, HEAD_SIZE = 256, 256
SCRATCH = CELLS + 8 * MOST_CELLS
NOTE_WORDS = (SCRATCH + HEAD_SIZE + 8) // 8

#: Within `told`, which has a REASON and a LENGTH too.
IS_OBSERVED, TOLD_SIZE = 0, 24


def xdp_slots(folder: Path) -> Jumps:
    """A deployment's or an interface's.

    Programs that take frags cannot go on to those of version 0.1, which do not. So none of a
    daemon's programs takes them while it has any slots from that version.
    """
    name = WITHOUT_FRAGS if any(folder.parents[1].glob(f"*/*/{WITHOUT_FRAGS}")) else "slots"
    return pinned_or_new(folder / name, Jumps, partial(Jumps.create, name, len(ALL)))


class TailCalls:
    """The maps. Pinned in a `folder`, they last from one version to the next."""

    def __init__(self, folder: Path | None) -> None:
        def shared(name: str, kind: Any, size: int) -> Any:
            create = partial(kind.create, name, size)
            return pinned_or_new(folder / name, kind, create) if folder else create()

        self.jumps: Jumps = xdp_slots(folder) if folder else Jumps.create("slots", len(ALL))
        #: A program can go on only to one of its own kind.
        self.tc_jumps: Jumps = shared("tc-slots", Jumps, len(ALL))
        self.told: Block = shared("told", Block, TOLD_SIZE)
        note = shared("note", PerCpu, NOTE_WORDS)
        self.maps: dict[str, Map] = {"tail_calls": self.jumps, "told": self.told, "note": note}
        self.tc_maps = self.maps | {"tail_calls": self.tc_jumps}

    def remove_hook(self, place: int) -> None:
        del self.jumps[place]
        del self.tc_jumps[place]
        self.note_hooks()

    def note_hooks(self) -> None:
        self.told.memory.view[IS_OBSERVED] = any(place in self.jumps for place in HOOKS)
