"""Unit-testing an NF with scapy packets.

bench = Harness(Nat, public="203.0.113.1")
result = bench.send(Ether() / IP(src="10.0.0.2", dst="192.0.2.1") / UDP())
assert result.packet[IP].src == "203.0.113.1"
"""

import functools
import os
from collections.abc import Iterable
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
from dataplane.language.port_map import PortMap, current_ports, made_for, roles_of
from dataplane.loading.configured import ConfiguredNf
from dataplane.ports.batch import Batch, Frame
from dataplane.ports.departures import port_for, senders_of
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
    #: The port that it left by.
    port: int | None = None
    #: The further packets that the NF made of it, which left before it or were dropped.
    copies: tuple["Result", ...] = ()

    @property
    def by_port(self) -> dict[int | None, list[Any]]:
        """The packet and its copies, as they left by each port."""
        left: dict[int | None, list[Any]] = {}
        for each in (*self.copies, self):
            if each.forwarded:
                left.setdefault(each.port, []).append(each.packet)
        return left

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
            with made_for(ports := current_ports().with_roles(roles_of(function))):
                self.nf: Function = function(function.Config(**settings))
            self.nf._port_map = ports
        else:
            self.nf = ConfiguredNf(function, settings).build()  # type: ignore[assignment]
        self._engine = targets.start(self.nf, target, seed, is_brief=True)
        self._time = 0
        #: When scapy made the last packet that had no time of its own, and the clock then.
        self._unstamped = 0, 0

    @classmethod
    def on_ports(
        cls, roles: Iterable[str | int], function: Any, /, **arguments: Any
    ) -> "Harness[Any]":
        """With these ports, by role or number, where there are otherwise 1 and 2."""
        with made_for(PortMap([*map(str, roles)], is_closed=True)):
            return cls(function, **arguments)

    def wait(self, seconds: float) -> None:
        """Let time pass. Entries that are due expire before the next packet."""
        self._time += round(seconds * SECOND)

    def send(
        self, packet: Any, wire_length: int | None = None, *, port: str | int | None = None
    ) -> Result:
        """Process a scapy packet, or an Ethernet frame's bytes, from a port or else the first.

        The clock moves on to the packet's `time`, if it was given one or read from a capture.
        """
        link = _LINKS.get(type(packet).__name__)
        if link is None:
            raise LateenError(f"a packet begins with one of {', '.join(_LINKS)}")
        self._follow(getattr(packet, "time", None))
        ports = self._engine.ports
        ingress = ports.first if port is None else ports.require(port)
        batch = Batch.of([Frame(bytes(packet), self._time, link, wire_length, ingress)])
        (sender,), (own,) = senders_of(batch), batch
        self._engine.process(batch)

        def result_of(data: bytes, way: int, verdict: int, *copies: Result) -> Result:
            if verdict:
                return Result(self._engine.reasons[verdict - 1], None, None, None, copies)
            left_by = port_for(ports, way, ingress, data, sender)
            return Result(None, data, _dissect(type(packet), link, data), left_by, copies)

        copies = (result_of(each.data, each.way, each.verdict) for each in batch.copies_of(own))
        return result_of(own.data, own.way, own.verdict, *copies)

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
