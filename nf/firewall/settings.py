"""The firewall's settings."""

from collections.abc import Iterator
from functools import cached_property
from hashlib import blake2b
from itertools import product
from math import prod
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from lateen import (
    Duration,
    IpPrefix,
    Live,
    PortName,
    PortRange,
    Protocol,
    ProtocolNumber,
    Settings,
    Timeouts,
)
from nf.logs.destination import Destination
from nf.sides import OUTSIDE

Action = Literal["allow", "deny"]

MAX_MATCHES = 250_000
PRIVATE = ["10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "fc00::/7"]
LINK_LOCAL = ["169.254.0.0/16", "fe80::/10"]
WITH_PORTS = (Protocol.TCP, Protocol.UDP, Protocol.SCTP)

_SYNONYMS = {"accept": "allow", "permit": "allow", "pass": "allow", "drop": "deny", "block": "deny"}
_ANY = ("any", "all", "*")
_CRITERIA = ("src", "dst", "protocol", "src_port", "dst_port")


def _plain_action(given: Any) -> Any:
    return _SYNONYMS.get(str(given).strip().lower(), given)


class Rule(Settings):
    """Each criterion lists alternatives. One that is left out, or is `any`, matches everything."""

    action: Action
    name: str = Field(default="", max_length=80)
    src: list[IpPrefix] | None = Field(default=None, min_length=1)
    dst: list[IpPrefix] | None = Field(default=None, min_length=1)
    protocol: list[ProtocolNumber] | None = Field(default=None, min_length=1)
    src_port: list[PortRange] | None = Field(default=None, min_length=1)
    dst_port: list[PortRange] | None = Field(default=None, min_length=1)

    _read_action = field_validator("action", mode="before")(_plain_action)

    @field_validator(*_CRITERIA, mode="before")
    @classmethod
    def _read_any(cls, given: Any) -> Any:
        return None if any(str(item).lower() in _ANY for item in given or ()) else given

    @model_validator(mode="before")
    @classmethod
    def _refuse_blanks(cls, given: Any) -> Any:
        """A list that was left unfinished must not let everything through."""
        for key, value in given.items() if isinstance(given, dict) else ():
            if value is None:
                raise ValueError(f"`{key}` is empty. Leave it out, or write `any`.")
        return given

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.src_port or self.dst_port) and not set(self.protocol or ()) <= set(WITH_PORTS):
            raise ValueError("only tcp, udp and sctp have a `src_port` and a `dst_port`")
        sources, servers = ({net.version for net in end or ()} for end in (self.src, self.dst))
        if sources and servers and sources.isdisjoint(servers):
            raise ValueError("`src` and `dst` have no IP version in common, so nothing matches")
        return self

    @property
    def criteria(self) -> dict[str, list[Any]]:
        given = {name: values for name in _CRITERIA if (values := getattr(self, name))}
        return {"protocol": [*WITH_PORTS]} | given if self.src_port or self.dst_port else given

    @cached_property
    def match_count(self) -> int:
        return prod(map(len, self.criteria.values()))

    @cached_property
    def identity(self) -> str:
        """The same for equal rules, in any version."""
        return blake2b(self.model_dump_json().encode(), digest_size=12).hexdigest()

    def matches(self, version: int) -> Iterator[dict[str, Any]]:
        """Each combination of the alternatives that suit an IP version."""
        criteria = dict(self.criteria)
        for end in criteria.keys() & ("src", "dst"):
            criteria[end] = [prefix for prefix in criteria[end] if prefix.version == version]
        return (dict(zip(criteria, values, strict=True)) for values in product(*criteria.values()))


class FirewallSettings(Timeouts):
    rules: Live[list[Rule]] = Field(default=[{"action": "allow", "src": PRIVATE + LINK_LOCAL}])  # type: ignore[list-item]
    default: Action = "deny"
    #: Whether a TCP connection may be picked up after its handshake, as captures need.
    midstream: bool = True
    #: Destinations whose replies go another way, such as a load balancer's with direct return.
    one_way: list[IpPrefix] = Field(default=[])
    #: Sources that may not come from these ports.
    inside: list[IpPrefix] = Field(default=[])
    outside_ports: list[PortName] = Field(default=[OUTSIDE])
    #: For each IP version.
    connections: int = Field(default=1 << 20, ge=1, le=1 << 26)
    connections_per_host: int | None = Field(default=None, ge=1)
    log: Destination = ""
    #: Whether the log has the packets that the rules deny.
    log_denied: bool = False
    udp_timeout: Duration = 120
    icmp_timeout: Duration = 30
    tcp_established_timeout: Duration = 5 * 86400
    tcp_transitory_timeout: Duration = 120

    _read_default = field_validator("default", mode="before")(_plain_action)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.match_count > MAX_MATCHES:
            raise ValueError(f"`rules` combine into more than {MAX_MATCHES:,} matches")
        return self

    @property
    def match_count(self) -> int:
        return sum([rule.match_count for rule in self.rules])
