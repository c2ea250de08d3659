"""An NF's programs for live ports."""

import zlib
from contextlib import suppress
from functools import partial
from pathlib import Path

from dataplane.admission.control import state_layout
from dataplane.bpf import tail_calls, toolchain
from dataplane.bpf.maps import Block, Map, PerCpu
from dataplane.bpf.pins import pinned_or_new
from dataplane.bpf.programs import Program, RefusedError
from dataplane.bpf.tail_calls import TailCalls
from dataplane.targets.xdp.codegen import live
from dataplane.targets.xdp.design import FORMS, Design
from dataplane.targets.xdp.stats import stats_words

_WRITERS = (live.BumpWriter, live.RouterWriter), (live.TcBumpWriter, live.TcRouterWriter)


class PortPrograms:
    """With a `folder` of pins, they take over its admission state and its tail-call slots."""

    def __init__(
        self,
        design: Design,
        memory: Block,
        folder: Path | None = None,
        *,
        is_routed: bool = False,
        at_tc: bool = False,
    ) -> None:
        self._shared = TailCalls(folder)
        self.stats = PerCpu.create("stats", stats_words(design.program.reasons))
        state = _admission_block(folder)
        self.admission_memory = state.memory
        maps: dict[str, Map] = {"memory": memory, "admission": state, "stats": self.stats}
        maps |= self._shared.tc_maps if at_tc else self._shared.maps
        self._jumps = self._shared.tc_jumps if at_tc else self._shared.jumps
        writer, place = _WRITERS[at_tc][is_routed], live.AtTc if at_tc else live.AtXdp
        self.program = design.load(maps, writer)
        self._admission = Program.load("admission", _admission_code(place), maps, place.kind)

    def start_admission(self) -> None:
        self._jumps[tail_calls.LAST] = self._admission


def compile_ahead(design: Design, *, is_routed: bool) -> None:
    """Only the kernel that runs them can tell which place and which form will suit."""
    for writers, place in zip(_WRITERS, (live.AtXdp, live.AtTc), strict=True):
        for form in FORMS[:2]:
            with suppress(RefusedError):
                design.code(writers[is_routed], form)
        _admission_code(place)


def _admission_code(place: type[live.AtXdp]) -> bytes:
    return toolchain.build(f"{__name__} {place.kind}", partial(live.admission_source, place))


def _admission_block(folder: Path | None) -> Block:
    def create() -> Block:
        return Block.create("admission", state_layout().size)

    if folder is None:
        return create()
    # Another version of Lateen may lay it out in another way.
    return pinned_or_new(
        folder / f"admission-{zlib.crc32(repr(state_layout()).encode())}", Block, create
    )
