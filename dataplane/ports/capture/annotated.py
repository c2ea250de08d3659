"""Writing pcapng one packet at a time, with a comment and a direction for each."""

import struct
from typing import BinaryIO

from dataplane.errors import LateenError
from dataplane.language.packets.numbers import Link
from dataplane.output import CAPTURES, format_of
from dataplane.ports.batch import Frame
from dataplane.ports.capture import formats, writer

#: The option `epb_flags`, and its two lowest bits.
_FLAGS, INBOUND, OUTBOUND = 2, 1, 2


class AnnotatedWriter:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._interfaces: dict[int, int] = {}
        file.write(writer.section_header())

    def write(self, frame: Frame, comment: str = "", direction: int = 0) -> None:
        data, time, link, wire, _ = frame
        fields = self._interface(link), time >> 32, time & 0xFFFFFFFF, len(data), wire or len(data)
        options = _option(formats.OPTION_COMMENT, comment.encode())
        options += _option(_FLAGS, struct.pack("=I", direction) if direction else b"")
        options += struct.pack("=HH", formats.OPTION_END, 0) if options else b""
        body = struct.pack("=5I", *fields) + _padded(data) + options
        self._file.write(writer.block(formats.ENHANCED_PACKET, body))

    def finish(self) -> None:
        """Some readers refuse a file without an interface."""
        if not self._interfaces:
            self._interface(Link.ETHERNET)

    def _interface(self, link: int) -> int:
        if link not in self._interfaces:
            self._interfaces[link] = len(self._interfaces)
            self._file.write(writer.interface_description(link))
        return self._interfaces[link]


def _option(code: int, value: bytes) -> bytes:
    return struct.pack("=HH", code, len(value)) + _padded(value) if value else b""


def _padded(data: bytes) -> bytes:
    return data + bytes(-len(data) % 4)


def check_annotated(path: str) -> None:
    if format_of(path, CAPTURES) in (".pcap", ".cap"):
        raise LateenError(f"{path}: pcap cannot hold the reasons for drops. Name it .pcapng.")
