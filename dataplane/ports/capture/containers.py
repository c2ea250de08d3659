"""Reading what pcap and pcapng say about their packets. The kernels find the packets themselves."""

import struct
import sys
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator
from fractions import Fraction
from typing import TYPE_CHECKING

from dataplane.language.bits import SECOND
from dataplane.language.packets.parts import MAX_LENGTH
from dataplane.native.memory import Memory
from dataplane.ports.capture import formats as f
from dataplane.ports.capture import kernels

if TYPE_CHECKING:
    from dataplane.ports.capture.reader import FileBatch

_PROBLEMS = {
    f.PACKET_TOO_LONG: f"a packet claims to be longer than the limit of {MAX_LENGTH:,} bytes",
    f.BAD_BLOCK_LENGTH: "a block's length is too short, not a multiple of 4, or over 16 MiB",
    f.BLANK_RECORD: "a packet's header is all zeros",
    f.LENGTHS_DIFFER: "a block's two lengths differ",
    f.UNKNOWN_INTERFACE: "a packet names an interface that the file has not described",
    f.PACKET_OVERRUNS: "a packet is longer than its block",
}
_NATIVE = "<" if sys.byteorder == "little" else ">"


class FormatError(Exception):
    """Something is wrong at the container's `position`."""


class Container(ABC):
    def __init__(self, resizes: bool) -> None:
        #: If packets may grow, snap lengths are raised in the copy of the file's headers.
        self.resizes = resizes
        self.scanner = Memory(f.INTERFACES + f.INTERFACE_SIZE * f.MAX_INTERFACES)
        self._words = self.scanner.view.cast("q")
        self.first_link: int | None = None
        self.has_fcs = False

    def __getitem__(self, word: int) -> int:
        return self._words[word // 8]

    def __setitem__(self, word: int, value: int) -> None:
        self._words[word // 8] = value

    def scan(self, batch: "FileBatch", size: int) -> None:
        """Describe the whole packets among the first `size` bytes, up to `self[POSITION]`."""
        self[f.POSITION] = self[f.COUNT] = self[f.NEEDED] = 0
        stop = self._scan(batch, size)
        batch.count = self[f.COUNT]
        if stop:
            raise FormatError(f"{_PROBLEMS[stop]}. The file is damaged.")

    def _run(self, kernel: str, batch: "FileBatch", size: int) -> int:
        return kernels.run(
            kernel,
            self.scanner.address,
            batch.data.address,
            size,
            batch.table.address,
            batch.starts.address,
        )

    @abstractmethod
    def _scan(self, batch: "FileBatch", size: int) -> int: ...

    @abstractmethod
    def packets_by_link(self) -> Counter[int]: ...


class Pcap(Container):
    def __init__(self, header: bytes, order: str, resizes: bool) -> None:
        super().__init__(resizes)
        if len(header) < f.PCAP_FILE_HEADER:
            raise FormatError("the file ends inside its header")
        magic, major, minor, snap_length, link = struct.unpack(f"{order}IHH8xII", header)
        if major != 2:
            raise FormatError(f"pcap version {major}.{minor} is not supported; 2.4 is")
        if resizes:
            snap_length = max(snap_length, f.FULL_SNAP_LENGTH)
        self.header = header[:16] + struct.pack(f"{order}II", snap_length, link)
        self.first_link = self[f.LINK_TYPE] = link & 0xFFFF
        self.has_fcs = bool(link >> 26 & 1 and link >> 28)
        self[f.SWAPPED] = order != _NATIVE
        self[f.TICK] = 1 if magic == f.PCAP_NANO else 1000
        self[f.RECORD_HEADER] = f.PCAP_RECORD_HEADER + 8 * (magic == f.PCAP_MODIFIED)
        self._packets = 0

    def _scan(self, batch: "FileBatch", size: int) -> int:
        stop = self._run("scan_pcap", batch, size)
        self._packets += self[f.COUNT]
        return stop

    def packets_by_link(self) -> Counter[int]:
        return Counter({self[f.LINK_TYPE]: self._packets})


class Pcapng(Container):
    def __init__(self, resizes: bool) -> None:
        super().__init__(resizes)
        self._order = _NATIVE
        self._earlier_sections: Counter[int] = Counter()
        self.sections = 0

    def _scan(self, batch: "FileBatch", size: int) -> int:
        while (stop := self._run("scan_pcapng", batch, size)) == f.DESCRIPTION:
            rest = batch.data.view[self[f.POSITION] : size]
            is_section = struct.unpack_from("I", rest)[0] == f.SECTION_HEADER
            length = self._section(rest) if is_section else self._interface(rest)
            if length > len(rest):
                self[f.NEEDED] = length
                return f.INCOMPLETE
            self[f.POSITION] += length
        return stop

    def packets_by_link(self) -> Counter[int]:
        packets = Counter(self._earlier_sections)
        for number in range(self[f.INTERFACE_COUNT]):
            interface = f.INTERFACES + f.INTERFACE_SIZE * number
            packets[self[interface + f.LINK]] += self[interface + f.PACKETS]
        return packets

    def _section(self, rest: memoryview) -> int:
        orders = (o for o in "<>" if struct.unpack_from(f"{o}I", rest, 8)[0] == f.BYTE_ORDER_MAGIC)
        if (order := next(orders, None)) is None:
            raise FormatError("a section header has no byte-order mark. The file is damaged.")
        length: int = struct.unpack_from(f"{order}I", rest, 4)[0]
        if length < 28 or length % 4 or length > f.MAX_BLOCK:
            raise FormatError(_PROBLEMS[f.BAD_BLOCK_LENGTH])
        if length > len(rest):
            return length
        if rest[4:8] != rest[length - 4 : length]:
            raise FormatError(_PROBLEMS[f.LENGTHS_DIFFER])
        major, minor = struct.unpack_from(f"{order}HH", rest, 12)
        if major != 1:
            raise FormatError(f"pcapng version {major}.{minor} is not supported; 1.0 is")
        # The copy's length is not known in advance.
        struct.pack_into("q", rest, 16, -1)
        self._earlier_sections = self.packets_by_link()
        self._order, self[f.SWAPPED], self[f.INTERFACE_COUNT] = order, order != _NATIVE, 0
        self.sections += 1
        return length

    def _interface(self, rest: memoryview) -> int:
        length: int = struct.unpack_from(f"{self._order}I", rest, 4)[0]
        if length < 20:
            raise FormatError(_PROBLEMS[f.BAD_BLOCK_LENGTH])
        if self[f.INTERFACE_COUNT] == f.MAX_INTERFACES:
            raise FormatError(f"a section has more than {f.MAX_INTERFACES} interfaces")
        link, snap_length = struct.unpack_from(f"{self._order}H2xI", rest, 8)
        if self.resizes and snap_length:
            struct.pack_into(f"{self._order}I", rest, 12, max(snap_length, f.FULL_SNAP_LENGTH))
        options = dict(self._options(rest[16 : length - 4]))
        self.has_fcs |= any(options.get(f.OPTION_FCS_LENGTH, b""))
        self.first_link = link if self.first_link is None else self.first_link
        interface = f.INTERFACES + f.INTERFACE_SIZE * self[f.INTERFACE_COUNT]
        self[interface + f.LINK], self[interface + f.PACKETS] = link, 0
        self[interface + f.SNAP_LENGTH] = snap_length or 1 << 32
        self._set_clock(interface, options)
        self[f.INTERFACE_COUNT] += 1
        return length

    def _set_clock(self, interface: int, options: dict[int, bytes]) -> None:
        resolution = (options.get(f.OPTION_RESOLUTION) or b"\x06")[0]
        per_second = 2 ** (resolution & 0x7F) if resolution & 0x80 else 10**resolution
        if per_second >= 1 << 63:
            raise FormatError("an interface's clock ticks too finely to count in 64 bits")
        # Binary fractions lose what is finer than a nanosecond first, so that no product overflows.
        shift = max(per_second.bit_length() - 41, 0) if resolution & 0x80 else 0
        scale = Fraction(SECOND, per_second >> shift)
        order = "little" if self._order == "<" else "big"
        offset = int.from_bytes(options.get(f.OPTION_OFFSET, b""), order, signed=True)  # type: ignore[arg-type]
        self[interface + f.PER_SECOND], self[interface + f.SHIFT] = per_second, shift
        self[interface + f.NUMERATOR], self[interface + f.DENOMINATOR] = scale.as_integer_ratio()
        self[interface + f.OFFSET] = max(min(offset, 1 << 60), -(1 << 60))

    def _options(self, rest: memoryview) -> Iterator[tuple[int, bytes]]:
        while len(rest) >= 4:
            code, size = struct.unpack_from(f"{self._order}HH", rest)
            if code == f.OPTION_END:
                return
            if 4 + size > len(rest):
                raise FormatError("an interface's option is longer than its block")
            yield code, bytes(rest[4 : 4 + size])
            rest = rest[4 + size + -size % 4 :]
