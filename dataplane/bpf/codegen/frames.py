"""Reaching a packet's bytes in ways that the verifier can follow."""

from collections.abc import Callable, Iterator

from dataplane.bpf.assembly import Assembly, Helper, Value
from dataplane.language.layout import round_up
from dataplane.language.packets.common_frames import NIC_SHORTCUTS, Shortcut

# Within `struct xdp_md`.
DATA, DATA_END, INGRESS_INDEX = 0, 4, 12
#: The verifier follows a packet's pointer for 64 KiB, less what is read there.
LONGEST_FRAME = 1 << 14
_MOST_SAVED = round_up(max(shortcut.size for shortcut in NIC_SHORTCUTS), 8)


def pieces(size: int) -> Iterator[tuple[int, int]]:
    """The offset and size of each of the fewest accesses that cover so many bytes."""
    offset = 0
    while offset < size:
        piece = min(8, 1 << (size - offset).bit_length() - 1)
        yield offset, piece
        offset += piece


def load_big_endian(asm: Assembly, place: str, size: int) -> Value:
    value: Value = 0
    for offset, piece in pieces(size):
        value = asm.op("or", value, asm.op("shl", asm.load(place, offset, piece), 8 * offset))
    return asm.swapped(value, size)


def context_pointer(asm: Assembly, field: int) -> str:
    address = asm.hidden(asm.load(asm.CONTEXT, field, 4, shared=True))
    return asm.get(f"inttoptr i64 {address} to ptr")


class XdpFrame:
    """The packet where it lies. Only the bytes that `claim` has saved can change."""

    _POINTERS = DATA, DATA_END

    def __init__(self, asm: Assembly, time: Callable[[], Value]) -> None:
        self.time = time
        self.ingress_port: Callable[[], Value] = lambda: 0
        self._asm = asm
        self.data, self._end = (context_pointer(asm, field) for field in self._POINTERS)
        ends = (asm.get(f"ptrtoint ptr {place} to i64") for place in (self._end, self.data))
        self.captured_length: Value = asm.hidden(asm.op("sub", *ends))
        self.length: Value = self.captured_length
        #: The bytes that are known to be there, and where to go if others are to be written.
        self._sure, self._elsewhere = 0, ""

    def require(self, shortcut: Shortcut, otherwise: str) -> None:
        self.require_bytes(shortcut.size, otherwise)

    def require_bytes(self, size: int, otherwise: str) -> None:
        asm = self._asm
        asm.leave_if(self._is_short(self.data, size), otherwise)
        # The verifier needs the first test, and LLVM this one.
        asm.leave_if(asm.test("ult", self.captured_length, size), otherwise)
        self._sure = size

    def claim(self, elsewhere: str) -> Callable[[], None]:
        """Allow writes. Return what undoes them."""
        asm, size, saved = self._asm, self._sure, self._asm.room("headers", _MOST_SAVED // 8)
        self._elsewhere = elsewhere

        def copy(source: str, target: str) -> None:
            for offset, piece in pieces(size):
                # As shared, the copy stays on the stack, and leaves the registers to the NF.
                value = asm.load(source, offset, piece, shared=True)
                asm.store(value, target, offset, piece, shared=True)

        copy(self.data, saved)
        return lambda: copy(saved, self.data)

    def read(self, offset: Value, size: int) -> Value:
        asm, result = self._asm, self._asm.reused("bytes")
        asm.store(0, result)
        self._reach(
            offset, size, lambda place: asm.store(load_big_endian(asm, place, size), result)
        )
        return asm.load(result)

    def write(self, offset: Value, size: int, value: Value) -> None:
        asm, stored = self._asm, self._asm.swapped(value, size)

        def store(place: str) -> None:
            for start, piece in pieces(size):
                asm.store(asm.op("lshr", stored, 8 * start), place, start, piece)

        asm.leave_if(asm.test("ugt", offset, self._sure - size), self._elsewhere)
        self._reach(offset, size, store)

    def _reach(self, offset: Value, size: int, access: Callable[[str], None]) -> None:
        """Nothing happens past the packet's end."""
        asm = self._asm
        sure, unsure, after = asm.label(), asm.label(), asm.label()
        asm.branch(self._is_sure(offset, size), sure, unsure)
        asm.start(sure)
        access(asm.at(self.data, offset))
        asm.jump(after)
        asm.start(unsure)
        missing = self._if_out_of_reach(offset, size, after)
        asm.leave_if(asm.test("uge", offset, LONGEST_FRAME), missing)
        place = asm.hidden(asm.at(self.data, asm.confined(offset, LONGEST_FRAME)), "ptr")
        asm.leave_if(self._is_short(place, size), missing)
        access(place)
        asm.start(after)

    def _if_out_of_reach(self, offset: Value, size: int, past_the_end: str) -> str:
        return past_the_end

    def _is_sure(self, offset: Value, size: int) -> str:
        asm = self._asm
        is_fixed = asm.get(f"call i1 @llvm.is.constant.i64(i64 {offset})")
        return asm.both(is_fixed, asm.test("ule", offset, self._sure - size))

    def _is_short(self, place: str, size: int) -> str:
        reach = self._asm.hidden(self._asm.at(place, size), "ptr")
        return self._asm.get(f"icmp ugt ptr {reach}, {self._end}")


class PartialFrame(XdpFrame):
    """Only its first bytes can be reached. A packet that needs the others goes elsewhere."""

    #: Of all its parts.
    _size: Value

    def _if_out_of_reach(self, offset: Value, size: int, past_the_end: str) -> str:
        asm = self._asm
        asm.leave_if(asm.test("ugt", offset, asm.op("sub", self._size, size)), past_the_end)
        return self._elsewhere


class FragsFrame(PartialFrame):
    """At XDP, a long frame lies in several buffers."""

    def __init__(self, asm: Assembly, time: Callable[[], Value]) -> None:
        size = asm.helper(Helper.XDP_GET_BUFF_LEN, f"ptr {asm.CONTEXT}")
        super().__init__(asm, time)
        self.has_frags = asm.test("ne", size, self.captured_length)
        self.length = self.captured_length = self._size = size

    def require(self, shortcut: Shortcut, otherwise: str) -> None:
        self._elsewhere = otherwise
        super().require(shortcut, otherwise)


class CopiedFrame:
    """A copy of a packet's first bytes, at XDP or tc. The verifier reads it easily.

    `room` is a power of two, and `copy` has eight bytes more.
    """

    def __init__(
        self, asm: Assembly, time: Callable[[], Value], copy: str, room: int, *, at_tc: bool = False
    ) -> None:
        self.time = time
        self.ingress_port: Callable[[], Value] = lambda: 0
        self._asm, self._copy, self._room = asm, copy, room
        self._load = Helper.SKB_LOAD_BYTES if at_tc else Helper.XDP_LOAD_BYTES
        if at_tc:
            self._size = asm.load(asm.CONTEXT, 0, 4)
        else:
            self._size = asm.helper(Helper.XDP_GET_BUFF_LEN, f"ptr {asm.CONTEXT}")
        self.length: Value = self._size
        self.captured_length = self.copy_to(copy, room)

    def copy_to(self, place: str, room: int) -> Value:
        """Return how many bytes that was. A frame has at least one."""
        asm = self._asm
        last = asm.op("sub", asm.extreme("umin", self._size, room), 1)
        size = asm.op("add", asm.confined(last, room), 1)
        asm.helper(self._load, f"ptr {asm.CONTEXT}", 0, f"ptr {place}", size)
        return size

    def read(self, offset: Value, size: int) -> Value:
        asm = self._asm
        value = load_big_endian(asm, asm.at(self._copy, asm.confined(offset, self._room)), size)
        # All ones if the last byte is within the copy: a branch would double the verifier's work.
        excess = asm.op("sub", asm.op("add", offset, size - 1), self.captured_length)
        return asm.op("and", value, asm.hidden(asm.op("ashr", asm.hidden(excess), 63)))

    def write(self, offset: Value, size: int, value: Value) -> None:
        """No program that has such a frame changes its packet."""
