"""The keys that name a flow."""

from typing import TYPE_CHECKING, Self, TypeVar

from dataplane.language.bits import Address, show_address, u8, u16, u32
from dataplane.language.packets.numbers import Protocol
from dataplane.language.records import Record


class FiveTuple(Record):
    """What `Flow` and `Flow4` share."""

    if TYPE_CHECKING:
        src: int
        dst: int
        src_port: int
        dst_port: int
        protocol: int

    def reversed(self) -> Self:
        return type(self)(self.dst, self.src, self.dst_port, self.src_port, self.protocol)

    def ordered(self) -> tuple[Self, bool]:
        """One key for both directions, and whether it is this one reversed."""
        swap = (self.src > self.dst) | (self.src == self.dst) & (self.src_port > self.dst_port)
        return self.reversed() if swap else self, swap

    def __str__(self) -> str:
        kind = self._fields["src"]
        ends = (self.src, self.src_port), (self.dst, self.dst_port)
        src, dst = (show_endpoint(show_address(kind, host), port) for host, port in ends)
        return f"{show_protocol(self.protocol)} {src} > {dst}"


AnyFlow = TypeVar("AnyFlow", bound=FiveTuple)


class Flow(FiveTuple):
    """One direction of a conversation over IPv4 or IPv6."""

    src: Address
    dst: Address
    src_port: u16
    dst_port: u16
    protocol: u8


class Flow4(FiveTuple):
    """As `Flow`, for IPv4 alone, in 13 bytes instead of 37."""

    src: u32
    dst: u32
    src_port: u16
    dst_port: u16
    protocol: u8


def show_endpoint(host: str, port: int) -> str:
    if not port:
        return host
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def show_protocol(number: int) -> str:
    return next((known.name.lower() for known in Protocol if known == number), f"protocol {number}")
