"""The base class of every NF."""

import inspect
from collections.abc import Callable
from functools import cached_property
from typing import Any, ClassVar, TypeVar

from dataplane.errors import LateenError
from dataplane.language.controller import Controller, Report
from dataplane.language.departure import depart
from dataplane.language.packets.packet import Packet
from dataplane.language.port_map import PortMap, current_ports, roles_of
from dataplane.language.settings import Settings
from dataplane.language.verdicts import Verdict, forward, may_use

Method = TypeVar("Method", bound=Callable[..., Verdict])

#: Methods, and the other names by which an NF may define or call them.
_ALIASES = (("export_state", "bequest"), ("import_state", "inherit"))


def egress(method: Method) -> Method:
    """Make a method the egress stage, which runs for each copy once its port is chosen."""
    method.is_egress = True  # type: ignore[attr-defined]
    return method


class NetworkFunction:
    """`__init__` is ordinary Python, run once. `process`, and all that it calls, is compiled."""

    Config: ClassVar[type[Settings]] = Settings
    #: Patterns for state that an earlier version had in another shape. A stored plan or state file
    #: that has it that way is no mistake, and loses nothing.
    reshaped_state: ClassVar[tuple[str, ...]] = ()
    #: In a wrapper that is no part of what is deployed, the prefix of the real NF's state.
    _inner_path: ClassVar[str] = ""
    _chain: "NetworkFunction | None" = None
    _has_egress = False
    _egress_name: ClassVar[str] = ""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        for names in _ALIASES:
            own = next(vars(base) for base in cls.__mro__ if vars(base).keys() & names)
            for missing, present in (names, names[::-1]):
                if missing not in own:
                    setattr(cls, missing, own[present])
        marked = {n for n, each in vars(cls).items() if getattr(each, "is_egress", None) is True}
        if len(marked | {cls._egress_name} - {""}) > 1:
            raise LateenError(f"{cls.__name__} can have only one method with @egress")
        if marked:
            cls._has_egress, cls._egress_name = True, marked.pop()

    def __init__(self, config: Any) -> None:
        self.config = config

    def process(self, packet: Any) -> Verdict:
        raise NotImplementedError("an NF needs a method `process(self, packet) -> Verdict`")

    def port_named(self, role: str | int, *, optional: bool = False) -> int | None:
        """For `__init__`: the number of the port with this role or number.

        Without one it is None, if it is `optional` or the NF was given no ports to leave by.
        """
        ports = self._port_map
        return ports.require(role) if ports.is_closed and not optional else ports.number_of(role)

    def all_ports(self) -> tuple[int, ...]:
        """Their numbers, in order."""
        return self._port_map.numbers

    def is_returning(self, packet: Any) -> bool:
        """Whether a packet is addressed to what this NF sent, and so crosses a chain backwards."""
        return False

    def answers_directly(self, packet: Any) -> bool:
        """Whether it sends this packet where the replies will not come back through it."""
        return False

    def is_one_way(self, packet: Any) -> bool:
        """Whether this NF, or any that is chained with it, `answers_directly`."""
        return (self if self._chain is None else self._chain).answers_directly(packet)

    def reconfigure(self, config: Any) -> None:
        """Take in a change of `Live` settings. All that it writes to state takes effect at once.

        Unless an NF defines it, `__init__` runs on a copy, whose state is then taken over.
        """
        raise NotImplementedError

    def report(self) -> Report:
        """What a user should see of the NF's state. It is ordinary Python."""
        return {}

    def make_controller(self) -> Controller[Any] | None:
        """The NF's own control logic, for a replay or a deployment to run."""
        return None

    def export_state(self) -> Any:
        """What the next version of a deployment needs to make sense of this one's entries.

        It is ordinary Python, run before the first packet and after `reconfigure`, and returns
        what JSON can hold.
        """
        return None

    def import_state(self, state: Any) -> None:
        """Take what the last version exported, before its entries are passed to `on_import`."""

    bequest, inherit = export_state, import_state

    @cached_property
    def _port_map(self) -> PortMap:
        return current_ports().with_roles(roles_of(type(self)))

    def _egress_stage(self, packet: Packet) -> Verdict:
        return getattr(self, self._egress_name)(packet) if self._egress_name else forward()

    def _parse_copy(self, packet: Packet) -> None:
        """Its own headers, in a copy."""
        packet.parse()

    @property
    def _title(self) -> str:
        return type(self).__name__

    @property
    def _takes_packet(self) -> Any:
        return self.process

    def packet_class(self) -> type[Packet]:
        """The parser to use: the `Packet` subclass that annotates `process`, if one does."""
        for declared in inspect.get_annotations(self._takes_packet, eval_str=True).values():
            if isinstance(declared, type) and issubclass(declared, Packet):
                return declared
        return Packet


def run(nf: NetworkFunction, packet: Packet) -> Verdict:
    """Everything that follows the standard parser. Each target runs or compiles this."""
    packet.parse()
    verdict = nf.process(packet)
    if may_use(verdict) or nf._has_egress:
        return depart(nf, packet, verdict)
    if verdict.dropped:
        return verdict
    return packet._finish()
