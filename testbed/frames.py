"""Building Ethernet frames with IPv4 and TCP or UDP, many at a time."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from dataplane import Link, Protocol
from dataplane.ports.batch import FIRST_PORT, Batch
from dataplane.ports.columns import descriptor_array

Column = NDArray[Any]

#: Ethernet, IPv4 and TCP.
HEADERS_SIZE = 54
IP_START, TRANSPORT_START = 14, 34
_CLIENT_MAC, _ROUTER_MAC = b"\x02\0\0\0\0\x01", b"\x02\0\0\0\0\x02"


@dataclass
class Flows:
    """Five-tuples, one to a row."""

    src: Column
    dst: Column
    src_port: Column
    dst_port: Column
    protocol: Column

    def __len__(self) -> int:
        return len(self.src)

    def __getitem__(self, rows: Column | slice) -> Self:
        return type(self)(*(column[rows] for column in vars(self).values()))

    def reversed(self) -> Self:
        return replace(
            self, src=self.dst, dst=self.src, src_port=self.dst_port, dst_port=self.src_port
        )

    def replaced(self, rows: Column, other: Self) -> Self:
        """These flows, but `other`'s in the rows that are true."""
        pairs = zip(vars(other).values(), vars(self).values(), strict=True)
        return type(self)(*(np.where(rows, theirs, ours) for theirs, ours in pairs))


def build(flows: Flows, sizes: Column, times: Column, tcp_flags: Column | int) -> Batch:
    """One frame for each row, with correct checksums and a payload of zeros."""
    count, stride = len(flows), int(sizes.max())
    batch = Batch(count, count * stride)
    batch.count = count
    descriptors = descriptor_array(batch)
    descriptors["address"] = batch.data.address + stride * np.arange(count)
    descriptors["captured"] = descriptors["wire"] = sizes
    descriptors["time"], descriptors["link"] = times, Link.ETHERNET
    descriptors["ingress"] = FIRST_PORT

    write_headers(frame_array(batch), flows, sizes, tcp_flags)
    return batch


def write_headers(frames: Column, flows: Flows, sizes: Column, tcp_flags: Column | int) -> None:
    is_tcp = flows.protocol == Protocol.TCP
    frames[:, :16] = np.frombuffer(_ROUTER_MAC + _CLIENT_MAC + b"\x08\x00\x45\x00", np.uint8)
    ip_length, segment = sizes - IP_START, sizes - TRANSPORT_START
    addresses = flows.src + flows.dst
    control = 0x5000 | tcp_flags
    transport_sum = addresses + flows.protocol + segment + flows.src_port + flows.dst_port
    # A DF flag and a TTL of 64; TCP's window is 0xffff, which adds nothing to a checksum.
    for offset, size, value in (
        (16, 2, ip_length),
        (20, 4, 0x4000_4000 | flows.protocol),
        (24, 2, -(0x4500 + ip_length + 0x8000 + flows.protocol + addresses) % 0xFFFF),
        (26, 4, flows.src),
        (30, 4, flows.dst),
        (34, 4, flows.src_port << 16 | flows.dst_port),
        (38, 4, np.where(is_tcp, 0, segment << 16 | 0xFFFF - (transport_sum + segment) % 0xFFFF)),
        (46, 4, np.where(is_tcp, control << 16 | 0xFFFF, 0)),
        (50, 2, np.where(is_tcp, -(transport_sum + control) % 0xFFFF, 0)),
    ):
        field(frames, offset, size)[:] = value


def frame_array(batch: Batch) -> Column:
    """A batch that `build` made, as a row of bytes for each frame."""
    return np.frombuffer(batch.data.view, np.uint8).reshape(batch.count, -1)


def field(frames: Column, offset: int, size: int) -> Column:
    """A writable view of the big-endian integer at `offset` in every frame."""
    return frames[:, offset : offset + size].view(f">u{size}")[:, 0]


def flows_of(frames: Column) -> Flows:
    places = ((26, 4), (30, 4), (34, 2), (36, 2), (23, 1))
    return Flows(*(field(frames, *place).astype(np.int64) for place in places))
