"""Token buckets, and the two-rate three-colour meter of RFC 2698."""

from enum import IntEnum
from typing import Literal

from dataplane.errors import LateenError
from dataplane.language.bits import SECOND, Time, bits, u32
from dataplane.language.packets.packet import Packet
from dataplane.language.records import Record
from dataplane.language.state.base import State
from dataplane.language.state.register import Register

MAX_RATE = 10**12
MAX_BURST = 4 * 10**9

_DEBT = bits(62)


class Limit(Record):
    """A rate as state holds it."""

    per_second: bits(40) = 0  # type: ignore[valid-type]
    burst: u32 = 0
    time_to_fill: _DEBT = 0  # type: ignore[valid-type]

    @classmethod
    def of(cls, per_second: int, burst: int) -> "Limit":
        return cls(per_second, burst, burst * SECOND // per_second + 1 if per_second else 0)

    def debt_after(self, debt: int, elapsed: int) -> int:
        repaid = _DEBT(min(max(elapsed, 0), self.time_to_fill) * self.per_second)
        return max(debt - repaid, 0)

    def allows(self, debt: int, cost: int) -> bool:
        return debt + min(max(cost, 0), MAX_BURST + 1) * SECOND <= self.burst * SECOND


class Rate:
    """`per_second` tokens a second, of which at most `burst` are saved: by default a second's."""

    def __init__(self, per_second: int, burst: int | None = None) -> None:
        burst = min(per_second, MAX_BURST) if burst is None else burst
        if not (isinstance(per_second, int) and 1 <= per_second <= MAX_RATE):
            raise LateenError(f"a rate is a whole number from 1 to {MAX_RATE:,}, not {per_second}")
        if not (isinstance(burst, int) and 1 <= burst <= MAX_BURST):
            raise LateenError(f"a burst is a whole number from 1 to {MAX_BURST:,}, not {burst}")
        self.per_second = per_second
        self.burst = burst
        self._limit = Limit.of(per_second, burst)


class TokenBucket(Record):
    """A table value, or the base of one. A new bucket is full."""

    # Billionths of a token missing from a full bucket, so that no fraction is ever lost.
    debt: _DEBT = 0  # type: ignore[valid-type]
    updated: Time = 0

    def take(self, rate: Rate, now: int, cost: int = 1) -> bool:
        """Take `cost` tokens, if the bucket has them."""
        debt = rate._limit.debt_after(self.debt, now - self.updated)
        allowed = rate._limit.allows(debt, cost)
        self.debt = debt + cost * SECOND if allowed else debt
        self.updated = now
        return allowed


class Color(IntEnum):
    GREEN = 0
    YELLOW = 1
    RED = 2


class _Buckets(Record):
    committed: _DEBT  # type: ignore[valid-type]
    peak: _DEBT  # type: ignore[valid-type]
    updated: Time


class Limits(Record):
    committed: Limit
    peak: Limit
    is_set: bool = True


class Meter(State):
    """`size` meters. Without a `peak` rate, what exceeds the committed one is red.

    A deployment's API can give each meter rates of its own.
    """

    def __init__(
        self,
        committed: Rate,
        peak: Rate | None = None,
        *,
        size: int = 1,
        unit: Literal["bytes", "packets"] = "bytes",
    ) -> None:
        if unit not in ("bytes", "packets"):
            raise LateenError(f'a meter\'s unit is "bytes" or "packets", not {unit!r}')
        self.size = size
        self._usual = Limits(committed._limit, (peak or committed)._limit)
        self._limits = Register(Limits, size)
        self._unit = unit
        self._buckets = Register(_Buckets, size)

    def __len__(self) -> int:
        return self.size

    def mark(self, packet: Packet, index: int = 0) -> Color:
        """Meter the packet. As RFC 2698 says, its size is the IP datagram's where it has one."""
        size = packet.ip.length if packet.ip.valid else packet.length
        return self._mark(packet.time, size, index)

    def _mark(self, now: int, size: int, index: int) -> Color:
        cost = size if self._unit == "bytes" else 1
        buckets, limits = self._buckets[index], self._limits_of(index)
        elapsed = now - buckets.updated
        committed = limits.committed.debt_after(buckets.committed, elapsed)
        peak = limits.peak.debt_after(buckets.peak, elapsed)
        color = Color.RED
        if limits.peak.allows(peak, cost):
            color, peak = Color.YELLOW, peak + cost * SECOND
            if limits.committed.allows(committed, cost):
                color, committed = Color.GREEN, committed + cost * SECOND
        self._buckets[index] = _Buckets(committed, peak, now)
        return color

    def _limits_of(self, index: int) -> Limits:
        own = self._limits[index]
        return own if own.is_set else self._usual


def check_rates(rate: int, burst: int, peak_rate: int, peak_burst: int) -> None:
    if not 0 <= rate <= peak_rate <= MAX_RATE:
        raise LateenError(f"a meter's peak rate is from its committed rate up to {MAX_RATE:,}")
    if not (0 <= burst <= MAX_BURST and 0 <= peak_burst <= MAX_BURST):
        raise LateenError(f"a meter's burst is from 0 to {MAX_BURST:,}")
