"""Filling a Maglev table, in compiled code."""

from dataplane.native.intrinsics import load16, load32, load64, store16, store32, store64
from dataplane.native.marks import native

#: A member's words: its next preference, the step between them, its weight and its slots' value.
_NEXT, _SKIP, _WEIGHT, _VALUE, _MEMBER = range(0, 40, 8)


@native
def take_turns(slots: int, width: int, size: int, members: int, count: int, heaviest: int) -> int:
    """Members take turns, as often as their weights say, to claim their favourite free slot."""
    free, round_number = size, 0
    while free:
        for member in range(members, members + _MEMBER * count, _MEMBER):
            weight = load64(member, _WEIGHT)
            if free and (weight == heaviest or round_number * weight % heaviest < weight):
                slot, skip = load64(member, _NEXT), load64(member, _SKIP)
                while load16(slots, 2 * slot) if width == 2 else load32(slots, 4 * slot):
                    slot = slot + skip if slot + skip < size else slot + skip - size
                if width == 2:
                    store16(slots, 2 * slot, load64(member, _VALUE))
                else:
                    store32(slots, 4 * slot, load64(member, _VALUE))
                store64(member, _NEXT, slot)
                free -= 1
        round_number += 1
    return 0
