"""The keys that name a flow."""

from dataplane.language.bits import Address, u8, u16, u32
from dataplane.language.records import Record


class Flow(Record):
    """One direction of a conversation over IPv4 or IPv6."""

    src: Address
    dst: Address
    src_port: u16
    dst_port: u16
    protocol: u8

    def reversed(self) -> "Flow":
        return Flow(self.dst, self.src, self.dst_port, self.src_port, self.protocol)


class Flow4(Record):
    """As `Flow`, for IPv4 alone, in 13 bytes instead of 37."""

    src: u32
    dst: u32
    src_port: u16
    dst_port: u16
    protocol: u8

    def reversed(self) -> "Flow4":
        return Flow4(self.dst, self.src, self.dst_port, self.src_port, self.protocol)
