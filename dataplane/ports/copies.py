"""The list in which compiled code leaves the copies of a batch's packets, in their order."""

import ctypes
from collections.abc import Iterator

from dataplane.language.packets import copies
from dataplane.native.structures import offsets_of, words
from dataplane.ports.batch import Copy, Descriptor


class ListedCopy(ctypes.Structure):
    """Its bytes follow it. `is_last` is of its own packet's copies."""

    _fields_ = (*words("next is_last"), ("descriptor", Descriptor))


LISTED = offsets_of(ListedCopy)


def spare_scale(most_copies: int) -> int:
    """In packets with their headroom. A copy of a packet that has grown may move to grow again."""
    return 4 * (1 + most_copies) if most_copies else 1


def copies_by_packet(address: int) -> Iterator[list[Copy]]:
    own = []
    while address:
        listed = ListedCopy.from_address(address)
        copy, address = listed.descriptor, listed.next
        own.append(Copy(copy.data, copy.wire, copy.way & copies.WAY, copy.verdict))
        if listed.is_last:
            yield own
            own = []
