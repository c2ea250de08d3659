"""A replay: each packet goes to the program in the kernel, and then to the host if it must."""

from dataplane.bpf.programs import Action
from dataplane.bpf.running import LONGEST, run_on
from dataplane.language.packets.common_frames import NIC_SHORTCUTS
from dataplane.language.packets.numbers import Link
from dataplane.native.intrinsics import call, load16, load32, load64, store16, store64
from dataplane.native.marks import inline, native
from dataplane.ports import batch
from dataplane.ports.descriptors import length_on_arrival
from dataplane.state.arena import NOW
from dataplane.targets.xdp.kernels.ownership import settle
from dataplane.targets.xdp.memory import INGRESS, LENGTH, TIME, VERDICT, WAY
from dataplane.targets.xdp.structs import NIC

_ETHERNET, _PASS = int(Link.ETHERNET), int(Action.PASS)
_SHORTEST = min(shortcut.size for shortcut in NIC_SHORTCUTS)
_ADDRESS, _CAPTURED, _LINK, _TIME = batch.ADDRESS, batch.CAPTURED, batch.LINK, batch.TIME
_INGRESS, _VERDICT, _WAY, _STEP = batch.INGRESS, batch.VERDICT, batch.WAY, batch.DESCRIPTOR_SIZE


@native
def replay(n: int, descriptors: int, count: int, time_shift: int) -> int:
    """Return how many packets it took before the residency policy's turn came."""
    s = load64(n, NIC.arena)
    for number in range(count):
        descriptor = descriptors + _STEP * number
        call(load64(n, NIC.advance), s, load64(descriptor, _TIME) + time_shift, 0, 0, 0, 0)
        settle(n)
        if _is_review_due(n, load64(s, NOW)):
            return number
        if not _completes_on_nic(n, descriptor, load64(s, NOW)):
            call(load64(n, NIC.process), s, descriptor, 1, time_shift, 0, 0)
    settle(n)
    return count


@inline
def _is_review_due(n: int, now: int) -> bool:
    logged = load64(n, NIC.logged)
    if logged >= load64(n, NIC.most_logged):
        return True
    return now >= load64(n, NIC.review_time) and logged >= load64(n, NIC.review_logged)


@inline
def _completes_on_nic(n: int, descriptor: int, now: int) -> bool:
    size, memory = load32(descriptor, _CAPTURED), load64(n, NIC.memory)
    if load16(descriptor, _LINK) != _ETHERNET or not _SHORTEST <= size <= LONGEST:
        return False
    store64(memory, TIME, now)
    store64(memory, LENGTH, length_on_arrival(descriptor))
    store64(memory, INGRESS, load16(descriptor, _INGRESS))
    frame = load64(descriptor, _ADDRESS)
    action = run_on(load64(n, NIC.syscall), load64(n, NIC.bpf), n + NIC.request, frame, size, frame)
    if action < 0:
        store64(n, NIC.failure, 1)
    if action < 0 or action == _PASS:
        return False
    verdict, counts = load64(memory, VERDICT), load64(n, NIC.verdicts)
    store16(descriptor, _VERDICT, verdict)
    store16(descriptor, _WAY, load64(memory, WAY))
    store64(counts, 8 * verdict, load64(counts, 8 * verdict) + 1)
    return True
