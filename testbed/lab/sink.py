"""The cheapest end for a flood."""

from dataplane.bpf import toolchain
from dataplane.bpf.assembly import Assembly
from dataplane.bpf.attachment import MODES
from dataplane.bpf.maps import PerCpu
from dataplane.bpf.programs import Action, Kind, Link, Point, Program
from testbed.lab.namespaces import Host

_TC_DROP = 2


class Sink:
    """Counts and drops all that an interface of a lab's host receives, at XDP or at tc."""

    def __init__(self, host: Host, interface: str, kind: Kind) -> None:
        asm, drop = Assembly(), int(Action.DROP) if kind == Kind.XDP else _TC_DROP
        asm.add_to(asm.own_words("count", drop), 0, 1)
        asm.finish(drop)
        self._count = PerCpu.create("count", 1)
        program = Program.load(
            "sink", toolchain.compile_text(asm.text()), {"count": self._count}, kind
        )
        place = (Point.XDP, MODES["native"]) if kind == Kind.XDP else (Point.TC_INGRESS, 0)
        index = host.link(interface)["index"]
        with host.entered():
            self._link = Link.create(program, index, *place)

    def received(self) -> int:
        return self._count.totals()[0]
