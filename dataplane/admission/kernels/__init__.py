"""Admission control on the host, in compiled code. `d` is an `AdmissionContext`'s address."""

import functools

from dataplane.native.library import Library

_SOURCE = f"""
from {__name__}.detection import review
from {__name__}.bursts import advance, process

__all__ = ["advance", "process", "review"]
"""


@functools.cache
def library() -> Library:
    return Library("overload detection", _SOURCE)
