"""Loading a BPF object file's one program, running it, and attaching it."""

import errno
import re
import struct
from collections.abc import Mapping
from enum import IntEnum
from typing import NamedTuple, Self

from dataplane.bpf.maps import Block, Jumps, Map
from dataplane.bpf.syscall import (
    Command,
    Handle,
    address_of,
    bpf,
    check_privileges,
    object_name,
    packed,
)
from dataplane.errors import LateenError, UnsupportedError

_PSEUDO_MAP_FD, _PSEUDO_MAP_VALUE = 1, 2
_SHT_REL, _SHF_EXECINSTR = 9, 4
_BEFORE, _XDP_HAS_FRAGS = 1 << 3, 1 << 5
_LOG_SIZE = 1 << 20
#: In bytes. Some kernels allow more, but a program should load on all.
_STACK = 512


class Kind(IntEnum):
    SOCKET_FILTER = 1
    TC = 3
    XDP = 6


class Point(IntEnum):
    XDP = 37
    TC_INGRESS = 46
    TC_EGRESS = 47


class Action(IntEnum):
    """What an XDP program returns."""

    DROP = 1
    PASS = 2
    TX = 3
    REDIRECT = 4


class TcAction(IntEnum):
    """What a tc program returns. After `NEXT`, tc goes on to its other programs."""

    NEXT = -1
    DROP = 2


class RefusedError(LateenError):
    """The verifier's refusal, in one line."""


class TooLargeError(RefusedError):
    """No verifier would take it."""


class Program(Handle):
    @classmethod
    def load(cls, name: str, elf: bytes, maps: Mapping[str, Map], kind: Kind = Kind.XDP) -> Self:
        """Each undefined symbol names one of the maps. `name$8` is a `Block`'s ninth byte."""
        check_privileges()
        code, licence = _linked(elf, maps), bytearray(1)

        if _stack_depth(code) > _STACK:
            raise TooLargeError(f"it needs more than BPF's {_STACK} bytes of stack")

        # Without this flag, a driver refuses the program at any MTU that needs several buffers.
        jumps = (each for each in maps.values() if isinstance(each, Jumps))
        flags = _XDP_HAS_FRAGS * (kind == Kind.XDP and all(each.takes_frags for each in jumps))

        def attempt(log: bytearray | None) -> int:
            logging = (1, len(log), address_of(log)) if log else (0, 0, 0)
            fields = kind, len(code) // 8, address_of(code), address_of(licence), *logging
            point = Point.XDP if kind == Kind.XDP else 0
            return bpf(
                Command.PROG_LOAD,
                packed("2I2Q2IQ4xI16s4xI", *fields, flags, object_name(name), point),
            )

        try:
            return cls(attempt(None))
        except OSError as error:
            if error.errno == errno.E2BIG:
                raise _refusal("", error) from None
            log = bytearray(_LOG_SIZE)
        try:
            return cls(attempt(log))
        except OSError as error:
            raise _refusal(log.partition(b"\0")[0].decode(errors="replace"), error) from None

    def run_at(self, address: int, size: int) -> int:
        """On the frame at an address, attached to nothing. Return its result."""
        request = packed("I4x2I2Q", self.descriptor, size, size, address, address)
        bpf(Command.PROG_TEST_RUN, request)
        return memoryview(request).cast("I")[1]

    def repeat(self, frame: bytes, times: int) -> int:
        """The nanoseconds that the kernel measured for each run."""
        data = bytearray(frame)
        fields = len(data), address_of(data), times
        request = packed("I4xI4xQ8xI4x", self.descriptor, *fields)
        bpf(Command.PROG_TEST_RUN, request)
        return memoryview(request).cast("I")[9]


class Link(Handle):
    """A program's attachment to an interface."""

    @classmethod
    def create(cls, program: Program, index: int, point: Point, flags: int) -> Self:
        return cls(bpf(Command.LINK_CREATE, packed("4I", program.descriptor, index, point, flags)))

    @classmethod
    def at_tc(cls, program: Program, index: int, point: Point) -> Self:
        """Before the programs that are there, since one of them might end the packet's way."""
        try:
            return cls.create(program, index, point, _BEFORE)
        except OSError as error:
            if error.errno == errno.EINVAL:
                raise UnsupportedError("a program at tc needs tcx, of Linux 6.6") from None
            raise

    @property
    def interface_index(self) -> int:
        """0 once it is detached, or the interface has gone."""
        return int(self._info("16xI")[0])

    def detach(self) -> None:
        bpf(Command.LINK_DETACH, packed("I", self.descriptor))


class _Section(NamedTuple):
    type: int
    flags: int
    offset: int
    size: int
    link: int
    info: int


def _linked(elf: bytes, maps: Mapping[str, Map]) -> bytearray:
    first, step, count = struct.unpack_from("<40xQ10xHH", elf)
    sections = [
        _Section(*struct.unpack_from("<4xIQ8xQQII", elf, first + step * number))
        for number in range(count)
    ]

    def content(section: _Section) -> bytes:
        return elf[section.offset : section.offset + section.size]

    (text,) = (each for each in sections if each.flags & _SHF_EXECINSTR and each.size)
    code = bytearray(content(text))
    for table in (s for s in sections if s.type == _SHT_REL and sections[s.info] is text):
        symbols, names = content(sections[table.link]), content(sections[sections[table.link].link])
        for place, symbol in struct.iter_unpack("<Q4xI", content(table)):
            (start,) = struct.unpack_from("<I", symbols, 24 * symbol)
            name, _, offset = names[start : names.index(0, start)].decode().partition("$")
            target, (addend,) = maps[name], struct.unpack_from("<i", code, place + 4)
            code[place + 1] |= (_PSEUDO_MAP_VALUE if type(target) is Block else _PSEUDO_MAP_FD) << 4
            struct.pack_into("<i", code, place + 4, target.descriptor)
            struct.pack_into("<i", code, place + 12, addend + int(offset or 0))
    return code


def _stack_depth(code: bytearray) -> int:
    """The furthest that a load or store reaches below the frame pointer, r10."""
    instructions = struct.iter_unpack("<BBh4x", code)
    loads, stores = (1,), (2, 3)
    return max(
        (
            -offset
            for opcode, registers, offset in instructions
            if opcode & 7 in (loads * (registers >> 4 == 10) + stores * (registers & 15 == 10))
        ),
        default=0,
    )


def _refusal(log: str, error: OSError) -> LateenError:
    if helper := re.search(r"(?:unknown func|invalid func|cannot use helper) (\w*#\d+)", log):
        return UnsupportedError(
            f"this kernel does not offer the BPF helper {helper[1]}. Linux has it since 5.18."
        )
    lines = [line for line in log.splitlines() if not line.startswith(("processed ", "verif"))]
    if error.errno == errno.E2BIG or not lines:
        return RefusedError("it is too complex for the kernel's verifier")
    return RefusedError(f"the kernel's verifier refuses it ({lines[-1].strip()})")
