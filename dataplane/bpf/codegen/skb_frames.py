"""A packet at tc. Its VLAN tag lies apart from it, and only its first bytes lie in one piece."""

from collections.abc import Callable

from dataplane.bpf import skb
from dataplane.bpf.assembly import Assembly, Helper, Value
from dataplane.bpf.codegen.frames import PartialFrame, context_pointer
from dataplane.language.packets.common_frames import Shortcut
from dataplane.language.packets.numbers import EtherType, Protocol

_HEADERS = 128
_TAG_START, _TAG_END, _UNTAGGED = 12, 16, 14


class SkbFrame(PartialFrame):
    _POINTERS = skb.DATA, skb.DATA_END

    def __init__(self, asm: Assembly, time: Callable[[], Value]) -> None:
        super().__init__(asm, time)
        self._size, self._tag = skb.field(asm, skb.LENGTH), 0

    def require(self, shortcut: Shortcut, otherwise: str) -> None:
        asm, self._tag, self._elsewhere = self._asm, shortcut.start - _UNTAGGED, otherwise
        has_tag = skb.field(asm, skb.VLAN_PRESENT)
        asm.leave_if(asm.test("eq" if self._tag else "ne", has_tag), otherwise)
        self.captured_length = self._size
        self.require_bytes(shortcut.size - self._tag, otherwise)
        self.captured_length = self.length = asm.op("add", self._size, self._tag)

    def read(self, offset: Value, size: int) -> Value:
        if not self._tag:
            return super().read(offset, size)
        asm, result, after = self._asm, self._asm.reused("tag"), self._asm.label()
        with asm.when(self._touches_tag(offset, size)):
            asm.leave_if(asm.test("ult", offset, _TAG_START), self._elsewhere)
            asm.leave_if(asm.test("sgt", offset, _TAG_END - size), self._elsewhere)
            kind = asm.op("shl", asm.swapped(skb.field(asm, skb.VLAN_PROTOCOL), 2), 16)
            tag = asm.op("or", kind, skb.field(asm, skb.VLAN_TCI))
            shift = asm.op("shl", asm.op("sub", _TAG_END - size, offset), 3)
            asm.store(
                asm.op("and", asm.op("lshr", tag, shift), (1 << 8 * min(size, 4)) - 1), result
            )
            asm.jump(after)
        asm.store(super().read(self._in_data(offset), size), result)
        asm.start(after)
        return asm.load(result)

    def write(self, offset: Value, size: int, value: Value) -> None:
        if self._tag:
            self._asm.leave_if(self._touches_tag(offset, size), self._elsewhere)
        super().write(self._in_data(offset) if self._tag else offset, size, value)

    def _touches_tag(self, offset: Value, size: int) -> str:
        asm = self._asm
        return asm.both(
            asm.test("slt", offset, _TAG_END), asm.test("sgt", offset, _TAG_START - size)
        )

    def _in_data(self, offset: Value) -> Value:
        asm = self._asm
        return asm.op("sub", offset, asm.choose(asm.test("uge", offset, _TAG_END), self._tag, 0))


def prepare(asm: Assembly, to_host: str) -> Value:
    """Bring the headers within reach. Return whether a checksum is left to offload.

    No field tells that, but the kernel declines to adjust such a packet's checksums. So it is asked
    to adjust the first two bytes, which are then put back.
    """
    context, size = f"ptr {asm.CONTEXT}", skb.field(asm, skb.LENGTH)

    def head() -> str:
        data, end = (context_pointer(asm, field) for field in (skb.DATA, skb.DATA_END))
        reach = asm.hidden(asm.at(data, _UNTAGGED + 20), "ptr")
        asm.leave_if(asm.get(f"icmp ugt ptr {reach}, {end}"), to_host)
        return data

    asm.helper(Helper.SKB_PULL_DATA, context, asm.extreme("umin", size, _HEADERS))
    before = asm.load(head(), 0, 2, shared=True)
    failure = asm.helper(Helper.L4_CSUM_REPLACE, context, 0, 0, 1, 0)
    is_partial = asm.test("eq", asm.load(data := head(), 0, 2, shared=True), before)
    asm.store(before, data, 0, 2, shared=True)
    asm.leave_if(asm.test("ne", failure), to_host)
    is_ipv6 = asm.test("eq", asm.swapped(skb.field(asm, skb.PROTOCOL), 2), int(EtherType.IPV6))
    protocol = asm.choose(is_ipv6, asm.load(data, 20, 1), asm.load(data, 23, 1))
    is_single = asm.test("eq", skb.field(asm, skb.GSO_SIZE))
    may_be_tunnel = asm.both(is_single, asm.test("ne", protocol, int(Protocol.TCP)))
    with asm.when(asm.both(is_partial, may_be_tunnel)):
        # This changes nothing, and fails for a tunnel, whose inner checksum is the one left.
        asm.leave_if(asm.test("ne", asm.helper(Helper.SKB_CHANGE_TAIL, context, size, 0)), to_host)
    with asm.when(asm.get(f"xor i1 {is_partial}, true")):
        # It succeeds if the kernel has a sum of the whole packet, which writes would outdate.
        asm.leave_if(asm.test("sge", asm.helper(Helper.CSUM_UPDATE, context, 0)), to_host)
    return asm.choose(is_partial, 1, 0)
