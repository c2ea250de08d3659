"""A deployment's attachment to an interface's tc ingress.

A port's ring would get each packet before tc does. So a filter on its sockets refuses them, and tc
sends those that are for the host in again, with a mark. The filter notes on its CPU what it did,
so no packet is lost or doubled while it is switched on or off.
"""

import socket
import time
from contextlib import suppress
from pathlib import Path

from dataplane.bpf import skb, toolchain
from dataplane.bpf.assembly import Assembly
from dataplane.bpf.maps import Block, Jumps, Map, PerCpu
from dataplane.bpf.pins import pinned_or_new
from dataplane.bpf.programs import Kind, Link, Point, Program, TcAction
from dataplane.errors import UnsupportedError

# Far longer than a packet takes from the filter to tc.
_LAST_PACKET = 0.002
_WHOLE = 0x7FFFFFFF


class TcAttachment:
    """Its pins are in `folder`."""

    def __init__(self, folder: Path, interface: str) -> None:
        self._folder, self._interface = folder, interface
        self._slot = pinned_or_new(folder / "slot", Jumps, lambda: Jumps.create("slot", 1))
        self._is_on = pinned_or_new(folder / "is_on", Block, lambda: Block.create("is_on", 8))
        note = pinned_or_new(folder / "in_ring", PerCpu, lambda: PerCpu.create("in_ring", 1))
        self._maps: dict[str, Map] = {"slot": self._slot, "is_on": self._is_on, "in_ring": note}
        #: The ports' sockets must have it before this is attached.
        self.filter = Program.load(
            "ring", toolchain.build("ring filter", _filter), self._maps, Kind.SOCKET_FILTER
        )

    def attach(self) -> None:
        """To the interface that has the name now."""
        try:
            index, link = (
                socket.if_nametoindex(self._interface),
                Link.pinned_at(self._folder / "tc"),
            )
            if link is None or link.interface_index != index:
                code = toolchain.build("tc dispatcher", _dispatcher)
                program = Program.load("dispatcher", code, self._maps, Kind.TC)
                Link.at_tc(program, index, Point.TC_INGRESS).pin(self._folder / "tc")
        except OSError as error:
            problem = error.strerror or error
            raise UnsupportedError(f"cannot attach to tc on {self._interface}: {problem}") from None

    def run(self, program: Program) -> None:
        self._slot[0] = program
        self._is_on.memory.view[0] = 1


def check() -> None:
    """Before a program is compiled in vain. No interface has the index 0."""
    program = Program.load("probe", toolchain.build("tc probe", _probe), {}, Kind.TC)
    with suppress(OSError):
        Link.at_tc(program, 0, Point.TC_INGRESS)


def is_on(folder: Path) -> bool:
    switch = Block.pinned_at(folder / "is_on")
    return bool(switch and switch.memory.view[0])


def detach(folder: Path) -> None:
    """Whatever is pinned there. The sockets' filter then accepts every packet."""
    if switch := Block.pinned_at(folder / "is_on"):
        switch.memory.view[0] = 0
        time.sleep(_LAST_PACKET)
    if link := Link.pinned_at(folder / "tc"):
        with suppress(OSError):  # It may have gone with its interface.
            link.detach()
    for pin in folder.glob("*"):
        pin.unlink()


def _probe() -> str:
    asm = Assembly()
    asm.finish(int(TcAction.NEXT))
    return asm.text()


def _filter() -> str:
    asm = Assembly()
    note = asm.own_words("in_ring", _WHOLE)
    is_off = asm.test("eq", asm.load(asm.symbol("is_on"), shared=True))
    size = asm.choose(skb.is_arriving_again(asm), _WHOLE, asm.choose(is_off, _WHOLE, 0))
    asm.store(size, note)
    asm.finish(size)
    return asm.text()


def _dispatcher() -> str:
    asm, onward = Assembly(), int(TcAction.NEXT)
    note = asm.own_words("in_ring", onward)
    is_in_ring = asm.test("ne", asm.load(note))
    asm.store(0, note)
    with asm.when(skb.is_arriving_again(asm)):
        skb.clear_mark(asm)
        asm.finish(onward)
    with asm.when(is_in_ring):
        asm.finish(onward)
    asm.go_on_to("slot", range(1))
    skb.finish_by_arriving_again(asm)
    return asm.text()
