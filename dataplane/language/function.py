"""The base class of every NF."""

import inspect
from typing import Any, ClassVar

from dataplane.language.packets.packet import Packet
from dataplane.language.settings import Settings
from dataplane.language.verdicts import Verdict


class NetworkFunction:
    """`__init__` is ordinary Python, run once. `process`, and all that it calls, is compiled."""

    Config: ClassVar[type[Settings]] = Settings

    def __init__(self, config: Any) -> None:
        self.config = config

    def process(self, packet: Any) -> Verdict:
        raise NotImplementedError("an NF needs a method `process(self, packet) -> Verdict`")

    @property
    def _title(self) -> str:
        return type(self).__name__

    def packet_class(self) -> type[Packet]:
        """The parser to use: the `Packet` subclass that annotates `process`, if one does."""
        for declared in inspect.get_annotations(self.process, eval_str=True).values():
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
