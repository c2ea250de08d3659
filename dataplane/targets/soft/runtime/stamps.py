"""A deployment's side of `dataplane.targets.arrivals`: checking stamps, and logging packets."""

from dataplane.native.arithmetic import smaller
from dataplane.native.intrinsics import (
    below,
    load32,
    load64,
    move_memory,
    rarely,
    shift_right,
    store32,
    store64,
    wrapping_add,
    wrapping_multiply,
)
from dataplane.native.marks import cold, inline
from dataplane.ports.batch import ADDRESS, CAPTURED, DESCRIPTOR_SIZE
from dataplane.state.arena import ARRIVALS, STAMP_CLOCK, STAMP_FACTOR, Geometry
from dataplane.targets.arrivals import HEADERS, LOG


@inline
def check_stamp(s: int, t: Geometry, entry: int, descriptor: int, start: int, is_ipv6: int) -> None:
    """Of a packet that took a shortcut, and whose IP header is at `start`."""
    ip, factor = load64(descriptor, ADDRESS) + start, load64(s, STAMP_FACTOR)
    if is_ipv6:
        hosts = _fold(
            _fold(_fold(load64(ip, 8), factor, ip + 16), factor, ip + 24), factor, ip + 32
        )
        ports = load32(ip, 40)
        is_second = below(load64(ip, 16), load64(ip, 32))
    else:
        hosts, ports = load64(ip, 12), load32(ip, 20)
        is_second = below(load32(ip, 12), load32(ip, 16))
    # The clock carries into a flow's stamp once in 69 s, and at another moment for each flow.
    aged = wrapping_add(wrapping_multiply(hosts, factor), load64(s, STAMP_CLOCK))
    stamp = shift_right(aged, 32) + ports & 0xFFFFFFFF
    place = entry + (t.idle + 11 & -8) + 4 * (t.side if t.sides > 1 else is_second)
    if rarely(load32(place, 0) != stamp):
        log_arrival(s, descriptor, place, stamp)


@inline
def _fold(digest: int, factor: int, address: int) -> int:
    product = wrapping_multiply(digest, factor)
    return product ^ shift_right(product, 32) ^ load64(address, 0)


@cold
def log_arrival(s: int, descriptor: int, place: int, stamp: int) -> None:
    log = load64(s, ARRIVALS)
    if log:
        count, size = load64(log, LOG.count), smaller(load32(descriptor, CAPTURED), HEADERS)
        copy, frame = (
            log + LOG.descriptors + DESCRIPTOR_SIZE * count,
            log + LOG.frames + HEADERS * count,
        )
        move_memory(copy, descriptor, DESCRIPTOR_SIZE)
        move_memory(frame, load64(descriptor, ADDRESS), size)
        store64(copy, ADDRESS, frame)
        store32(copy, CAPTURED, size)
        store64(log, LOG.originals + 8 * count, descriptor)
        store64(log, LOG.places + 8 * count, place)
        store64(log, LOG.stamps + 8 * count, stamp)
        store64(log, LOG.count, count + 1)
