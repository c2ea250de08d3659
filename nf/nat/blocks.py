"""Blocks of ports. A host takes one at a time, for all protocols, so that only those are logged."""

from lateen import Address, PortPool, Record, TwoWayTable, u8, u16, u32
from nf.logs.log import Event, Log
from nf.nat.addresses import Addresses, Home
from nf.nat.settings import NatSettings

_PORT_BLOCK_ALLOCATION = 16
_ELEMENTS = {
    "time": "observationTimeMilliseconds",
    "event": "natEvent",
    "inside_address": "sourceIPv4Address",
    "public_address": "postNATSourceIPv4Address",
    "first_port": "portRangeStart",
    "last_port": "portRangeEnd",
}


class LoggedBlock(Record):
    event: u8
    inside_address: u32
    public_address: u32
    first_port: u16
    last_port: u16


class LoggedBlock64(LoggedBlock):
    inside_address: Address


class BlockKey(Record):
    """From inside, `number` counts the host's blocks. From outside, the address's; with no host."""

    host: u32
    public: u32
    number: u16


class Block(Record):
    sessions: u32
    #: Its address's.
    place: u16


class Blocks:
    def __init__(self, config: NatSettings, addresses: Addresses, ports: PortPool) -> None:
        self.addresses, self.ports, self.most = addresses, ports, config.blocks_per_host
        self.first, self.size = config.block_ports.start, config.port_block or 1
        self.count = len(config.block_ports) // self.size
        total = min(self.count * addresses.room, config.sessions + 1)
        self.taken = TwoWayTable(BlockKey, Block, size=total, users="sessions", on_expiry=self.free)
        self.numbers = PortPool(range(1, self.count + 1), addresses.room)
        self.kind = LoggedBlock64 if addresses.host_type is Address else LoggedBlock
        self.log = None
        if config.log:
            required, event = config.log_required, _PORT_BLOCK_ALLOCATION
            self.log = Log(self.kind, _ELEMENTS, total, is_required=required, nat_event=event)

    def take_port(self, host: int, home: Home, protocol: int, wanted: int) -> int | None:
        for ordinal in range(self.most):
            if (block := self.taken.peek(BlockKey(host, home.address, ordinal))) is not None:
                port = self.port_in(block, home.group(protocol), wanted)
                if port is not None:
                    return port
        if self.is_at_limit(host, home):
            return None
        # Hosts start at different places, so a block seldom changes hands at once.
        number = self.numbers.take(home.place, 1 + self.addresses.pairing(host) % self.count)
        block = None if number is None else self.assign(host, home, number)
        if block is None:
            return None
        port = self.port_in(block, home.group(protocol), wanted)
        if port is None:
            self.taken.expire(block)
        return port

    def is_at_limit(self, host: int, home: Home) -> bool:
        return self.free_ordinal(host, home) is None

    def join(self, host: int, public: int, port: int, *, may_claim: bool) -> bool:
        """Count a session, if its port lies in a block of its host's."""
        block, home = self.block_with(public, port), self.addresses.home_at(public)
        number = self.number_of(port)
        if block is None and may_claim and home is not None and number:
            self.numbers.claim(home.place, number)
            block = self.assign(host, home, number)
        if block is None or self.taken.key(block).host != host:
            return False
        self.taken.acquire(block)
        return True

    def leave(self, public: int, port: int) -> None:
        if (block := self.block_with(public, port)) is not None:
            self.taken.release(block)

    def free_if_unused(self, public: int, port: int) -> None:
        """The session for which it was taken may have found no room."""
        block = self.block_with(public, port)
        if block is not None and block.sessions == 0:
            self.taken.expire(block)

    def assign(self, host: int, home: Home, number: int) -> Block | None:
        block, ordinal = None, self.free_ordinal(host, home)
        if ordinal is not None:
            keys = BlockKey(host, home.address, ordinal), BlockKey(0, home.address, number)
            block = self.taken.insert(keys[0], keys[1], Block(0, home.place))
        if block is None:
            self.numbers.release(home.place, number)
        else:
            self.note(Event.OPEN, block)
        return block

    def free(self, block: Block) -> None:
        self.numbers.release(block.place, self.taken.reverse_key(block).number)
        self.note(Event.CLOSE, block)

    def note(self, event: int, block: Block) -> None:
        if self.log is not None:
            key, first = self.taken.key(block), self.first_port(block)
            host, last = self.addresses.address_of(key.host), first + self.size - 1
            self.log.records.emit(self.kind(event, host, key.public, first, last))

    def free_ordinal(self, host: int, home: Home) -> int | None:
        for ordinal in range(self.most):
            if BlockKey(host, home.address, ordinal) not in self.taken:
                return ordinal
        return None

    def port_in(self, block: Block, group: int, wanted: int) -> int | None:
        return self.ports.take_among(group, self.first_port(block), self.size, wanted)

    def first_port(self, block: Block) -> int:
        return u16(self.first + (self.taken.reverse_key(block).number - 1) * self.size)

    def block_with(self, public: int, port: int) -> Block | None:
        return self.taken.peek_reverse(BlockKey(0, public, self.number_of(port)))

    def number_of(self, port: int) -> int:
        """From 1; or 0 if no block has it."""
        number = u16(port - self.first) // self.size + 1
        return number if port >= self.first and number <= self.count else 0
