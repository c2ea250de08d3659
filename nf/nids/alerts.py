"""What is known of one attack, on a host or a prefix."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Self

import numpy as np

from lateen import Protocol, TcpFlag
from nf.flowmeter.records import show
from nf.nids.features import HORIZON, OF_UNWANTED_FLOWS, WINDOW
from nf.nids.model import Finding, TopFeature
from nf.nids.prefixes import SPREAD_PACKETS
from nf.nids.rules import protocol_name
from nf.nids.summaries import Summaries, address_of, packets_since, some, trait
from nf.nids.wording import top_features_text

#: A kind's place here, from 1, is its signature in EVE.
KINDS = (
    "SYN flood",
    "SYN-ACK reflection",
    "TCP flood",
    "UDP reflection",
    "UDP flood",
    "ICMP flood",
    "IP flood",
    "connection flood",
    "unusual connections",
)
_MANY_CONNECTIONS = 16
_OF_UNWANTED = (*OF_UNWANTED_FLOWS, SPREAD_PACKETS)


@dataclass
class Alert:
    kind: str
    victim: str
    #: Nanoseconds since 1970. `last` is of the latest sign of it.
    start: int
    last: int
    score: float
    threshold: float
    top_features: list[TopFeature]
    #: How many had been seen when it began, and the heaviest flow of the busiest.
    sources: int
    source: str
    protocol: int
    src_port: int
    dst_port: int
    #: Whether rules were made for it, and what they have dropped.
    is_blocked: bool = field(default=False, kw_only=True)
    dropped: int = field(default=0, kw_only=True)
    is_over: bool = field(default=False, kw_only=True)

    @classmethod
    def of(cls, finding: Finding, seen: Summaries, now: int, date: int) -> Self:
        """`seen` has the flows to the victim. `date` is `now`, since 1970."""
        unwanted = packets_since(seen, now - HORIZON) * ~seen["is_wanted"]
        answered = seen["weight"] * seen["is_wanted"]
        # A server's usual users outnumber an attack that has only just begun.
        is_fresh = seen["start"] >= now - WINDOW
        surplus = np.sum(answered * is_fresh) - np.sum(answered * ~is_fresh) * WINDOW / HORIZON
        were_answered = not unwanted.any() or (
            surplus > np.sum(unwanted * (seen["last"] >= now - WINDOW))
            and not any(each.feature in _OF_UNWANTED for each in finding.top_features[:1])
        )
        answered *= is_fresh if np.any(answered * is_fresh) else 1
        weights = answered if were_answered else unwanted
        seen, weights = some(seen, weights > 0), weights[weights > 0]
        sources = len(np.unique(seen["src"]))
        for key in (trait(seen["traits"], "protocol"), seen["src"]):
            owners = np.unique(key, return_inverse=True)[1]
            weights = weights * (owners == np.bincount(owners, weights).argmax())
        flow = seen[weights.argmax()]
        protocol, src_port, dst_port, flags = (
            int(trait(flow["traits"], n)) for n in ("protocol", "src_port", "dst_port", "flags")
        )
        if were_answered:
            kind = "connection flood" if len(seen) >= _MANY_CONNECTIONS else "unusual connections"
        else:
            is_one_service = np.mean(trait(seen["traits"], "src_port") == src_port) > 0.3
            kind = _kind(protocol, flags, sources > 1 and src_port > 0 and bool(is_one_service))
        victim, source = (show(address_of(flow, end)) for end in ("dst", "src"))
        found = finding.score, finding.threshold, finding.top_features
        return cls(kind, victim, date, date, *found, sources, source, protocol, src_port, dst_port)

    @property
    def is_of_answered_flows(self) -> bool:
        return "connection" in self.kind

    @property
    def summary(self) -> str:
        origin = self.source if self.sources == 1 else f"{self.sources:,} sources"
        features = top_features_text(self.top_features)
        return f"{self.kind} against {self.victim}, from {origin}. {features}"

    def document(self) -> dict[str, Any]:
        """As the API's `Defence.Alert`."""
        names = "kind victim is_over score threshold sources source is_blocked dropped".split()
        return {name: getattr(self, name) for name in names} | {
            "start": date_of(self.start).isoformat(),
            "last": date_of(self.last).isoformat(),
            "standouts": [feature._asdict() for feature in self.top_features],
        }

    def row(self) -> dict[str, Any]:
        """For a report."""
        return {
            "start": f"{date_of(self.start):%Y-%m-%d %H:%M:%S}",
            "seconds": round((self.last - self.start) / 1e9, 1),
            "attack": self.kind,
            "victim": self.victim,
            "protocol": protocol_name(self.protocol),
            "sources": self.sources,
            "dropped": self.dropped,
            "stood out": top_features_text(self.top_features),
        }


def date_of(nanoseconds: int) -> datetime:
    return datetime.fromtimestamp(nanoseconds // 1000 / 1e6, UTC)


def _kind(protocol: int, flags: int, is_from_servers: bool) -> str:
    if protocol == Protocol.TCP:
        kinds = {int(TcpFlag.SYN): "SYN flood", TcpFlag.SYN | TcpFlag.ACK: "SYN-ACK reflection"}
        return kinds.get(flags & (TcpFlag.SYN | TcpFlag.ACK), "TCP flood")
    if protocol == Protocol.UDP:
        return "UDP reflection" if is_from_servers else "UDP flood"
    return "ICMP flood" if protocol in (Protocol.ICMP, Protocol.ICMPV6) else "IP flood"
