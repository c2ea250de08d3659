"""Unit-testing an NF with scapy packets.

bench = Harness(Nat, public="203.0.113.1")
result = bench.send(Ether() / IP(src="10.0.0.2", dst="192.0.2.1") / UDP())
assert result.packet[IP].src == "203.0.113.1"
"""

import functools
import os
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from time import CLOCK_BOOTTIME, clock_gettime
from time import time as wall_clock
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from dataplane import targets
from dataplane.errors import LateenError
from dataplane.language.bits import SECOND
from dataplane.language.function import NetworkFunction
from dataplane.language.packets.numbers import Link
from dataplane.loading.configured import ConfiguredNf
from dataplane.ports.batch import Batch, Frame
from dataplane.targets.choice import REFERENCE

__all__ = ["Harness", "Result"]

if TYPE_CHECKING:
    from typing_extensions import TypeVar as Defaulted

    Function = Defaulted("Function", bound=NetworkFunction, default=Any)
else:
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
        self,
        function: type[Function] | str | os.PathLike[str],
        /,
        target: str = REFERENCE,
        seed: int = 0,
        **settings: Any,
    ) -> None:
        """`function` is a class, or a name, chain or path as on the command line."""
        if isinstance(function, type) and issubclass(function, NetworkFunction):
            self.nf: Function = function(function.Config(**settings))
        else:
            self.nf = ConfiguredNf(function, settings).build()  # type: ignore[assignment]
        self._engine = targets.start(self.nf, target, seed)
        self._time = 0
        #: When scapy made the last packet that had no time of its own, and the clock then.
        self._unstamped = 0, 0

    def wait(self, seconds: float) -> None:
        """Let time pass. Entries that are due expire before the next packet."""
        self._time += round(seconds * SECOND)

    def send(self, packet: Any, wire_length: int | None = None) -> Result:
        """Process a scapy packet, or an Ethernet frame's bytes.

        The clock moves on to the packet's `time`, if it was given one or read from a capture.
        """
        link = _LINKS.get(type(packet).__name__)
        if link is None:
            raise LateenError(f"a packet begins with one of {', '.join(_LINKS)}")
        self._follow(getattr(packet, "time", None))
        batch = Batch.of([Frame(bytes(packet), self._time, link, wire_length)])
        self._engine.process(batch)
        (descriptor,) = batch
        if descriptor.verdict:
            return Result(self._engine.reasons[descriptor.verdict - 1], None, None)
        return Result(None, descriptor.data, _dissect(type(packet), link, descriptor.data))

    @property
    def drops(self) -> dict[str, int]:
        return self._engine.drops()

    def _follow(self, stamp: Any) -> None:
        """scapy stamps each packet with the time at which it is made, which says nothing."""
        if stamp is None:
            return
        time, (made, then) = round(Decimal(str(stamp)) * SECOND), self._unstamped
        if type(stamp) is float and _process_start() <= stamp <= wall_clock():
            self._unstamped = time, self._time
        else:
            # A time that is later than such a stamp counts from it, as in `packet.time += 5`.
            self._time = max(self._time, then + time - made if 0 < made <= time else time)


@functools.cache
def _process_start() -> float:
    ticks = int(Path("/proc/self/stat").read_text().rpartition(")")[2].split()[19])
    return wall_clock() - clock_gettime(CLOCK_BOOTTIME) + ticks / os.sysconf("SC_CLK_TCK") - 1


def _dissect(sent_as: type, link: Link, data: bytes) -> Any:
    if link != Link.RAW:
        return sent_as(data)
    # Encapsulation may have changed the version.
    from scapy.layers.inet6 import IPv46

    return IPv46(data)
