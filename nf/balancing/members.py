"""A balancer's backends, by numbers that stay the same for as long as connections have them."""

from collections.abc import Iterable
from dataclasses import dataclass
from ipaddress import ip_address
from typing import Literal, NamedTuple

from lateen import Address, NoRoomError, Protocol, Record, u8, u16
from nf.balancing.services import Backend, Service

#: One that is `removed` is no longer listed, and lasts until its connections have ended.
Status = Literal["active", "draining", "down", "removed"]
#: What tells one member from another, across updates: its `service` and `backend`, at least.
Identity = dict[str, str]


@dataclass(eq=False)
class Member:
    """One backend of one service."""

    number: int
    identity: Identity
    #: What packets follow.
    status: Status = "removed"
    #: What its checks have concluded.
    health: Status = "active"
    #: As the settings have them. None if it was removed before this version began.
    listing: tuple[Service, Backend] | None = None

    @property
    def key(self) -> tuple[str, str]:
        return self.identity["service"], self.identity["backend"]

    @property
    def endpoint(self) -> tuple[str, int, int]:
        """Its address, port and protocol."""
        host, _, port = self.identity["backend"].rpartition(":")
        protocol = Protocol[self.identity["service"].partition(" ")[0].upper()]
        return host.strip("[]"), int(port), protocol

    @property
    def host(self) -> int:
        return int(self.listing[1].address if self.listing else ip_address(self.endpoint[0]))

    @property
    def due(self) -> Status:
        """The status that its settings and its health call for."""
        is_draining = self.listing and self.listing[1].draining
        return "draining" if is_draining and self.health == "active" else self.health


class Endpoint(Record):
    address: Address
    port: u16
    protocol: u8


class Listed(NamedTuple):
    """A service of the settings."""

    service: Service
    #: Its number, which is that of its Maglev table.
    group: int
    vip: Endpoint
    members: list[Member]
    hosts: list[int]


class Members:
    def __init__(self, room: int, groups: int) -> None:
        self.room = room
        #: By the services' names.
        self.listed: dict[str, Listed] = {}
        self.free_groups = [*range(groups)][::-1]
        #: The statuses that packets have been given, by number.
        self.codes: dict[int, int] = {}
        self.by_identity: dict[tuple[str, ...], Member] = {}
        #: The numbers that other members have had.
        self.reused: set[int] = set()
        self._free: list[int] = []

    def find(self, identity: Identity) -> Member | None:
        return self.by_identity.get(tuple(identity.values()))

    def check_room(self, identities: Iterable[Identity]) -> None:
        if len(self.by_identity) + sum(not self.find(each) for each in identities) > self.room:
            raise NoRoomError(f"it has room for {self.room:,} backends, with the removed ones")

    def add(self, identity: Identity) -> Member:
        number = self._free.pop() if self._free else len(self.by_identity)
        self.by_identity[tuple(identity.values())] = member = Member(number, identity)
        return member

    def forget(self, member: Member) -> None:
        del self.by_identity[tuple(member.identity.values())]
        self._free.append(member.number)
        self.reused.add(member.number)

    @property
    def removed(self) -> list[Member]:
        return [member for member in self.by_identity.values() if member.status == "removed"]
