"""Records as lines of JSON, and as syslog messages that hold such a line (RFC 5424)."""

import os
import re
import socket
from collections.abc import Iterator
from ipaddress import IPv6Address
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lateen import Protocol
from nf.logs.log import Event, Log

#: The facility local0, and the severity "informational".
_PRIORITY = 16 * 8 + 6
_NAMES = {
    field: np.array([known.get(number, str(number)) for number in range(256)], object)
    for field, kind in (("event", Event), ("protocol", Protocol))
    for known in [{int(each): each.name.lower() for each in kind}]
}


class JsonLines:
    def messages(self, log: Log, records: NDArray[Any], to_date: int) -> list[bytes]:
        form = _form(log) + "\n"
        return ["".join(form % row for row in _rows(log, records, to_date)).encode()]


class Syslog:
    def __init__(self, *, is_tcp: bool) -> None:
        self._is_tcp = is_tcp
        host = re.sub(r"[^!-~]", "", socket.gethostname()) or "-"
        self._origin = f"{host} lateen {os.getpid()}"

    def messages(self, log: Log, records: NDArray[Any], to_date: int) -> list[bytes]:
        form = _form(log)
        messages = [
            f"<{_PRIORITY}>1 {row[0]} {self._origin} {row[1]} - {form % row}".encode()
            for row in _rows(log, records, to_date)
        ]
        # In a stream, each follows its length (RFC 6587).
        return [b"%d %b" % (len(each), each) for each in messages] if self._is_tcp else messages


def _form(log: Log) -> str:
    """No value is a user's text, so none needs escaping."""
    is_text = ("time", *_NAMES, "address")
    fields = (f'"{n}":' + ('"%s"' if n.endswith(is_text) else "%s") for n in log.elements)
    return "{" + ",".join(fields) + "}"


def _rows(log: Log, records: NDArray[Any], to_date: int) -> Iterator[tuple[Any, ...]]:
    return zip(*(_column(records, name, to_date).tolist() for name in log.elements), strict=True)


def _column(records: NDArray[Any], name: str, to_date: int) -> NDArray[Any]:
    if name == "time":
        dates = (records[name].astype(np.int64) + to_date).astype("M8[ns]")
        return np.datetime_as_string(dates, "us", "UTC")
    if name in _NAMES:
        return np.asarray(_NAMES[name][records[name]])
    if not name.endswith("address"):
        return records[name]
    parts = [name] if name in (records.dtype.names or ()) else [f"{name}.high", f"{name}.low"]
    packed = np.stack([records[part] for part in parts], 1)
    packed = packed.astype(packed.dtype.newbyteorder(">"))
    hosts, places = np.unique(packed.view(f"V{packed[0].nbytes}")[:, 0], return_inverse=True)
    return np.array([_show(host) for host in hosts.tolist()], object)[places]


def _show(address: bytes) -> str:
    return socket.inet_ntoa(address) if len(address) == 4 else str(IPv6Address(address))
