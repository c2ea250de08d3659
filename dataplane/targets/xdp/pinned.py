"""What a version of a deployment leaves in its NIC's memory, for the next to take over.

The program goes on without its host, so its entries may be newer than the state file's.
"""

import json
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from dataplane.bpf.maps import Block, PerCpu
from dataplane.bpf.pins import Pins
from dataplane.ports.counts import Counts
from dataplane.state.statefile import STATE_FILE, State
from dataplane.targets.xdp import memory, stats
from dataplane.targets.xdp.memory import OffloadLayout

if TYPE_CHECKING:
    from dataplane.targets.xdp.tier import XdpTier

VERSION = 2
#: The pinned names of the description, the memory and the counts.
_PINS = ("plan", "memory", "tally")
# Far longer than a program takes over a packet.
_LAST_PACKET = 0.002


def pin_program(home: Path, tier: "XdpTier", counted: PerCpu) -> None:
    design, folder = tier.design, Pins.of_home(home).of_deployment(home.name)
    paths = {state: path for path, state in design.program.states.items()}
    plan = {
        "version": VERSION,
        "state_file": (home / STATE_FILE).stat().st_ino,
        "reasons": design.program.reasons,
        "ports": tier.site.interfaces,
        "shelves": {
            paths[table]: offloaded for table, offloaded in design.layout.offload_tables.items()
        },
        "counters": {
            paths[each]: design.layout.registers[each] for each in design.offload.counters
        },
    }
    text = json.dumps(plan).encode()
    described = Block.create("plan", len(text))
    described.memory.view[:] = text
    # The plan is last, so that it never describes other maps.
    _unpin(folder)
    for name, each in zip(_PINS[::-1], (counted, tier.block, described), strict=True):
        each.pin(folder / name)


def _unpin(folder: Path) -> None:
    for name in _PINS:
        (folder / name).unlink(missing_ok=True)


class PinnedProgram:
    def __init__(self, home: Path, plan: dict[str, Any], block: Block, counted: PerCpu) -> None:
        self._home, self._plan, self._block, self._stats = home, plan, block, counted
        self._words = np.frombuffer(block.memory.view, np.uint64)

    @classmethod
    def find(cls, home: Path) -> Self | None:
        folder = Pins.of_home(home).of_deployment(home.name)
        described, block = (Block.pinned_at(folder / name) for name in _PINS[:2])
        counted = PerCpu.pinned_at(folder / _PINS[2])
        if not (described and block and counted):
            return None
        plan = json.loads(bytes(described.memory.view))
        return cls(home, plan, block, counted) if plan["version"] <= VERSION else None

    def counts(self) -> Counts:
        time.sleep(_LAST_PACKET)
        return stats.read(
            self._stats, *(self._plan[key] for key in ("reasons", "ports", "version"))
        )

    def forget(self) -> None:
        _unpin(Pins.of_home(self._home).of_deployment(self._home.name))

    def recover(self, former: State, now: int) -> dict[str, NDArray[Any]]:
        """Packets that change nothing still flow. The others wait for the next host."""
        self._words[memory.IS_FROZEN // 8] = 1
        time.sleep(_LAST_PACKET)
        if self._plan["state_file"] != (self._home / STATE_FILE).stat().st_ino:
            return {}
        for name, offset in self._plan["counters"].items():
            counts = np.frombuffer(former.bytes_of(former.description.registers[name]), np.uint64)
            counts += self._words[offset // 8 :][: len(counts)]
        return {
            name: self._recover_table(former, name, OffloadLayout(*offloaded), now)
            for name, offloaded in self._plan["shelves"].items()
        }

    def _recover_table(
        self, former: State, name: str, offloaded: OffloadLayout, now: int
    ) -> NDArray[Any]:
        form = former.description.tables[name].format
        on_host = former.slots(former.description.tables[name])
        entries = self._words[offloaded.entries // 8 :][
            : (offloaded.capacity + 1) * offloaded.stride // 8
        ]
        entries = entries.reshape(offloaded.capacity + 1, -1)
        # One that is marked as being with the host has no slot this low.
        slots = entries.view(np.uint32)[:, memory.HOST_SLOT // 4]
        entries = entries[(slots > 0) & (slots < len(on_host))]
        slots, keys = (
            entries.view(np.uint32)[:, memory.HOST_SLOT // 4],
            offloaded.value - memory.KEYS,
        )
        same = (
            entries[:, memory.KEYS // 8 : offloaded.value // 8] == on_host[slots, : keys // 8]
        ).all(1)
        same &= form.idle_times(on_host)[slots] > 0
        entries, slots = entries[same], slots[same]
        start = keys // 4 + 2 * (form.seen is not None)
        values = entries.view(np.uint32)[:, offloaded.value // 4 :][:, : form.idle - start]
        on_host.view(np.uint32)[slots, start : form.idle] = values
        if form.seen is not None:
            seen = entries[:, memory.SEEN // 8].clip(max=max(now, former.now))
            on_host[slots, form.seen] = np.maximum(on_host[slots, form.seen], seen)
        return np.array(slots)
