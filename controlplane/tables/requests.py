"""Answering the API's requests to read and write entries."""

import secrets
from collections.abc import Callable, Container, Iterable
from typing import Any

import numpy as np
from grpc import StatusCode

from controlplane.api import control_pb2 as pb
from controlplane.api.errors import CODES, ControlError
from controlplane.tables.schema import Schema
from controlplane.tables.store import Store
from controlplane.tables.text import TextReader, as_text
from controlplane.tables.view import FAILURES
from dataplane import LateenError
from dataplane.compiler.footprint import CONSTANTS
from dataplane.state import verbs
from dataplane.state.slots import Rows

_Write = pb.WriteEntriesRequest
_VERBS = {
    _Write.INSERT: verbs.INSERT,
    _Write.MODIFY: verbs.MODIFY,
    _Write.PUT: verbs.PUT,
    _Write.DELETE: verbs.DELETE,
}
# Under the 4 MiB that most clients accept.
_PAGE_BYTES = 3 << 20
_USUAL_PAGE = 1000
# Entries lie elsewhere in the next process, so a page token is good for this one alone.
_THIS_PROCESS = secrets.token_hex(4)


def describe(store: Store, *, detailed: bool) -> list[pb.Table]:
    tables = []
    for name, view in store.views.items():
        table = pb.Table(name=name, kind=view.kind, entries=len(view), capacity=view.capacity)
        table.is_internal = is_internal(name, store.state.program.states)
        if detailed:
            table.actions.extend(view.schema.actions)
            for field in view.schema.fields:
                table.fields.add(name=field.name, bits=field.kind.width, is_key=bool(field.match))
        tables.append(table)
    return tables


def is_internal(name: str, states: Container[str]) -> bool:
    """Whether the compiler made it, or it lies within one of the library's objects."""
    return name.startswith(f"{CONSTANTS} ") or name.rpartition(".")[0] in states


def read(
    store: Store, request: pb.ReadEntriesRequest, places_of: Callable[[str, Rows], list[Any]] | None
) -> pb.ReadEntriesResponse:
    view, response = store.view(request.table), pb.ReadEntriesResponse()
    schema = view.schema
    if request.keys:
        rows = view.find(rows_of(schema, request.keys, keys_only=True))
    else:
        longest_text = sum(len(field.name) + 16 + field.kind.width // 2 for field in schema.fields)
        most = _PAGE_BYTES // (schema.row.itemsize if request.packed else longest_text)
        start = place_of(request.page_token)
        rows, following = view.page(start, min(request.page_size or _USUAL_PAGE, most))
        response.next_page_token = "" if following is None else page_token(following)
    if places_of and view.kind == "exact":
        response.places.extend(places_of(request.table, rows))
    if request.with_ages:
        response.ages.extend(view.ages(rows))
    if request.packed:
        response.packed = rows.tobytes()
    else:
        response.entries.extend(pb.Entry(fields=as_text(schema, e)) for e in schema.unpack(rows))
    return response


def write(store: Store, request: pb.WriteEntriesRequest) -> pb.WriteEntriesResponse:
    schema, verb = store.view(request.table).schema, _VERBS.get(request.operation)
    if verb is None:
        raise LateenError("`operation` is INSERT, MODIFY, PUT or DELETE")
    if request.packed and request.entries:
        raise LateenError("give `entries` or `packed`, not both")
    if request.packed:
        rows = schema.read_packed(request.packed)
    else:
        rows = rows_of(schema, request.entries, keys_only=verb == verbs.DELETE)
    outcomes = store.write(request.table, verb, rows)
    response = pb.WriteEntriesResponse(written=int((outcomes <= verbs.DONE_TO_FLOW).sum()))
    for outcome, (code, message) in FAILURES.items():
        if indexes := np.flatnonzero(outcomes == outcome).tolist():
            response.failures.add(code=code.value[0], message=message, indexes=indexes)
    if response.failures and not request.list_failures:
        first = min(response.failures, key=lambda failure: failure.indexes[0])
        outcome_text = f"{response.written:,} of {len(rows):,} were written"
        raise ControlError(
            CODES[first.code], f"entry {first.indexes[0]}: {first.message}; {outcome_text}"
        )
    return response


def page_token(place: int) -> str:
    return f"{_THIS_PROCESS}-{place}"


def place_of(token: str) -> int:
    process, _, place = (token or page_token(0)).partition("-")
    if not (place.isdecimal() and len(place) < 20):
        raise LateenError("`page_token` is not one that ReadEntries returned")
    if process != _THIS_PROCESS:
        message = "the deployment was updated or restarted since the last page. Read it again."
        raise ControlError(StatusCode.ABORTED, message)
    return int(place)


def rows_of(schema: Schema, texts: Iterable[pb.Entry], *, keys_only: bool) -> Rows:
    reader, entries = TextReader(schema, keys_only=keys_only), []
    try:
        for text in texts:
            entries.append(reader.read(text.fields))
    except LateenError as error:
        raise LateenError(f"entry {len(entries)}: {error}") from None
    return schema.pack(entries)
