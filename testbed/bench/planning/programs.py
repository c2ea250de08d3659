"""The programs that were measured on a real Agilio, as NFs."""

from pydantic import Field

from dataplane import NetworkFunction, Packet, Register, Settings, Verdict, drop, forward, u32


class Operations(Settings):
    operations: int = Field(ge=1, le=32)


class Reads(NetworkFunction):
    """Read words of one small region, each only if the last was zero."""

    Config = Operations

    def __init__(self, config: Operations) -> None:
        self.words = Register(u32, 16)
        self.places = tuple(number % len(self.words) for number in range(config.operations))

    def process(self, packet: Packet) -> Verdict:
        for place in self.places:
            if self.words[place]:
                return drop("set")
        return forward()


class CountMin(NetworkFunction):
    """Hash each field of the five-tuple, add one to a cell for each row, and drop the packet."""

    Config = Operations

    def __init__(self, config: Operations) -> None:
        self.cells = Register(u32, 1 << 23)
        self.factors = tuple(u32(0x9E3779B9 * (2 * row + 1)) for row in range(config.operations))

    def process(self, packet: Packet) -> Verdict:
        flow, key = packet.flow4, 0
        for field in (
            packet.ethertype,
            flow.src,
            flow.dst,
            flow.protocol,
            flow.src_port,
            flow.dst_port,
        ):
            key ^= mixed(field, self.factors[0])
        for factor in self.factors:
            self.cells[mixed(key, factor) % len(self.cells)] += 1
        return drop("counted")


def mixed(value: int, factor: int) -> int:
    """Two rounds of shifting and multiplying, as the measured program's hash has."""
    value = u32((value ^ value >> 15) * factor)
    value = u32((value ^ value >> 13) * 0x85EBCA6B)
    return value ^ value >> 16
