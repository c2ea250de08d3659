"""The per-packet work of live ports, in compiled code. `m` is the address of the `LoopContext`."""

import functools

from dataplane.native.library import Library

_SOURCE = f"""
from {__name__}.loop import hold, publish, run

__all__ = ["hold", "publish", "run"]
"""


@functools.cache
def library() -> Library:
    return Library("the packet loop", _SOURCE)
