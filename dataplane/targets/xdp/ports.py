"""An NF's programs for live ports."""

import zlib
from pathlib import Path

from dataplane.admission.control import state_layout
from dataplane.bpf import tail_calls, toolchain
from dataplane.bpf.maps import Block, Map, PerCpu
from dataplane.bpf.pins import pinned_or_new
from dataplane.bpf.programs import Program
from dataplane.bpf.tail_calls import TailCalls
from dataplane.targets.xdp.codegen.live import BumpWriter, RouterWriter, admission_source
from dataplane.targets.xdp.design import Design
from dataplane.targets.xdp.stats import stats_words


class PortPrograms:
    """With a `folder` of pins, they take over its admission state and its tail-call slots."""

    def __init__(
        self, design: Design, memory: Block, folder: Path | None = None, *, is_routed: bool = False
    ) -> None:
        self._shared = TailCalls(folder)
        self.stats = PerCpu.create("stats", stats_words(design.program.reasons))
        state = _admission_block(folder)
        self.admission_memory = state.memory
        maps: dict[str, Map] = {"memory": memory, "admission": state, "stats": self.stats}
        maps |= self._shared.maps
        self.program = design.load(maps, RouterWriter if is_routed else BumpWriter)
        self._admission = Program.load(
            "admission", toolchain.build("admission", admission_source), maps
        )

    def start_admission(self) -> None:
        self._shared.jumps[tail_calls.LAST] = self._admission


def _admission_block(folder: Path | None) -> Block:
    def create() -> Block:
        return Block.create("admission", state_layout().size)

    if folder is None:
        return create()
    # Another version of Lateen may lay it out in another way.
    return pinned_or_new(
        folder / f"admission-{zlib.crc32(repr(state_layout()).encode())}", Block, create
    )
