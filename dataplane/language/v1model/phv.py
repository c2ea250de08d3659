"""The packet header vector: all of a program's variables, and its parser's and deparser's steps."""

from typing import Any, ClassVar

from dataplane.language.bits import bits, u8, u16, u32, u48
from dataplane.language.likelihood import rarely
from dataplane.language.packets import resizing
from dataplane.language.packets.parts import OFFSET
from dataplane.language.v1model.headers import Header, load_some, read_bits, span_of
from dataplane.language.v1model.structs import Stack, Struct
from dataplane.language.verdicts import CLONE_EGRESS, CLONE_INGRESS, REPEAT, REPLICATE

#: The states that end a parser.
ACCEPT, REJECT = 0, 1
#: The errors of core.p4, by their numbers.
ERRORS = (
    *("NoError", "PacketTooShort", "NoMatch", "StackOutOfBounds", "HeaderTooShort"),
    *("ParserTimeout", "ParserInvalidArgument"),
)
_TOO_SHORT, _OUT_OF_BOUNDS, _HEADER_TOO_SHORT, _INVALID_ARGUMENT = 1, 3, 4, 6
DROP_PORT = 511
#: Causes of `abort`.
FAILED_ASSERTION, ENDLESS_LOOP = 1, 2
#: A request to clone, resubmit or recirculate is its field list's number plus 1.
_REQUEST = bits(16)
NO_FIELD_LIST = 0x100
_PORT, _DEPTH, _PRIORITY = bits(9), bits(19), bits(3)


class StandardMetadata(Struct):
    ingress_port: _PORT  # type: ignore[valid-type]
    egress_spec: _PORT  # type: ignore[valid-type]
    egress_port: _PORT  # type: ignore[valid-type]
    instance_type: u32
    packet_length: u32
    enq_timestamp: u32
    enq_qdepth: _DEPTH  # type: ignore[valid-type]
    deq_timedelta: u32
    deq_qdepth: _DEPTH  # type: ignore[valid-type]
    ingress_global_timestamp: u48
    egress_global_timestamp: u48
    _group: u16
    egress_rid: u16
    checksum_error: bool
    parser_error: u32
    priority: _PRIORITY  # type: ignore[valid-type]

    @property
    def mcast_grp(self) -> int:
        return self._group

    @mcast_grp.setter
    def mcast_grp(self, group: int) -> None:
        self._packet._note(REPLICATE)
        self._group = group

    def mark_to_drop(self) -> None:
        self.egress_spec, self._group = DROP_PORT, 0


class Phv(Struct):
    """A subclass annotates `hdr`, `meta`, and the program's other variables.

    A parser's step returns False once it has set `parser_error`.
    """

    hdr: ClassVar[Any]
    meta: ClassVar[Any]
    standard_metadata: StandardMetadata
    #: A control has run `exit`.
    has_exited: bool
    #: What the last table's direct meter gave.
    color: u8

    #: The bytes that the parser has taken.
    _cursor: OFFSET
    _session: u32
    _clone: _REQUEST  # type: ignore[valid-type]
    _repeat: _REQUEST  # type: ignore[valid-type]
    _is_truncated: bool
    _longest: u32
    _fault: u8
    _copies: u8

    def fail(self, error: int) -> bool:
        self.standard_metadata.parser_error = error
        return False

    def has_bits(self, count: int) -> bool:
        """Whether so many follow."""
        if rarely(self._cursor + (count + 7 >> 3) > self._packet.captured_length):
            return self.fail(_TOO_SHORT)
        return True

    def peek(self, first_bit: int, width: int) -> int:
        return read_bits(self._packet._bytes, self._cursor, first_bit, width)

    def peek_header(self, header: Header) -> None:
        header._take(self._cursor, 0)

    def advance(self, count: int) -> bool:
        if count & 7:
            return self.fail(_INVALID_ARGUMENT)
        if not self.has_bits(count):
            return False
        self._cursor += count >> 3
        return True

    def extract(self, header: Header, varbit_bits: int = 0) -> bool:
        if not self._fits(header, varbit_bits):
            return False
        header._take(self._cursor, min(varbit_bits >> 3, header._most_varbit))
        self._cursor += header._length
        return True

    def extract_next(self, stack: Stack, member: str = "", varbit_bits: int = 0) -> bool:
        """In a stack of unions, `member` names the header."""
        if stack.next_index >= len(stack._inner):
            return self.fail(_OUT_OF_BOUNDS)
        first = getattr(stack[0], member) if member else stack[0]
        if not self._fits(first, varbit_bits):
            return False
        varbit_size = min(varbit_bits >> 3, first._most_varbit)
        for place, element in enumerate(stack._inner):
            if stack.next_index == place:
                (getattr(element, member) if member else element)._take(self._cursor, varbit_size)
        stack.next_index += 1
        self._cursor += first._size + varbit_size
        return True

    @property
    def length(self) -> int:
        return self._packet.length

    def are_equal(self, first: int, second: int, most_bits: int) -> bool:
        """Of two varbits."""
        (left, count), (right, other_count) = span_of(first), span_of(second)
        for done in range(0, most_bits // 8, 8):
            own = load_some(self._packet, left + done, count - done)
            if own != load_some(self._packet, right + done, count - done):
                return False
        return count == other_count

    def clone_ingress(self, session: int, field_list: int = NO_FIELD_LIST) -> None:
        self._packet._note(CLONE_INGRESS)
        self._session, self._clone = session, field_list + 1

    def clone_egress(self, session: int, field_list: int = NO_FIELD_LIST) -> None:
        self._packet._note(CLONE_EGRESS)
        self._session, self._clone = session, field_list + 1

    def repeat(self, field_list: int = NO_FIELD_LIST) -> None:
        """In ingress it resubmits, and in egress it recirculates."""
        self._packet._note(REPEAT)
        self._repeat = field_list + 1

    def truncate(self, length: int) -> None:
        self._is_truncated, self._longest = True, length

    def abort(self, cause: int) -> None:
        """The packet is dropped once the present control has ended."""
        self._fault = cause

    def emit(self, *groups: Struct) -> None:
        """The deparser's whole output. Headers that are still where they were are not moved."""
        end, is_in_place = 0, True
        for group in groups:
            for header in group._headers:
                if header.valid:
                    is_in_place = is_in_place and header._lies_at(end)
                    end += header._length
        if rarely(not is_in_place or end != self._cursor):
            self._move_headers(groups, end)
        start = 0
        for group in groups:
            for header in group._headers:
                if header.valid:
                    header._store_fields(start)
                    start += header._length

    def _fits(self, header: Header, varbit_bits: int) -> bool:
        if varbit_bits & 7:
            return self.fail(_INVALID_ARGUMENT)
        if not self.has_bits(8 * header._size + varbit_bits):
            return False
        return varbit_bits >> 3 <= header._most_varbit or self.fail(_HEADER_TOO_SHORT)

    def _move_headers(self, groups: tuple[Struct, ...], size: int) -> None:
        loaded: tuple[Any, ...] = ()
        for group in groups:
            for header in group._headers:
                loaded = (*loaded, (header, header._load_bytes()))
        if size == self._cursor or self._resize(0, size - self._cursor):
            start = 0
            for header, (head, varbit) in loaded:
                if header.valid:
                    header._store_bytes(start, head, varbit)
                    start += header._length

    def _resize(self, offset: int, change: int) -> bool:
        if not self._packet._resize(offset, change):
            return resizing.refuse(self._packet, "the headers grow by over 256 bytes")
        self._packet._bytes._room = self._packet.captured_length
        return True
