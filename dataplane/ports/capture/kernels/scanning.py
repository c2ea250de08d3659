"""Finding the packets in a buffer. A scanner resumes at its position, and says why it stopped."""

from dataplane.language.bits import SECOND
from dataplane.language.packets.parts import MAX_LENGTH
from dataplane.native.arithmetic import larger, smaller, smaller_unsigned
from dataplane.native.intrinsics import (
    divide,
    load64,
    remainder,
    shift_right,
    store16,
    store32,
    store64,
    wrapping_multiply,
)
from dataplane.native.marks import inline, native
from dataplane.ports import batch
from dataplane.ports.capture import formats as f
from dataplane.ports.capture.kernels.byte_order import get32


@inline
def _describe(
    descriptor: int, address: int, time: int, captured: int, wire: int, link: int
) -> None:
    store64(descriptor, batch.ADDRESS, address)
    store64(descriptor, batch.TIME, time)
    store32(descriptor, batch.CAPTURED, captured)
    store32(descriptor, batch.WIRE, wire)
    store16(descriptor, batch.LINK, link)
    store16(descriptor, batch.VERDICT, batch.FORWARD)
    store16(descriptor, batch.INGRESS, batch.FIRST_PORT)
    store16(descriptor, batch.WAY, 0)


@native
def scan_pcap(scanner: int, data: int, size: int, descriptors: int, starts: int) -> int:
    position, count = load64(scanner, f.POSITION), load64(scanner, f.COUNT)
    swapped, header = load64(scanner, f.SWAPPED), load64(scanner, f.RECORD_HEADER)
    link, tick = load64(scanner, f.LINK_TYPE), load64(scanner, f.TICK)
    stop = f.INCOMPLETE
    while position + header <= size:
        record = data + position
        captured = get32(record, 8, swapped)
        if captured > MAX_LENGTH:
            stop = f.PACKET_TOO_LONG
            break
        if load64(record, 0) | load64(record, 8) == 0:
            # One such header is an empty packet of 1970. Two are space that was never written.
            if position + 2 * header > size:
                break
            if load64(record, header) | load64(record, header + 8) == 0:
                stop = f.BLANK_RECORD
                break
        if position + header + captured > size:
            break
        time = get32(record, 0, swapped) * SECOND + get32(record, 4, swapped) * tick
        time = smaller(time, (f.LAST_SECOND + 1) * SECOND - 1)
        descriptor = descriptors + batch.DESCRIPTOR_SIZE * count
        _describe(descriptor, record + header, time, captured, get32(record, 12, swapped), link)
        store32(starts, 4 * count, position)
        position += header + captured
        count += 1
    store64(scanner, f.POSITION, position)
    store64(scanner, f.COUNT, count)
    return stop


@native
def scan_pcapng(scanner: int, data: int, size: int, descriptors: int, starts: int) -> int:
    """It stops before each section header and interface description, for Python to read."""
    swapped = load64(scanner, f.SWAPPED)
    while load64(scanner, f.POSITION) + 12 <= size:
        position = load64(scanner, f.POSITION)
        block = data + position
        kind, length = get32(block, 0, swapped), get32(block, 4, swapped)
        if kind == f.SECTION_HEADER:
            return f.DESCRIPTION
        if length < 12 or length & 3 or length > f.MAX_BLOCK:
            return f.BAD_BLOCK_LENGTH
        if position + length > size:
            store64(scanner, f.NEEDED, length)
            break
        if get32(block, length - 4, swapped) != length:
            return f.LENGTHS_DIFFER
        if kind == f.INTERFACE_DESCRIPTION:
            return f.DESCRIPTION
        if kind == f.ENHANCED_PACKET or kind == f.SIMPLE_PACKET or kind == f.OBSOLETE_PACKET:
            problem = _scan_packet(scanner, block, kind, length, descriptors, starts)
            if problem:
                return problem
        store64(scanner, f.POSITION, position + length)
    return f.INCOMPLETE


@inline
def _scan_packet(
    scanner: int, block: int, kind: int, length: int, descriptors: int, starts: int
) -> int:
    swapped = load64(scanner, f.SWAPPED)
    header = f.SIMPLE_BLOCK_HEADER if kind == f.SIMPLE_PACKET else f.PACKET_BLOCK_HEADER
    if length < header + 4:
        return f.BAD_BLOCK_LENGTH
    number = 0 if kind == f.SIMPLE_PACKET else get32(block, 8, swapped)
    if kind == f.OBSOLETE_PACKET:
        number = number >> 16 if swapped else number & 0xFFFF
    if number >= load64(scanner, f.INTERFACE_COUNT):
        return f.UNKNOWN_INTERFACE
    interface = scanner + f.INTERFACES + f.INTERFACE_SIZE * number
    wire = get32(block, header - 4, swapped)
    if kind == f.SIMPLE_PACKET:
        time, captured = 0, smaller(wire, load64(interface, f.SNAP_LENGTH))
    else:
        ticks = get32(block, 12, swapped) << 32 | get32(block, 16, swapped)
        time, captured = _nanoseconds(interface, ticks), get32(block, 20, swapped)
    if header + captured + 4 > length:
        return f.PACKET_OVERRUNS
    if captured > MAX_LENGTH:
        return f.PACKET_TOO_LONG
    count, link = load64(scanner, f.COUNT), load64(interface, f.LINK)
    descriptor = descriptors + batch.DESCRIPTOR_SIZE * count
    _describe(descriptor, block + header, time, captured, wire, link)
    store32(starts, 4 * count, load64(scanner, f.POSITION))
    store64(scanner, f.COUNT, count + 1)
    store64(interface, f.PACKETS, load64(interface, f.PACKETS) + 1)
    return 0


@inline
def _nanoseconds(interface: int, ticks: int) -> int:
    per_second = load64(interface, f.PER_SECOND)
    seconds = smaller_unsigned(divide(ticks, per_second), 1 << 60) + load64(interface, f.OFFSET)
    fraction = shift_right(remainder(ticks, per_second), load64(interface, f.SHIFT))
    scaled = wrapping_multiply(fraction, load64(interface, f.NUMERATOR))
    whole = smaller(larger(seconds, 0), f.LAST_SECOND) * SECOND
    return whole + divide(scaled, load64(interface, f.DENOMINATOR))
