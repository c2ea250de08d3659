"""The NAT64's settings."""

from ipaddress import IPv6Address, IPv6Network
from typing import Self

from pydantic import Field, model_validator

from lateen import Live
from nf.nat.settings import NatSettings, PortForward

WELL_KNOWN_PREFIX = IPv6Network("64:ff9b::/96")


class PortForward64(PortForward):
    to: IPv6Address  # type: ignore[assignment]


class Nat64Settings(NatSettings):
    #: IPv6 hosts see each IPv4 address within it.
    prefix: IPv6Network = WELL_KNOWN_PREFIX
    inside: list[IPv6Network] = Field(default=[IPv6Network("::/0")], min_length=1)  # type: ignore[assignment]
    forwards: Live[list[PortForward64]] = Field(default=[], max_length=65536)  # type: ignore[assignment]
    #: An IPv4 packet without DF is fragmented to this, which every IPv6 path takes by default.
    mtu: int = Field(default=1280, ge=1280, le=65535)

    @model_validator(mode="after")
    def _check_prefix(self) -> Self:
        if self.prefix.prefixlen not in (32, 40, 48, 56, 64, 96):
            raise ValueError("`prefix` must be a /32, /40, /48, /56, /64 or /96 (RFC 6052)")
        if self.prefix.network_address.packed[8]:
            raise ValueError("`prefix` must have zeros in bits 64 to 71 (RFC 6052)")
        return self
