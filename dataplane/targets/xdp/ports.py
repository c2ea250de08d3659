"""An NF's programs for live ports."""

import zlib
from pathlib import Path

from dataplane.bpf import toolchain
from dataplane.bpf.maps import Block, Map, PerCpu
from dataplane.bpf.programs import Program
from dataplane.targets.gate.host import Doorkeeper, lobby_layout
from dataplane.targets.xdp import stations
from dataplane.targets.xdp.codegen.live import BumpWriter, RouterWriter, gate_source
from dataplane.targets.xdp.counts import NicCounts
from dataplane.targets.xdp.design import Design
from dataplane.targets.xdp.pins import pinned_or_new
from dataplane.targets.xdp.stations import Stations


class PortPrograms:
    """With a `folder` of pins, they share the lobby and the stations with the last version's."""

    def __init__(
        self, design: Design, memory: Block, folder: Path | None = None, *, is_routed: bool = False
    ) -> None:
        self._reasons = design.program.reasons
        self._shared = Stations(folder)
        self.tally = PerCpu.create("tally", stations.tally_words(self._reasons))
        lobby = _lobby(folder)
        self.doorkeeper = Doorkeeper(lobby.memory)
        maps: dict[str, Map] = {"memory": memory, "lobby": lobby, "tally": self.tally}
        maps |= self._shared.maps
        self.program = design.load(maps, RouterWriter if is_routed else BumpWriter)
        self._gate = Program.load("gate", toolchain.build("gate", gate_source), maps)

    def open_gate(self) -> None:
        self._shared.jumps[stations.LAST] = self._gate

    def counts(self) -> NicCounts:
        return NicCounts.read(self.tally, self._reasons)


def _lobby(folder: Path | None) -> Block:
    def create() -> Block:
        return Block.create("lobby", lobby_layout().size)

    if folder is None:
        return create()
    # Another version of Lateen may lay it out in another way.
    return pinned_or_new(
        folder / f"lobby-{zlib.crc32(repr(lobby_layout()).encode())}", Block, create
    )
