"""A queue's records in the API's form: packed rows, as a table's entries are."""

from dataclasses import replace
from typing import Any

import numpy as np

from controlplane.tables.schema import Field, Schema, fields_of
from dataplane import RecordQueue
from dataplane.language.bits import Bits
from dataplane.state.slots import Rows


def schema_of(queue: RecordQueue[Any]) -> Schema:
    """`time` comes first, in nanoseconds since 1970."""
    own = (replace(f, name=f.name.removeprefix("value.")) for f in fields_of("value", queue.kind))
    return Schema([Field("time", Bits(64, "Time")), *own])


def packed(schema: Schema, records: Rows, to_date: int) -> Rows:
    rows = np.empty(len(records), schema.row)
    for name in rows.dtype.names or ():
        rows[name] = records[name]
    rows["time"] = records["time"].astype(np.int64) + to_date
    return rows
