"""The NAT's public addresses, and which of them each inside host uses."""

from ipaddress import IPv4Address, IPv6Address
from typing import Any, ClassVar

from lateen import (
    Hash,
    NetworkFunction,
    NoRoomError,
    PrefixSet,
    Protocol,
    Record,
    Register,
    Table,
    index,
    rarely,
    room_for,
    u16,
    u32,
)
from nf.nat.settings import MAX_ADDRESSES, NatSettings

#: TCP, UDP and ICMP each have their own group of ports on each address.
GROUPS_PER_ADDRESS = 3


class Home(Record):
    """A public address, and its place in the pool of ports."""

    address: u32
    place: u16

    def group(self, protocol: int) -> int:
        kind = (protocol == Protocol.TCP) + 2 * (protocol == Protocol.UDP)
        return GROUPS_PER_ADDRESS * self.place + kind


def room_for_forwards(config: NatSettings) -> int:
    return room_for(len(config.forwards), 1024)


class Addresses(NetworkFunction):
    #: Of an inside host's address.
    host_type: ClassVar[Any] = u32

    def __init__(self, config: NatSettings) -> None:
        self.config: NatSettings = config
        self.room = room_for(len(config.public), 16)
        self.public = PrefixSet(u32, room=self.room)
        self.addresses = Register(Home, self.room)
        self.address_count: Register[int] = Register(index(self.room + 1))
        # A fixed seed: a host keeps its public address across restarts.
        self.pairing = Hash(u32, seed=0)
        #: The hosts that a port forward ties to one of the `addresses`.
        self.homes: Table[int, int] = Table(u32, index(self.room), size=room_for_forwards(config))
        self.places = Table(u32, u16, size=self.room)
        #: Addresses that are no longer in `public`, and that sessions may still be using.
        self.retired: Table[int, Record] = Table(u32, size=4 * MAX_ADDRESSES)
        self._places: dict[int, int] = {}
        self._listed: list[int] = []

    def set_addresses(self, config: NatSettings) -> None:
        listed = sorted(map(int, config.public))
        if len({*self._places, *listed}) > self.room or len(config.forwards) > self.homes.size:
            raise NoRoomError(f"it has room for {self.room} addresses, {self.homes.size} forwards")
        for address in set(self._listed).difference(listed):
            self.retired.put(address)
        for address in set(listed).difference(self._listed):
            self.retired.delete(address)
        for number, address in enumerate(listed):
            self.addresses[number] = Home(address, self.place_of(address))
        self.address_count[0], self._listed = len(listed), listed
        self.public.replace(listed)
        self.places.replace(self._places)
        numbers, first = {address: n for n, address in enumerate(listed)}, config.public[0]
        self.homes.replace(
            {self.number_of(f.to): numbers[int(f.public or first)] for f in config.forwards}
        )

    def number_of(self, host: IPv4Address | IPv6Address) -> int:
        """The 32 bits by which tables know a port forward's host."""
        return int(host)

    def address_of(self, host: int) -> int:
        """For logs, of the host with that number."""
        return host

    def place_of(self, address: int) -> int:
        """An address keeps its place even once it is retired, since it may still have ports."""
        return self._places.setdefault(address, len(self._places))

    def home(self, host: int) -> Home:
        """An inside host always uses the same address (paired pooling)."""
        count = self.address_count[0]
        if count == 1:
            return self.addresses[0]
        if len(self.homes) > 0 and (tied := self.homes.peek(host)) is not None:
            return self.addresses[tied]
        return self.addresses[self.pairing(host) * count >> 32]

    def home_at(self, address: int) -> Home | None:
        if address == self.addresses[0].address:
            return self.addresses[0]
        place = self.places.peek(address)
        return None if place is None else Home(address, place)

    def is_retired(self, address: int) -> bool:
        return rarely(len(self.retired) > 0) and address in self.retired
