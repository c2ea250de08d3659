"""Hooks: programs that watch packets, and cannot change them."""

import zlib
from typing import Any

from dataplane.language.bits import u32
from dataplane.language.function import NetworkFunction
from dataplane.language.state.register import Register
from dataplane.language.verdicts import Verdict, forward


def reason_number(reason: str) -> int:
    """What `Hook.reason` is for packets that were dropped for this reason. For `__init__`."""
    return zlib.crc32(reason.encode()) or 1


class Hook(NetworkFunction):
    """Write `observe` in place of `process`. Its state can be read while it runs."""

    _reason: Register[int]
    _is_outgoing: Register[bool]
    _is_sampled: Register[bool]

    def __new__(cls, *arguments: Any) -> Any:
        hook = super().__new__(cls)
        hook._reason, hook._is_outgoing = Register(u32), Register(bool)
        hook._is_sampled = Register(bool)
        return hook

    def observe(self, packet: Any) -> None:
        raise NotImplementedError("a hook needs a method `observe(self, packet) -> None`")

    @property
    def reason(self) -> int:
        """On a deployment, why the packet was dropped, as a `reason_number`. Otherwise 0."""
        return self._reason[0]

    @property
    def is_outgoing(self) -> bool:
        """Whether the interface is sending the packet. Only a hook at tc sees those."""
        return self._is_outgoing[0]

    def sample(self) -> None:
        """Pass a copy of the packet to whoever is capturing this hook."""
        self._is_sampled[0] = True

    def process(self, packet: Any) -> Verdict:
        self.observe(packet)
        return forward()

    @property
    def _takes_packet(self) -> Any:
        return self.observe
