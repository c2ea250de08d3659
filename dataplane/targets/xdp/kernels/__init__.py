"""The host's side of the NIC's memory, in compiled code that suits every NF.

`h` is the address of an `OffloadTable`, and `n` that of the `Nic`.
"""

import functools

from dataplane.native.library import Library

_SOURCE = f"""
from {__name__}.moves import evict, install, merge, mirror, turn_log, write_back_all
from {__name__}.ownership import settle
from {__name__}.replaying import replay
from {__name__}.watching import survey, watch

__all__ = "evict install merge mirror turn_log write_back_all settle replay survey watch".split()
"""


@functools.cache
def library() -> Library:
    return Library("the NIC tier", _SOURCE)
