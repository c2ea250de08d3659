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
from dataplane.targets.soft.durable.statefile import State
from dataplane.targets.xdp import memory
from dataplane.targets.xdp.counts import NicCounts
from dataplane.targets.xdp.memory import ShelfLayout

if TYPE_CHECKING:
    from dataplane.targets.xdp.design import Design

VERSION = 1
_PINS = ("plan", "memory", "tally")
# Far longer than a program takes over a packet.
_LAST_PACKET = 0.002


def bequeath(
    folder: Path, design: "Design", block: Block, tally: PerCpu, state_file: Path, ports: list[str]
) -> None:
    paths = {state: path for path, state in design.program.states.items()}
    plan = {
        "version": VERSION,
        "state_file": state_file.stat().st_ino,
        "reasons": design.program.reasons,
        "ports": ports,
        "shelves": {paths[table]: shelf for table, shelf in design.layout.shelves.items()},
        "counters": {
            paths[each]: design.layout.registers[each] for each in design.offload.counters
        },
    }
    text = json.dumps(plan).encode()
    described = Block.create("plan", len(text))
    described.memory.view[:] = text
    # The plan is last, so that it never describes other maps.
    forget(folder)
    for name, each in (("memory", block), ("tally", tally), ("plan", described)):
        each.pin(folder / name)


def forget(folder: Path) -> None:
    for name in _PINS:
        (folder / name).unlink(missing_ok=True)


class Legacy:
    def __init__(self, plan: dict[str, Any], block: Block, tally: PerCpu) -> None:
        self._plan, self._block, self._tally = plan, block, tally
        self._words = np.frombuffer(block.memory.view, np.uint64)
        self.ports: list[str] = plan["ports"]

    @classmethod
    def find(cls, folder: Path) -> Self | None:
        if not folder.is_dir():
            return None
        described, block = (Block.pinned_at(folder / name) for name in ("plan", "memory"))
        tally = PerCpu.pinned_at(folder / "tally")
        if not (described and block and tally):
            return None
        plan = json.loads(bytes(described.memory.view))
        return cls(plan, block, tally) if plan["version"] == VERSION else None

    def counts(self) -> NicCounts:
        """Once another program has taken its place."""
        time.sleep(_LAST_PACKET)
        return NicCounts.read(self._tally, self._plan["reasons"])

    def salvage(self, former: State, state_file: Path) -> dict[str, NDArray[Any]]:
        """Freeze the NIC, and bring `former` up to date. Return the slots that were resident.

        Packets that change nothing still flow. The others wait for the next host.
        """
        self._words[memory.IS_FROZEN // 8] = 1
        time.sleep(_LAST_PACKET)
        if self._plan["state_file"] != state_file.stat().st_ino:
            return {}
        for name, offset in self._plan["counters"].items():
            counts = np.frombuffer(former.bytes_of(former.description.registers[name]), np.uint64)
            counts += self._words[offset // 8 :][: len(counts)]
        return {
            name: self._salvage_shelf(former, name, ShelfLayout(*shelf))
            for name, shelf in self._plan["shelves"].items()
        }

    def _salvage_shelf(self, former: State, name: str, shelf: ShelfLayout) -> NDArray[Any]:
        form = former.description.tables[name].format
        on_host = former.slots(former.description.tables[name])
        entries = self._words[shelf.entries // 8 :][: (shelf.capacity + 1) * shelf.stride // 8]
        entries = entries.reshape(shelf.capacity + 1, -1)
        # One that is marked as being with the host has no slot this low.
        slots = entries.view(np.uint32)[:, memory.HOST_SLOT // 4]
        entries = entries[(slots > 0) & (slots < len(on_host))]
        slots, keys = entries.view(np.uint32)[:, memory.HOST_SLOT // 4], shelf.value - memory.KEYS
        same = (entries[:, memory.KEYS // 8 : shelf.value // 8] == on_host[slots, : keys // 8]).all(
            1
        )
        same &= form.idle_times(on_host)[slots] > 0
        entries, slots = entries[same], slots[same]
        start = keys // 4 + 2 * (form.seen is not None)
        values = entries.view(np.uint32)[:, shelf.value // 4 :][:, : form.idle - start]
        on_host.view(np.uint32)[slots, start : form.idle] = values
        if form.seen is not None:
            seen = entries[:, memory.SEEN // 8].clip(max=max(time.time_ns(), former.now))
            on_host[slots, form.seen] = np.maximum(on_host[slots, form.seen], seen)
        return np.array(slots)
