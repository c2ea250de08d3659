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

from controlplane.tables.schema import Field, Schema
from dataplane.language.bits import Bits
from dataplane.state import files
from dataplane.state.slots import Rows, select

_FIRST_LINE = b"Lateen write log 1\n"
#: A record's length, the CRC-32 of its place and length, and that CRC continued over the record.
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
    is_last = _is_last_of_its_key(schema.keys_of(rows))
    return Net(schema, select(rows, is_last & is_put), select(rows, is_last & ~is_put), damage)


def can_append(path: Path, schema: Schema) -> bool:
    """Whether a log has this schema, and ends with a whole record."""
    try:
        content = path.read_bytes()
        records = list(_records(content))
    except (FileNotFoundError, ValueError):
        return False
    size = len(_FIRST_LINE) + sum(_HEAD.size + len(record) for record in records)
    return size == len(content) and records[:1] == [_described(schema)]


def rewrite(path: Path, net: Net) -> None:
    records = [
        bytes([is_put]) + rows[first : first + _ROWS_IN_RECORD].tobytes()
        for is_put, rows in enumerate((net.deleted, net.put))
        for first in range(0, len(rows), _ROWS_IN_RECORD)
    ]
    content = bytearray(_FIRST_LINE)
    for record in (_described(net.schema), *records):
        content += _framed(record, len(content))
    files.replace(path, bytes(content))


def append(path: Path, rows: Rows, *, is_put: bool) -> None:
    with path.open("ab") as file:
        file.write(_framed(bytes([is_put]) + rows.tobytes(), file.tell()))
        file.flush()
        os.fdatasync(file.fileno())


def _described(schema: Schema) -> bytes:
    fields = [(field.name, field.kind.width, field.match) for field in schema.fields]
    return json.dumps({"fields": fields, "actions": list(schema.actions)}).encode()


def _is_last_of_its_key(keys: Rows) -> Rows:
    """numpy sorts words several times as fast as it sorts opaque values."""
    size = keys.dtype.itemsize
    words = keys.astype(f"V{-(-size // 8) * 8}").view(np.uint64).reshape(len(keys), -(-size // 8))
    order, is_last = np.lexsort(words.T), np.ones(len(keys), bool)
    is_last[order[:-1]] = (words[order[:-1]] != words[order[1:]]).any(axis=1)
    return is_last


def _framed(record: bytes, place: int) -> bytes:
    head_crc = _crc_of_head(place, len(record))
    return _HEAD.pack(len(record), head_crc, zlib.crc32(record, head_crc)) + record


def _crc_of_head(place: int, length: int) -> int:
    """With its place, so that a record fails when it has moved, and so does a stretch of 0xFF."""
    return zlib.crc32(struct.pack("<QI", place, length))


def _records(content: bytes) -> Iterator[memoryview]:
    """A last record that is cut short was never acknowledged, so it is no damage."""
    if not content.startswith(_FIRST_LINE):
        raise ValueError("it does not begin as a write log of format 1 does")
    view, place = memoryview(content), len(_FIRST_LINE)
    while place + _HEAD.size <= len(view):
        length, head_crc, crc = _HEAD.unpack_from(view, place)
        record = view[place + _HEAD.size : place + _HEAD.size + length]
        is_head_sound = head_crc == _crc_of_head(place, length)
        if is_head_sound and len(record) < length:
            return
        if not is_head_sound or zlib.crc32(record, head_crc) != crc:
            raise ValueError(f"the record at byte {place:,} fails its checksum")
        yield record
        place += _HEAD.size + length
