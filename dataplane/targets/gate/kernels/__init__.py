"""The gate's work on the host, in compiled code. `d` is the address of the `Desk`."""

import functools

from dataplane.native.library import Library

_SOURCE = f"""
from {__name__}.detection import review
from {__name__}.passage import advance, process

__all__ = ["advance", "process", "review"]
"""


@functools.cache
def library() -> Library:
    return Library("overload detection", _SOURCE)
