"""A deployment's overload policy, as people write it."""

from collections.abc import Sequence
from ipaddress import IPv4Network, IPv6Network
from typing import Any, Literal

from pydantic import Field

from dataplane import SECOND, Duration, IpPrefix, PortRange, ProtocolNumber, Settings, address
from dataplane.admission.state import MAX_CLASSES, Priority, TrafficClass


class Class(Settings):
    """What is left out matches anything. `port` is either end's."""

    priority: Literal["high", "normal", "low"]
    src: IpPrefix | None = None
    dst: IpPrefix | None = None
    protocol: ProtocolNumber | None = None
    port: PortRange | None = None
    dscp: int | None = Field(default=None, ge=0, le=63)

    def as_ranges(self) -> TrafficClass:
        spans: dict[str, Sequence[int]] = {
            "src": _span(self.src),
            "dst": _span(self.dst),
            "port": self.port or range(1 << 16),
            "protocol": range(256) if self.protocol is None else [self.protocol],
            "dscp": range(64) if self.dscp is None else [self.dscp],
        }
        ends = {f"first_{name}": span[0] for name, span in spans.items()}
        ends |= {f"last_{name}": span[-1] for name, span in spans.items()}
        return TrafficClass(**ends, priority=Priority[self.priority.upper()])


def _span(prefix: IPv4Network | IPv6Network | None) -> Sequence[int]:
    return [address(prefix[0]), address(prefix[-1])] if prefix else range(1 << 128)


class OverloadPolicy(Settings):
    #: Without it, packets are lost only when a ring is full, whatever their flow.
    shed: bool = True
    target_delay: Duration = Field(default=0.005, le=0.1)
    #: The first that matches decides.
    classes: list[Class] = Field(default=[], max_length=MAX_CLASSES)
    #: Microseconds that the host tier wastes on each packet, to rehearse overload.
    slowdown_us: float = Field(default=0, ge=0, le=1000)

    def parameters(self) -> dict[str, Any]:
        return {
            "is_enabled": self.shed,
            "target": round(self.target_delay * SECOND),
            "classes": [each.as_ranges() for each in self.classes],
            "drag": round(1000 * self.slowdown_us),
        }
