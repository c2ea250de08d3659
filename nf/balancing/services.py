"""The settings that `lb` and `natlb` share: services, and the backends that serve them."""

import re
from functools import cached_property, lru_cache
from ipaddress import IPv4Address, IPv6Address
from typing import Any, Self

from pydantic import Field, field_validator, model_validator

from lateen import (
    Duration,
    IpAddress,
    Live,
    Maglev,
    Port,
    Protocol,
    ProtocolNumber,
    Settings,
    Timeouts,
)

PROTOCOLS = (Protocol.TCP, Protocol.UDP, Protocol.SCTP)
MAX_SERVICES = 1024
MAX_BACKENDS = 1 << 16
MAX_SLOTS = 1 << 25
EXAMPLE = [{"vip": "203.0.113.80", "port": 80, "backends": ["10.1.0.1", "10.1.0.2"]}]

_WITH_PORT = re.compile(r"\s*(\[.*\]|[^:]*):([^:]*)")


class Backend(Settings):
    """Also written as `10.1.0.1`, `10.1.0.1:8080` or `[2001:db8::1]:8080`."""

    address: IpAddress
    #: By default, the service's.
    port: Port | None = None
    weight: int = Field(default=1, ge=0, le=65535)
    #: It keeps its connections, and gets no new ones.
    draining: bool = False

    @model_validator(mode="before")
    @classmethod
    def _read_text(cls, given: Any) -> Any:
        if isinstance(given, dict | cls):
            return given
        match = _WITH_PORT.fullmatch(str(given))
        return {"address": match[1], "port": match[2]} if match else {"address": given}


class HealthCheck(Settings):
    """How a deployment asks each backend whether it is well: by connecting, or with HTTP."""

    #: By default, the backend's.
    port: Port | None = None
    #: With it, a GET for this path must succeed.
    path: str | None = Field(default=None, pattern=r"^/[!-~]{0,2047}$")
    interval: Duration = 2
    timeout: Duration = 1
    #: How many results in a row it takes to change a backend's status.
    threshold: int = Field(default=2, ge=1, le=100)


class Service(Settings):
    vip: IpAddress
    port: Port
    protocol: ProtocolNumber = Protocol.TCP
    backends: list[Backend] = Field(max_length=MAX_BACKENDS)
    health_check: HealthCheck | None = None

    @field_validator("health_check", mode="before")
    @classmethod
    def _read_switch(cls, given: Any) -> Any:
        switch: dict[str, Any] = {
            "true": {},
            "yes": {},
            "on": {},
            "false": None,
            "no": None,
            "off": None,
        }
        return switch.get(str(given).lower(), given)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.protocol not in PROTOCOLS:
            raise ValueError("`protocol` must be tcp, udp or sctp")
        if not self.backends:
            raise ValueError(f"`backends` is empty, so {self.name} has no backend")
        if self.health_check and self.protocol != Protocol.TCP and not self.health_check.port:
            raise ValueError(f"a `health_check` uses TCP, so that of {self.name} needs a `port`")
        names: set[str] = set()
        for backend in self.backends:
            if (name := self.name_of(backend)) in names:
                raise ValueError(f"`backends` lists {name} twice. Give it a `weight` instead.")
            names.add(name)
        for host in (self.vip, *(backend.address for backend in self.backends)):
            if host.is_multicast or host.is_unspecified:
                raise ValueError(f"`vip` and `backends` take unicast addresses, not {host}")
        return self

    @cached_property
    def name(self) -> str:
        return f"{Protocol(self.protocol).name.lower()} {_endpoint(self.vip, self.port)}"

    def name_of(self, backend: Backend) -> str:
        return _endpoint(backend.address, backend.port or self.port)

    @cached_property
    def hosts(self) -> frozenset[IPv4Address | IPv6Address]:
        return frozenset(backend.address for backend in self.backends)

    @cached_property
    def backend_ports(self) -> frozenset[int]:
        return frozenset(backend.port or self.port for backend in self.backends)

    @cached_property
    def _foreign(self) -> list[IPv4Address | IPv6Address]:
        return [b.address for b in self.backends if b.address.version != self.vip.version]

    def check_translatable(self) -> None:
        for host in self._foreign:
            raise ValueError(
                f"{self.name} is IPv{self.vip.version}, and so must its `backends` be, "
                f"unlike {host}"
            )


class Services(Timeouts):
    services: Live[list[Service]] = Field(min_length=1, max_length=MAX_SERVICES, examples=[EXAMPLE])
    #: For each IP version.
    connections: int = Field(default=1 << 20, ge=1, le=1 << 25)
    maglev_size: int = Field(default=16381, ge=2, le=1 << 20)
    connections_per_host: int | None = Field(default=None, ge=1)
    #: TCP's segment size is lowered to this.
    mss: int | None = Field(default=None, ge=536, le=65535)

    @model_validator(mode="after")
    def _check_overlaps(self) -> Self:
        first: dict[str, int] = {}
        for number, service in enumerate(self.services):
            if (earlier := first.setdefault(service.name, number)) != number:
                raise ValueError(
                    f"`services[{earlier}]` and `services[{number}]` overlap: "
                    f"both are {service.name}"
                )
            if len(service.backends) > self.maglev_size:
                raise ValueError(f"`maglev_size` must be above the backends of {service.name}")
        if len(self.services) * self.maglev_size > MAX_SLOTS:
            raise ValueError(f"`services` times `maglev_size` exceed {MAX_SLOTS:,}")
        if sum(len(service.backends) for service in self.services) > MAX_BACKENDS:
            raise ValueError(f"`services` have more than {MAX_BACKENDS:,} backends in all")
        return self

    @field_validator("maglev_size")
    @classmethod
    def _check_prime(cls, size: int) -> int:
        if not Maglev.allows(size):
            raise ValueError("it must be a prime, such as 16381 or 65537")
        return size

    @property
    def versions(self) -> set[int]:
        return {service.vip.version for service in self.services}


@lru_cache(maxsize=2 * MAX_BACKENDS)
def _endpoint(host: IPv4Address | IPv6Address, port: int) -> str:
    return f"[{host}]:{port}" if host.version == 6 else f"{host}:{port}"
