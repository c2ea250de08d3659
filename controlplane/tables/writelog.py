"""A table's acknowledged writes, on disk.

The file is a line that names its format, and then records with checksums. The first record lists
the fields, in JSON. Each later one is a byte, 1 to put and 0 to delete, and then packed entries.
"""

import json
import os
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from controlplane import files
from controlplane.tables.schema import Field, Schema
from dataplane.language.bits import Bits
from dataplane.targets.soft.durable.slots import Rows

_FIRST_LINE = b"Lateen write log 1\n"
#: A record's length, that length's CRC-32, and the record's.
_HEAD = struct.Struct("<III")
_ROWS_IN_RECORD = 1 << 16
_UNKNOWN = Schema([Field("key", Bits(8, ""), "exact")])


class Net(NamedTuple):
    """What a log comes to: the last word on each key."""

    schema: Schema
    put: Rows
    deleted: Rows
    #: Why the log could not be read to its end.
    damage: str | None = None


def read(path: Path) -> Net:
    schema, records, damage = _UNKNOWN, [], None
    try:
        for record in _records(path.read_bytes()):
            records.append(record)
    except ValueError as error:
        damage = str(error)
    if records:
        head = json.loads(bytes(records.pop(0)))
        fields = [Field(name, Bits(width, ""), match) for name, width, match in head["fields"]]
        schema = Schema(fields, head["actions"])
    rows = np.frombuffer(b"".join(record[1:] for record in records), schema.row)
    counts = [(len(record) - 1) // schema.row.itemsize for record in records]
    is_put = np.repeat(np.array([record[0] for record in records], bool), counts)
    from_end = np.unique(schema.keys_of(rows)[::-1], return_index=True)[1]
    last = np.sort(len(rows) - 1 - from_end)
    return Net(schema, rows[last[is_put[last]]], rows[last[~is_put[last]]], damage)


def rewrite(path: Path, net: Net) -> None:
    fields = [(field.name, field.kind.width, field.match) for field in net.schema.fields]
    head = json.dumps({"fields": fields, "actions": list(net.schema.actions)})
    records = [
        _framed(bytes([is_put]) + rows[first : first + _ROWS_IN_RECORD].tobytes())
        for is_put, rows in enumerate((net.deleted, net.put))
        for first in range(0, len(rows), _ROWS_IN_RECORD)
    ]
    files.replace(path, b"".join([_FIRST_LINE, _framed(head.encode()), *records]))


def append(path: Path, rows: Rows, *, is_put: bool) -> int:
    """Return the log's new size."""
    with path.open("ab") as file:
        file.write(_framed(bytes([is_put]) + rows.tobytes()))
        file.flush()
        os.fdatasync(file.fileno())
        return file.tell()


def _framed(record: bytes) -> bytes:
    return _HEAD.pack(len(record), _crc_of_length(len(record)), zlib.crc32(record)) + record


def _crc_of_length(length: int) -> int:
    return zlib.crc32(length.to_bytes(4, "little"))


def _records(content: bytes) -> Iterator[memoryview]:
    """A last record that is cut short was never acknowledged, so it is no damage."""
    if not content.startswith(_FIRST_LINE):
        raise ValueError("it does not begin as a write log of format 1 does")
    view, place = memoryview(content), len(_FIRST_LINE)
    while place + _HEAD.size <= len(view):
        length, length_crc, crc = _HEAD.unpack_from(view, place)
        record = view[place + _HEAD.size : place + _HEAD.size + length]
        if length_crc == _crc_of_length(length) and len(record) < length:
            return
        if length_crc != _crc_of_length(length) or zlib.crc32(record) != crc:
            raise ValueError(f"the record at byte {place:,} fails its checksum")
        yield record
        place += _HEAD.size + length
