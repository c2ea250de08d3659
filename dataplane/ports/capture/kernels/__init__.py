"""The per-packet work of reading and writing captures, in compiled code."""

import functools
from collections.abc import Callable

from dataplane.native.library import Library

_SOURCE = f"""
from {__name__}.encoding import copy_pcap, copy_pcapng, all_forwarded, gather, to_pcap, to_pcapng
from {__name__}.scanning import scan_pcap, scan_pcapng

__all__ = (
    "all_forwarded copy_pcap copy_pcapng gather to_pcap to_pcapng scan_pcap scan_pcapng".split()
)
"""


@functools.cache
def library() -> Library:
    return Library("the capture reader", _SOURCE)


def run(name: str, *arguments: int) -> int:
    return _function(name, len(arguments))(*arguments)


@functools.cache
def _function(name: str, argument_count: int) -> Callable[..., int]:
    return library().function(name, argument_count)
