"""The base class of every NF."""

import inspect
from typing import Any, ClassVar

from dataplane.language.controller import Controller, Report
from dataplane.language.packets.packet import Packet
from dataplane.language.settings import Settings
from dataplane.language.verdicts import Verdict

#: Methods, and the other names by which an NF may define or call them.
_ALIASES = (("export_state", "bequest"), ("import_state", "inherit"))


class NetworkFunction:
    """`__init__` is ordinary Python, run once. `process`, and all that it calls, is compiled."""

    Config: ClassVar[type[Settings]] = Settings
    #: In a wrapper that is no part of what is deployed, the prefix of the real NF's state.
    _inner_path: ClassVar[str] = ""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        for names in _ALIASES:
            own = next(vars(base) for base in cls.__mro__ if vars(base).keys() & names)
            for missing, present in (names, names[::-1]):
                if missing not in own:
                    setattr(cls, missing, own[present])

    def __init__(self, config: Any) -> None:
        self.config = config

    def process(self, packet: Any) -> Verdict:
        raise NotImplementedError("an NF needs a method `process(self, packet) -> Verdict`")

    def is_returning(self, packet: Any) -> bool:
        """Whether a packet is addressed to what this NF sent, and so crosses a chain backwards."""
        return False

    def report(self) -> Report:
        """What a user should see of the NF's state. It is ordinary Python."""
        return {}

    def make_controller(self) -> Controller[Any] | None:
        """The NF's own control logic, for a replay or a deployment to run."""
        return None

    def export_state(self) -> Any:
        """What the next version of a deployment needs to make sense of this one's entries.

        It is ordinary Python, run once before the first packet, and returns what JSON can hold.
        """
        return None

    def import_state(self, state: Any) -> None:
        """Take what the last version exported, before its entries are passed to `on_import`."""

    bequest, inherit = export_state, import_state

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
    if verdict.dropped:
        return verdict
    return packet._finish()
