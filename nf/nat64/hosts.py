"""Numbers of 32 bits for IPv6 hosts, by which `nat`'s tables know them."""

from collections.abc import Iterable

from lateen import Address, Hash, LateenError, Record, Table, TwoWayTable, u32, u64

_ATTEMPTS, _GOLDEN_RATIO = 8, 0x9E3779B97F4A7C15


class Host(Record):
    sessions: u32


class Forwarded(Record):
    address: Address


def usual_number(address: int) -> int:
    """It is the same in every run, so a host keeps its public address. 0 stands for no host."""
    mixed = u64(u64(address >> 64) * _GOLDEN_RATIO)
    return max(u64((mixed ^ mixed >> 32 ^ u64(address)) * _GOLDEN_RATIO) >> 32, 1)


class Hosts:
    """A host has its number for as long as it has sessions."""

    def __init__(self, sessions: int, forwards: int) -> None:
        # Each by its address, and by its number.
        self.numbers = TwoWayTable(Address, Host, size=sessions + 1, users="sessions")
        #: The numbers that port forwards keep for their hosts.
        self.forwarded = Table(u32, Forwarded, size=forwards)
        # Keyed, so that nobody can take all of another host's choices.
        self.hash = Hash(Address)

    def reserve(self, addresses: Iterable[int]) -> None:
        hosts = set(addresses)
        numbered = {usual_number(address): Forwarded(address) for address in hosts}
        if len(numbered) < len(hosts):
            raise LateenError("two hosts of `forwards` hash alike. Give one another address.")
        self.forwarded.replace(numbered)

    def number_of(self, address: int) -> int | None:
        host = self.numbers.peek(address)
        return None if host is None else u32(self.numbers.reverse_key(host))

    def address_of(self, number: int) -> int:
        """Or 0. A forward's host comes first, even if another had the number before it."""
        if (forwarded := self.forwarded.peek(number)) is not None:
            return forwarded.address
        host = self.numbers.peek_reverse(number)
        return Address(0) if host is None else self.numbers.key(host)

    def choose(self, address: int) -> int | None:
        """The host's number, or one that is free for it."""
        if (own := self.number_of(address)) is not None:
            return own
        number = usual_number(address)
        for attempt in range(_ATTEMPTS):
            if (holder := self.address_of(number)) == 0 or holder == address:
                return number
            number = max(u32(self.hash(address) + attempt * _GOLDEN_RATIO), 1)
        return None

    def acquire(self, address: int, number: int) -> bool:
        host = self.numbers.peek(address)
        if host is None and address != 0:
            host = self.numbers.insert(address, number)
        if host is None or self.numbers.reverse_key(host) != number:
            return False
        self.numbers.acquire(host)
        return True

    def release(self, address: int) -> None:
        if (host := self.numbers.peek(address)) is not None:
            self.numbers.release(host)
