"""Unit-testing an NF with scapy packets.

bench = Harness(Nat, public="203.0.113.1")
result = bench.send(Ether() / IP(src="10.0.0.2", dst="192.0.2.1") / UDP())
assert result.packet[IP].src == "203.0.113.1"
"""

from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from dataplane import targets
from dataplane.errors import LateenError
from dataplane.language.bits import SECOND
from dataplane.language.function import NetworkFunction
from dataplane.language.packets.numbers import Link
from dataplane.ports.batch import Batch, Frame

__all__ = ["Harness", "Result"]

Function = TypeVar("Function", bound=NetworkFunction)

_LINKS = {
    "Ether": Link.ETHERNET,
    "Dot3": Link.ETHERNET,
    "IP": Link.RAW,
    "IPv6": Link.RAW,
    "Loopback": Link.NULL,
    "CookedLinux": Link.LINUX_SLL,
    "CookedLinuxV2": Link.LINUX_SLL2,
    "bytes": Link.ETHERNET,
}


@dataclass(frozen=True)
class Result:
    #: Why the packet was dropped, or None.
    reason: str | None
    #: What was forwarded, as bytes and in the form in which it was sent. None for a drop.
    data: bytes | None
    packet: Any

    @property
    def forwarded(self) -> bool:
        return self.reason is None

    @property
    def dropped(self) -> bool:
        return self.reason is not None


class Harness(Generic[Function]):
    """Runs an NF with these settings. Its tables, registers and counters are in `nf`."""

    def __init__(
        self, function: type[Function], /, target: str = "python", seed: int = 0, **settings: Any
    ) -> None:
        self.nf = function(function.Config(**settings))
        self._engine = targets.start(self.nf, target, seed)
        self._time = 0

    def wait(self, seconds: float) -> None:
        """Let time pass. Entries that are due expire before the next packet."""
        self._time += round(seconds * SECOND)

    def send(self, packet: Any, wire_length: int | None = None) -> Result:
        """Process a scapy packet, or an Ethernet frame's bytes."""
        link = _LINKS.get(type(packet).__name__)
        if link is None:
            raise LateenError(f"a packet begins with one of {', '.join(_LINKS)}")
        batch = Batch.of([Frame(bytes(packet), self._time, link, wire_length)])
        self._engine.process(batch)
        (descriptor,) = batch
        if descriptor.verdict:
            return Result(self._engine.reasons[descriptor.verdict - 1], None, None)
        return Result(None, descriptor.data, _dissect(type(packet), link, descriptor.data))

    @property
    def drops(self) -> dict[str, int]:
        return self._engine.drops()


def _dissect(sent_as: type, link: Link, data: bytes) -> Any:
    if link != Link.RAW:
        return sent_as(data)
    # Encapsulation may have changed the version.
    from scapy.layers.inet6 import IPv46

    return IPv46(data)
