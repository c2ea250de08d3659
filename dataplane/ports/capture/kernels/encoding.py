"""Writing a batch's forwarded packets to a buffer. Each encoder returns the bytes it wrote."""

from dataplane.language.bits import SECOND
from dataplane.native.arithmetic import larger
from dataplane.native.intrinsics import load16, load32, load64, move_memory, store32, store64
from dataplane.native.marks import inline, native
from dataplane.ports import batch
from dataplane.ports.capture import formats as f
from dataplane.ports.capture.kernels.byte_order import get32, put32


@native
def all_forwarded(descriptors: int, count: int) -> int:
    verdicts = 0
    for descriptor in range(descriptors, _end(descriptors, count), batch.DESCRIPTOR_SIZE):
        verdicts |= load16(descriptor, batch.VERDICT)
    return verdicts == batch.FORWARD


@native
def gather(out: int, descriptors: int, count: int) -> int:
    """Move all the packets there, one after another."""
    end = out
    for descriptor in range(descriptors, _end(descriptors, count), batch.DESCRIPTOR_SIZE):
        move_memory(end, load64(descriptor, batch.ADDRESS), load32(descriptor, batch.CAPTURED))
        store64(descriptor, batch.ADDRESS, end)
        end += load32(descriptor, batch.CAPTURED)
    return end - out


@native
def copy_pcap(
    out: int, descriptors: int, count: int, data: int, starts: int, header: int, swapped: int
) -> int:
    """The records keep their own headers, but for the lengths."""
    end = out
    for descriptor in range(descriptors, _end(descriptors, count), batch.DESCRIPTOR_SIZE):
        if load16(descriptor, batch.VERDICT) == batch.FORWARD:
            move_memory(end, data + _start_of(descriptor - descriptors, starts), header)
            end = _put_packet(end + 8, end + header, descriptor, swapped)
    return end - out


@native
def to_pcap(out: int, descriptors: int, count: int, link: int) -> int:
    """Nanosecond records. At a packet of another link type, it returns minus one less that type."""
    end = out
    for descriptor in range(descriptors, _end(descriptors, count), batch.DESCRIPTOR_SIZE):
        if load16(descriptor, batch.VERDICT) == batch.FORWARD:
            if load16(descriptor, batch.LINK) != link:
                return -1 - load16(descriptor, batch.LINK)
            store32(end, 0, load64(descriptor, batch.TIME) // SECOND)
            store32(end, 4, load64(descriptor, batch.TIME) % SECOND)
            end = _put_packet(end + 8, end + f.PCAP_RECORD_HEADER, descriptor, 0)
    return end - out


@native
def to_pcapng(out: int, descriptors: int, count: int) -> int:
    """Blocks for interface 0, in nanoseconds."""
    end = out
    for descriptor in range(descriptors, _end(descriptors, count), batch.DESCRIPTOR_SIZE):
        if load16(descriptor, batch.VERDICT) == batch.FORWARD:
            store32(end, 0, f.ENHANCED_PACKET)
            store32(end, 8, 0)
            store32(end, 12, load64(descriptor, batch.TIME) >> 32)
            store32(end, 16, load64(descriptor, batch.TIME))
            end = _finish_block(end, descriptor, 0, 0, 0)
    return end - out


@native
def copy_pcapng(
    out: int, descriptors: int, count: int, data: int, starts: int, size: int, resizes: int
) -> int:
    """Every other block is kept, and so are each packet's interface, timestamp and options."""
    end, position = out, 0
    for descriptor in range(descriptors, _end(descriptors, count), batch.DESCRIPTOR_SIZE):
        origin = _start_of(descriptor - descriptors, starts)
        # A packet's copies share its block.
        between = larger(origin - position, 0)
        move_memory(end, data + position, between)
        end += between
        # A batch may span sections, so each block's type tells its byte order.
        swapped = load32(data, origin) >> 24
        position = origin + get32(data, origin + 4, swapped)
        if load16(descriptor, batch.VERDICT) == batch.FORWARD:
            end = _copy_block(end, descriptor, data + origin, swapped, resizes)
    move_memory(end, data + position, size - position)
    return end + size - position - out


@inline
def _copy_block(out: int, descriptor: int, block: int, swapped: int, resizes: int) -> int:
    length = get32(block, 4, swapped)
    if resizes == 0:
        move_memory(out, block, length)
        return out + length
    if get32(block, 0, swapped) == f.SIMPLE_PACKET:
        # A simple block cannot state its captured length, so it becomes an enhanced one.
        put32(out, 0, f.ENHANCED_PACKET, swapped)
        for offset in range(8, 20, 4):
            store32(out, offset, 0)
        return _finish_block(out, descriptor, 0, 0, swapped)
    move_memory(out, block, 20)
    options = f.PACKET_BLOCK_HEADER + (get32(block, 20, swapped) + 3 & ~3)
    return _finish_block(out, descriptor, block + options, length - 4 - options, swapped)


@inline
def _finish_block(out: int, descriptor: int, options: int, options_size: int, swapped: int) -> int:
    end = _put_packet(out + 20, out + f.PACKET_BLOCK_HEADER, descriptor, swapped)
    store32(end, 0, 0)
    end += out - end & 3
    move_memory(end, options, options_size)
    length = end + options_size + 4 - out
    put32(out, 4, length, swapped)
    put32(out, length - 4, length, swapped)
    return out + length


@inline
def _put_packet(lengths: int, out: int, descriptor: int, swapped: int) -> int:
    captured = load32(descriptor, batch.CAPTURED)
    put32(lengths, 0, captured, swapped)
    put32(lengths, 4, load32(descriptor, batch.WIRE), swapped)
    move_memory(out, load64(descriptor, batch.ADDRESS), captured)
    return out + captured


@inline
def _end(descriptors: int, count: int) -> int:
    return descriptors + batch.DESCRIPTOR_SIZE * count


@inline
def _start_of(distance: int, starts: int) -> int:
    return load32(starts, 4 * (distance // batch.DESCRIPTOR_SIZE))
