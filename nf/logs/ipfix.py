"""Records as IPFIX messages (RFC 7011). One after another, they are an IPFIX file (RFC 5655)."""

import struct
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lateen import MILLISECOND, SECOND
from nf.logs.log import Log

#: IANA's number for each information element, and its size.
_ELEMENTS = {
    "octetDeltaCount": (1, 8),
    "packetDeltaCount": (2, 8),
    "protocolIdentifier": (4, 1),
    "tcpControlBits": (6, 2),
    "sourceTransportPort": (7, 2),
    "sourceIPv4Address": (8, 4),
    "destinationTransportPort": (11, 2),
    "destinationIPv4Address": (12, 4),
    "sourceIPv6Address": (27, 16),
    "destinationIPv6Address": (28, 16),
    "flowStartMilliseconds": (152, 8),
    "flowEndMilliseconds": (153, 8),
    "postNATSourceIPv4Address": (225, 4),
    "postNATDestinationIPv4Address": (226, 4),
    "postNAPTSourceTransportPort": (227, 2),
    "postNAPTDestinationTransportPort": (228, 2),
    "natEvent": (230, 1),
    "firewallEvent": (233, 1),
    "postNATSourceIPv6Address": (281, 16),
    "postNATDestinationIPv6Address": (282, 16),
    "observationTimeMilliseconds": (323, 8),
    "portRangeStart": (361, 2),
    "portRangeEnd": (362, 2),
}
#: The version, the length, the time, the count of earlier records, and the observation domain.
_HEADER, _SET_HEADER = struct.Struct("!HHIII"), struct.Struct("!HH")
_VERSION, _DOMAIN, _TEMPLATE_SET, _FIRST_TEMPLATE = 10, 1, 2, 256
#: So that a datagram is not fragmented, even in a tunnel.
_LONGEST_MESSAGE = 1400
_MAPPED = 0xFFFF


class Ipfix:
    """A batch begins with its template, so a collector that has just started can read it."""

    def __init__(self, logs: list[Log]) -> None:
        self._logs, self._sequence = logs, 0

    def messages(self, log: Log, records: NDArray[Any], to_date: int) -> list[bytes]:
        """`to_date` is added to the records' times."""
        is_ipv4, messages = np.ones(len(records), bool), []
        for field in (
            name for name in log.elements if f"{name}.low" in (records.dtype.names or ())
        ):
            is_ipv4 &= (records[f"{field}.high"] == 0) & (records[f"{field}.low"] >> 32 == _MAPPED)
        seconds = (int(records["time"][-1]) + to_date) // SECOND % (1 << 32)
        for version, some in ((4, is_ipv4), (6, ~is_ipv4)):
            if some.any():
                rows = _rows(log, records if some.all() else records[some], version, to_date)
                number = _FIRST_TEMPLATE + 2 * self._logs.index(log) + (version == 6)
                messages += self._split(number, rows, seconds)
        return messages

    def _split(self, number: int, rows: NDArray[Any], seconds: int) -> list[bytes]:
        names, size, content = rows.dtype.names or (), rows.itemsize, rows.tobytes()
        specifiers = (_SET_HEADER.pack(*_ELEMENTS[name]) for name in names)
        template = _set(_TEMPLATE_SET, _SET_HEADER.pack(number, len(names)) + b"".join(specifiers))
        most = (_LONGEST_MESSAGE - _HEADER.size - len(template) - _SET_HEADER.size) // size
        messages = []
        for first in range(0, len(rows), most):
            sets = _set(number, content[first * size : (first + most) * size])
            sets = sets if first else template + sets
            fields = _VERSION, _HEADER.size + len(sets), seconds, (self._sequence + first) % 2**32
            messages.append(_HEADER.pack(*fields, _DOMAIN) + sets)
        self._sequence += len(rows)
        return messages


def _set(number: int, content: bytes) -> bytes:
    return _SET_HEADER.pack(number, _SET_HEADER.size + len(content)) + content


def _rows(log: Log, records: NDArray[Any], version: int, to_date: int) -> NDArray[Any]:
    fields = records.dtype.names or ()
    # An address of 32 bits is IPv4, whatever the others are.
    names = {
        field: name if field in fields else name.replace("IPv4", f"IPv{version}")
        for field, name in log.elements.items()
    }
    sizes = ((name, _ELEMENTS[name][1]) for name in names.values())
    rows = np.empty(len(records), [(n, (">u8", 2) if s == 16 else f">u{s}") for n, s in sizes])
    for field, name in names.items():
        if "IPv6" in name:
            rows[name][:, 0], rows[name][:, 1] = records[f"{field}.high"], records[f"{field}.low"]
        elif name.endswith("Milliseconds"):
            rows[name] = (records[field].astype(np.int64) + to_date) // MILLISECOND
        elif name == "natEvent":
            rows[name] = records[field] + (log.nat_event - 1)
        else:
            rows[name] = records[field if field in fields else f"{field}.low"]
    return rows
