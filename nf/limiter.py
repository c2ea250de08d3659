"""A rate limiter: one token bucket for each source or flow."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from lateen import (
    Address,
    Flow,
    NetworkFunction,
    Packet,
    Rate,
    Settings,
    Table,
    TokenBucket,
    Verdict,
    address,
    drop,
    forward,
)

MAX_BURST = 4 * 10**9
LONGEST_REFILL = 20 * 86400
#: A default burst of bytes lets at least one jumbo frame through.
LARGE_PACKET = 9216


class Limiter(NetworkFunction):
    """Police each source or flow to a rate of packets or bytes."""

    class Config(Settings):
        #: For each second.
        rate: int = Field(default=1000, ge=1, le=10**12)
        #: By default, a second's worth.
        burst: int | None = Field(default=None, ge=1, le=MAX_BURST)
        unit: Literal["packets", "bytes"] = "packets"
        per: Literal["source", "flow"] = "source"
        #: How many leading bits name a source.
        ipv4_prefix: int = Field(default=32, ge=0, le=32)
        ipv6_prefix: int = Field(default=128, ge=0, le=128)
        buckets: int = Field(default=1 << 20, ge=1, le=1 << 26)
        when_full: Literal["drop", "forward"] = "drop"

        @model_validator(mode="after")
        def _check(self) -> Self:
            if (self.burst or 0) > self.rate * LONGEST_REFILL:
                raise ValueError("at this `rate`, the `burst` would take over 20 days to refill")
            return self

    def __init__(self, config: Config) -> None:
        self.config: Limiter.Config = config
        least = LARGE_PACKET if config.unit == "bytes" else 1
        self.rate = Rate(config.rate, config.burst or min(max(config.rate, least), MAX_BURST))
        everything = address("ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff")
        self.ipv4_mask = everything & everything << 32 - config.ipv4_prefix
        self.ipv6_mask = everything & everything << 128 - config.ipv6_prefix
        # By then a bucket is full again, and so no different from a new one.
        refill = self.rate.burst / config.rate + 1
        key = Address if config.per == "source" else Flow
        # A source has one bucket at most, so only flows can crowd others out.
        holder: Any = sender if config.per == "flow" else None
        self.buckets = Table(key, TokenBucket, size=config.buckets, idle=refill, holder=holder)

    def process(self, packet: Packet) -> Verdict:
        if not packet.ip.valid:
            return forward()
        bucket = self.buckets.get_or_insert(self.key_of(packet))
        if bucket is None:
            return drop("table full") if self.config.when_full == "drop" else forward()
        cost = packet.ip.length if self.config.unit == "bytes" else 1
        return forward() if bucket.take(self.rate, packet.time, cost) else drop("over rate")

    def key_of(self, packet: Packet) -> Flow | int:
        if self.config.per == "flow":
            return packet.flow
        return packet.ip.src & (self.ipv4_mask if packet.ipv4.valid else self.ipv6_mask)


def sender(flow: Flow, bucket: TokenBucket) -> int:
    return flow.src
