"""The NAT's settings."""

from ipaddress import IPv4Address, IPv4Network
from typing import Literal, Self

from pydantic import Field, model_validator

from lateen import (
    Duration,
    Live,
    Port,
    PortName,
    PortRange,
    Protocol,
    ProtocolNumber,
    Settings,
    Timeouts,
    ip,
)
from nf.logs.destination import Destination
from nf.sides import OUTSIDE

PRIVATE = [IPv4Network(prefix) for prefix in ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16")]
BROADCAST = ip("255.255.255.255")
MAX_ADDRESSES = 1024


class PortForward(Settings):
    """Send what arrives at `public`:`port` to the inside host `to`, at `to_port` if given."""

    protocol: ProtocolNumber = Protocol.TCP
    public: IPv4Address | None = None
    port: Port
    to: IPv4Address
    to_port: Port | None = None


class NatSettings(Timeouts):
    public: Live[list[IPv4Address]] = Field(
        min_length=1, max_length=MAX_ADDRESSES, examples=["203.0.113.1"]
    )
    inside: list[IPv4Network] = Field(default=PRIVATE, min_length=1)
    #: No inside source may come from these.
    outside_ports: list[PortName] = Field(default=[OUTSIDE])
    ports: PortRange = range(1, 65536)
    filtering: Literal[
        "endpoint-independent", "address-dependent", "address-and-port-dependent"
    ] = "endpoint-independent"
    forwards: Live[list[PortForward]] = Field(default=[], max_length=65536)
    sessions: int = Field(default=1 << 20, ge=1, le=1 << 25)
    icmp_timeout: Duration = 60
    #: The most that one host may have (RFC 6888).
    sessions_per_host: int | None = Field(default=None, ge=1)
    ports_per_host: int | None = Field(default=None, ge=1)
    #: TCP's segment size is lowered to this.
    mss: int | None = Field(default=None, ge=536, le=65535)
    log: Destination = ""
    #: Whether a session that cannot be logged is refused.
    log_required: bool = False
    #: Hosts get their ports in blocks of so many.
    port_block: int | None = Field(default=None, ge=8, le=64512)
    blocks_per_host: int = Field(default=8, ge=1, le=64)

    @property
    def block_ports(self) -> range:
        """Blocks leave out the well-known ports, if there are others."""
        return range(max(self.ports.start, 1024), self.ports.stop) or self.ports

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len(set(self.public)) < len(self.public):
            raise ValueError("`public` lists an address twice")
        if any(address.is_multicast or int(address) in (0, BROADCAST) for address in self.public):
            raise ValueError("`public` takes unicast addresses")
        if 0 in self.ports:
            raise ValueError("`ports` cannot include 0")
        if self.log_required and not self.log:
            raise ValueError("`log_required` needs a `log`")
        if (self.port_block or 0) > len(self.block_ports):
            raise ValueError(f"`port_block` is larger than the {len(self.block_ports):,} `ports`")
        self._check_forwards()
        return self

    def _check_forwards(self) -> None:
        homes: dict[IPv4Address, IPv4Address] = {}
        used: set[tuple[object, ...]] = set()
        listed = set(self.public)
        for number, rule in enumerate(self.forwards):
            public, where = rule.public or self.public[0], f"`forwards[{number}]`"
            ends = {(public, rule.port), (rule.to, rule.to_port or rule.port)}
            if rule.protocol not in (Protocol.TCP, Protocol.UDP):
                raise ValueError(f"{where}: the protocol must be tcp or udp")
            if public not in listed:
                raise ValueError(f"{where}: {public} is not in `public`")
            if rule.to in listed or not any(rule.to in net for net in self.inside):
                raise ValueError(f"{where}: {rule.to} is not an `inside` host")
            if homes.setdefault(rule.to, public) != public:
                raise ValueError(f"{where}: {rule.to} already uses {homes[rule.to]}")
            if any((*end, rule.protocol) in used for end in ends):
                raise ValueError(f"{where} shares a port with an earlier forward")
            used |= {(*end, rule.protocol) for end in ends}
