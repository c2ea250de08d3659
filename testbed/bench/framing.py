"""The frames in which a benchmark's flows travel. A trace leaves out their last bytes, all 0."""

import numpy as np

from dataplane import EtherType, Protocol, TcpFlag
from testbed import frames
from testbed.frames import Column, Flows
from testbed.traffic import IMIX

FRAME_SIZE = 64
RING_SIZE = 2048
#: Before a flow's 32 bits, in each IPv6 address.
IPV6_PREFIX = bytes.fromhex("20010db8") + bytes(8)
_TWO_TAGS = bytes.fromhex("88a8 0064 8100 000a")


class Framing:
    """64 bytes of IPv4."""

    name = ""

    def __init__(self) -> None:
        #: Of each frame in the ring.
        self.sizes: Column = np.full(RING_SIZE, FRAME_SIZE)

    def trace_of(self, flows: Flows) -> Column:
        return _ipv4(flows, np.resize(self.sizes, len(flows)))

    def flows_of(self, trace: Column) -> Flows:
        return frames.flows_of(trace)


class Imix(Framing):
    name = "IMIX"

    def __init__(self) -> None:
        self.sizes = np.random.default_rng(3).choice(np.maximum(IMIX, FRAME_SIZE), RING_SIZE)


class Mixture(Framing):
    """One frame in twenty has two VLAN tags, which no shortcut takes."""

    name = "5% for the full parser"

    def __init__(self) -> None:
        self._is_tagged = np.random.default_rng(3).permutation(RING_SIZE) < RING_SIZE / 20
        self.sizes = FRAME_SIZE + len(_TWO_TAGS) * self._is_tagged

    def trace_of(self, flows: Flows) -> Column:
        trace = _ipv4(flows, np.full(len(flows), FRAME_SIZE))
        tagged = np.resize(self._is_tagged, len(flows))
        trace[tagged, 20:] = trace[tagged, 12:-8]
        trace[tagged, 12:20] = np.frombuffer(_TWO_TAGS, np.uint8)
        return trace

    def flows_of(self, trace: Column) -> Flows:
        tagged = np.resize(self._is_tagged, len(trace))
        return frames.flows_of(trace).replaced(tagged, frames.flows_of(trace[:, 8:]))


class Ipv6(Framing):
    """The same segments, in 84 bytes."""

    name = "IPv6"

    def __init__(self) -> None:
        self.sizes = np.full(RING_SIZE, FRAME_SIZE + 20)

    def trace_of(self, flows: Flows) -> Column:
        old = _ipv4(flows, np.full(len(flows), FRAME_SIZE))
        new = np.zeros((len(flows), FRAME_SIZE + 20), np.uint8)
        new[:, :12], new[:, 54:] = old[:, :12], old[:, 34:]
        new[:, 22:34] = new[:, 38:50] = np.frombuffer(IPV6_PREFIX, np.uint8)
        prefixes, is_tcp = 2 * int.from_bytes(IPV6_PREFIX) % 0xFFFF, flows.protocol == Protocol.TCP
        tcp, udp = (frames.field(old, place, 2).astype(np.int64) - prefixes for place in (50, 40))
        for offset, size, value in (
            (12, 4, EtherType.IPV6 << 16 | 0x6000),
            (18, 4, FRAME_SIZE - 34 << 16 | flows.protocol << 8 | 64),
            (34, 4, flows.src),
            (50, 4, flows.dst),
            (60, 2, np.where(is_tcp, 0, (udp - 1) % 0xFFFF + 1)),
            (70, 2, np.where(is_tcp, tcp % 0xFFFF, 0)),
        ):
            frames.field(new, offset, size)[:] = value
        return new

    def flows_of(self, trace: Column) -> Flows:
        places = ((34, 4), (50, 4), (54, 2), (56, 2), (20, 1))
        return Flows(*(frames.field(trace, *place).astype(np.int64) for place in places))


def trace_of(flows: Flows) -> Column:
    """A 64-byte frame for each row."""
    return Framing().trace_of(flows)


def _ipv4(flows: Flows, sizes: Column) -> Column:
    trace = np.zeros((len(flows), FRAME_SIZE), np.uint8)
    frames.write_headers(trace, flows, sizes, TcpFlag.ACK)
    return trace
