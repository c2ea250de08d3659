"""Taking packets from a receive ring, whose frames are of TPACKET_V2."""

from errno import ENETDOWN
from socket import PACKET_HOST

from dataplane.language.bits import SECOND
from dataplane.native.arithmetic import add, smaller
from dataplane.native.intrinsics import (
    load8,
    load16,
    load32,
    load64,
    move_memory,
    prefetch,
    store32,
    store64,
    synchronise,
)
from dataplane.native.marks import inline, native
from dataplane.ports.kernel.layout import (
    BURST,
    FRAME_SIZE,
    FRAMES,
    LARGE,
    LOOP,
    NOT_ROUTABLE,
    NOT_SEGMENTED,
    PORT,
    RECEIVE_QUEUE_FULL,
    ROUTE,
    TAG,
    THIS_HOST,
    TTL_EXPIRED,
)
from dataplane.ports.kernel.native.context import libc, lose, port_at, show
from dataplane.ports.kernel.native.forwarding import admit, run_burst
from dataplane.ports.kernel.native.icmp import answer_expired
from dataplane.ports.kernel.native.offloads import (
    FLAGS,
    NEEDS_CHECKSUM,
    NOTE_SIZE,
    SEGMENT_KIND,
    SEGMENT_SIZE,
    find_headers,
    finish_checksum,
    mend_segment,
    mend_tunnel,
    segmented_protocol,
)
from dataplane.ports.kernel.native.routing import is_sound, route_for, ttl_at
from dataplane.ports.kernel.native.sending import DONT_WAIT
from dataplane.ports.kernel.native.wire import ETHERNET, VLAN, find_ip, write16

# Within `tpacket2_hdr`, and the `sockaddr_ll` that follows it.
_STATUS, _LENGTH, _CAPTURED, _MAC, _VLAN_TCI, _VLAN_TPID, _PACKET_TYPE = 0, 4, 8, 12, 24, 26, 42
_SECONDS, _NANOSECONDS = 16, 20
_IS_OURS, _IS_IN_SOCKET, _HAS_TAG, _HAS_TPID = 1, 2, 16, 64


@inline
def _slot_at(port: int, distance: int) -> int:
    return load64(port, PORT.ring) + FRAME_SIZE * (load64(port, PORT.head) + distance & FRAMES - 1)


@inline
def oldest_arrival(port: int) -> int:
    """When the first waiting frame came, by the time of day, or 0."""
    return _arrival(_slot_at(port, 0))


@inline
def newest_arrival(port: int) -> int:
    """Likewise of the last. Waiting frames lie together, so a binary search finds it."""
    distance, step = 0, FRAMES >> 1
    while step:
        if load32(_slot_at(port, distance + step), _STATUS) & _IS_OURS:
            distance += step
        step >>= 1
    return _arrival(_slot_at(port, distance))


@inline
def _arrival(slot: int) -> int:
    if load32(slot, _STATUS) & _IS_OURS == 0:
        return 0
    synchronise()
    return load32(slot, _SECONDS) * SECOND + load32(slot, _NANOSECONDS)


@native
def serve(m: int, number: int, most: int) -> int:
    """Forward a burst from one port. Return how many frames that took."""
    port, ready = port_at(m, number), 0
    while ready < most and load32(_slot_at(port, ready), _STATUS) & _IS_OURS:
        prefetch(_slot_at(port, ready) + 64)
        ready += 1
    if ready == 0:
        return 0
    synchronise()
    for distance in range(ready):
        _take(m, number, _slot_at(port, distance))
    run_burst(m)
    synchronise()
    for distance in range(ready):
        store32(_slot_at(port, distance), _STATUS, 0)
    add(port, PORT.head, ready)
    merged = load64(m, LOOP.merged) * load64(m, LOOP.counts_before_gro)
    store64(m, LOOP.merged, 0)
    return ready + merged


@inline
def _take(m: int, number: int, slot: int) -> None:
    port, frame, size = port_at(m, number), slot + load16(slot, _MAC), load32(slot, _LENGTH)
    add(port, PORT.received, 1)
    add(port, PORT.received_bytes, size)
    captured = load32(slot, _CAPTURED)
    if load32(slot, _STATUS) & _IS_IN_SOCKET:
        frame, captured = load64(m, LOOP.large) + NOTE_SIZE, _receive_large(m, port)
    if captured != size:
        _refuse(m, RECEIVE_QUEUE_FULL, frame, captured)
        return
    if load64(m, LOOP.is_routed) and not _is_passing_through(m, slot, frame, size):
        add(port, PORT.left_to_kernel, 1)
        return
    note = frame - NOTE_SIZE
    if load8(note, SEGMENT_KIND):
        _segment(m, number, slot, frame, size)
        return
    if load8(note, FLAGS) & NEEDS_CHECKSUM:
        finish_checksum(m, note, frame, size)
    _make_room(m, 0)
    _offer(m, number, slot, frame, size)


@native
def _receive_large(m: int, port: int) -> int:
    # The burst may hold the last packet that came this way.
    run_burst(m)
    socket, buffer = load64(port, PORT.receiver), load64(m, LOOP.large)
    size = libc(m, LOOP.recv, socket, buffer, LARGE, DONT_WAIT, 0, 0)
    if size == -ENETDOWN:
        # That was news of the link, and the packet is still there.
        size = libc(m, LOOP.recv, socket, buffer, LARGE, DONT_WAIT, 0, 0)
    return size - NOTE_SIZE


@inline
def _is_passing_through(m: int, slot: int, frame: int, size: int) -> bool:
    """A tagged frame is for a VLAN's own interface, which can be a port too."""
    is_tagged = load32(slot, _STATUS) & _HAS_TAG and load16(slot, _VLAN_TCI) & 0xFFF
    if load8(slot, _PACKET_TYPE) != PACKET_HOST or is_tagged:
        return False
    ip = find_ip(frame, size)
    return ip == frame + ETHERNET and load64(route_for(m, ip), ROUTE.port) != THIS_HOST


@native
def _segment(m: int, number: int, slot: int, frame: int, size: int) -> None:
    note, end, outer = frame - NOTE_SIZE, frame + size, find_ip(frame, size)
    ip, header, payload = find_headers(note, frame, outer, end) if outer else (0, 0, 0)
    step = load16(note, SEGMENT_SIZE)
    if ip == 0 or step == 0 or payload == end or smaller(payload + step, end) - outer > 0xFFFF:
        _refuse(m, NOT_SEGMENTED, frame, size)
        return
    add(m, LOOP.merged, (end - payload - 1) // step)
    for offset in range(0, end - payload, step):
        part = smaller(step, end - payload - offset)
        length = payload - frame + part
        piece = _make_room(m, TAG + length) + TAG
        move_memory(piece, frame, payload - frame)
        move_memory(piece + payload - frame, payload + offset, part)
        moved, count, is_last = piece - frame, offset // step, payload + offset + part == end
        protocol = segmented_protocol(note)
        mend_segment(protocol, ip + moved, header + moved, piece + length, count, offset, is_last)
        if ip != outer:
            mend_tunnel(outer + moved, piece + length, count)
        _offer(m, number, slot, piece, length)


@inline
def _make_room(m: int, size: int) -> int:
    """For one more packet in the burst. Return the address of `size` bytes for it."""
    if load64(m, LOOP.count) == BURST or load64(m, LOOP.pieces_used) + size > LARGE:
        run_burst(m)
    used = load64(m, LOOP.pieces_used)
    store64(m, LOOP.pieces_used, used + size)
    return load64(m, LOOP.pieces) + used


@native
def _offer(m: int, number: int, slot: int, frame: int, size: int) -> None:
    status = load32(slot, _STATUS)
    if load64(m, LOOP.is_routed):
        ip = frame + ETHERNET
        if not is_sound(ip, frame + size):
            _refuse(m, NOT_ROUTABLE, frame, size)
            return
        if load8(ttl_at(ip), 0) <= 1:
            answer_expired(m, port_at(m, number), frame, ip, frame + size)
            _refuse(m, TTL_EXPIRED, frame, size)
            return
    elif status & _HAS_TAG:
        move_memory(frame - TAG, frame, 12)
        frame, size = frame - TAG, size + TAG
        write16(frame + 12, load16(slot, _VLAN_TPID) if status & _HAS_TPID else VLAN)
        write16(frame + 14, load16(slot, _VLAN_TCI))
    admit(m, number, frame, size)


@inline
def _refuse(m: int, loss: int, frame: int, size: int) -> None:
    """Count a packet that never reaches the NF."""
    add(m, LOOP.packets, 1)
    lose(m, loss)
    show(m, frame, size, load64(m, LOOP.last_loss))
