"""Several NFs as one, which parses each packet once."""

from functools import cached_property
from itertools import combinations

from dataplane.errors import LateenError
from dataplane.language.controller import Report
from dataplane.language.function import NetworkFunction
from dataplane.language.packets.packet import Packet
from dataplane.language.verdicts import RECIRCULATE, REPLY, Verdict, forward, may_use


class Chain(NetworkFunction):
    """A packet meets the stages in order, until one drops it.

    A reply to what a stage sent meets them in reverse, as it would on a wire through them all.
    """

    def __init__(self, stages: dict[str, NetworkFunction]) -> None:
        # Under their own names, which then begin the paths of their state.
        vars(self).update({f"_{name}": stage for name, stage in stages.items()})
        self.names = tuple(stages)
        self.outwards = tuple((stage, stage.packet_class().parse) for stage in stages.values())
        self.inwards = self.outwards[::-1]
        for stage in stages.values():
            stage._chain = self
        self._port_map = self.outwards[0][0]._port_map
        self._has_egress = any(stage._has_egress for stage in stages.values())

    def process(self, packet: Packet) -> Verdict:
        if self.is_returning(packet):
            return _cross(self.inwards, packet)
        return _cross(self.outwards, packet)

    def is_returning(self, packet: Packet) -> bool:
        returning = False
        for stage, _ in self.outwards:
            returning = returning or stage.is_returning(packet)
        return returning

    def answers_directly(self, packet: Packet) -> bool:
        directly = False
        for stage, _ in self.outwards:
            directly = directly or stage.answers_directly(packet)
        return directly

    def report(self) -> Report:
        return {
            f"{name}: {title}": rows
            for name, stage in self.stages().items()
            for title, rows in stage.report().items()
        }

    def stages(self) -> dict[str, NetworkFunction]:
        return {name: stage for name, (stage, _) in zip(self.names, self.outwards, strict=True)}

    def packet_class(self) -> type[Packet]:
        return self.merged_packet

    @cached_property
    def merged_packet(self) -> type[Packet]:
        """A packet with every stage's own headers. Each stage parses them when its turn comes."""
        classes = dict.fromkeys(stage.packet_class() for stage, _ in self.outwards)
        bases = [c for c in classes if not any(issubclass(o, c) for o in classes if o is not c)]
        for first, second in combinations(bases, 2):
            for name in _own_names(first, second) & _own_names(second, first):
                raise LateenError(
                    f"the packets {first.__name__} and {second.__name__} both have `{name}`, "
                    "so their NFs cannot be chained. Rename one."
                )
        return type("ChainPacket", tuple(bases), {"parse": Packet.parse})

    def _egress_stage(self, packet: Packet) -> Verdict:
        for stage, _ in self.outwards:
            verdict = stage._egress_stage(packet)
            if verdict != forward():
                return verdict
        return forward()

    def _parse_copy(self, packet: Packet) -> None:
        for _, parse in self.outwards:
            parse(packet)

    @property
    def _title(self) -> str:
        return ", ".join(stage._title for stage, _ in self.outwards)


def stages_of(nf: NetworkFunction) -> dict[str, NetworkFunction]:
    """An NF that is not a chain is one stage, without a name."""
    return nf.stages() if isinstance(nf, Chain) else {"": nf}


def reshaped_state(nf: NetworkFunction) -> tuple[str, ...]:
    """Of all its stages. A list that is indexed at run time belongs to none."""
    return tuple(
        pattern if pattern.startswith("constants") else f"{name}.{pattern}".lstrip(".")
        for name, stage in stages_of(nf).items()
        for pattern in stage.reshaped_state
    )


def _cross(stages: tuple[tuple[NetworkFunction, object], ...], packet: Packet) -> Verdict:
    """The last stage that chooses a port decides. One that turns the packet back is the last."""
    chosen = forward()
    for stage, parse in stages:
        if packet._fault:
            # An earlier stage's edit failed, and the packet is about to be dropped for that.
            return forward()
        parse(packet)  # type: ignore[operator]
        verdict = stage.process(packet)
        if verdict.dropped:
            return verdict
        if may_use(verdict) and verdict._way:
            if verdict._way in (REPLY, RECIRCULATE):
                return verdict
            chosen = verdict
    return chosen


def _own_names(cls: type[Packet], other: type[Packet]) -> set[str]:
    unshared = (base for base in cls.__mro__ if base not in other.__mro__)
    names = {
        name for base in unshared for name in (*vars(base), *vars(base).get("__annotations__", ()))
    }
    return {name for name in names if not name.startswith("__")} - {
        "parse",
        "_declared",
        "_integers",
    }
