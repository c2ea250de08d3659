"""A running NF as a P4Runtime device. Messages come and go serialised."""

from itertools import groupby
from typing import Any

import numpy as np
from finsy import P4Schema
from finsy.proto import p4i, p4r
from grpc import StatusCode

from controlplane.api.errors import ControlError, code_of
from controlplane.p4runtime import PORT_METADATA
from controlplane.p4runtime.arrays import Counter, Meter
from controlplane.p4runtime.entity import Entity, Ids
from controlplane.p4runtime.tables import Table
from controlplane.tables.arrays import CounterView, MeterView, RegisterView
from controlplane.tables.requests import page_token, place_of
from controlplane.tables.schema import INDEX, Entry
from controlplane.tables.store import Store
from controlplane.tables.view import FAILURES
from dataplane import LateenError
from dataplane.state import verbs

Outcome = tuple[StatusCode, str]

#: Where a read goes on: an entity's number and a page token, or nothing for the start.
Place = tuple[int, str] | tuple[()]
_OK = (StatusCode.OK, "")
#: The parts of an `Entity` that a device has, and the field that holds each one's id.
_ID_FIELDS = {"table_entry": "table_id", "counter_entry": "counter_id", "meter_entry": "meter_id"}
_PAGE_BYTES = 256 << 10
_Get = p4r.GetForwardingPipelineConfigRequest


class Device:
    def __init__(self, name: str, store: Store) -> None:
        self._store = store
        self._info = info = p4i.P4Info(pkg_info=p4i.PkgInfo(name=name, arch="lateen"))
        self._entities: dict[str, list[Entity]] = {part: [] for part in _ID_FIELDS}
        ids = Ids()
        for path, view in store.views.items():
            if isinstance(view, MeterView):
                self._entities["meter_entry"].append(Meter(path, view, ids, info))
            elif isinstance(view, CounterView):
                self._entities["counter_entry"].append(Counter(path, view, ids, info))
            elif not isinstance(view, RegisterView):
                self._entities["table_entry"].append(Table(path, view, ids, info))
        for header, port in (("packet_in", "ingress_port"), ("packet_out", "egress_port")):
            preamble = ids.preamble(p4i.P4Ids.CONTROLLER_HEADER, header)
            preamble.annotations.append(f'@controller_header("{header}")')
            metadata = info.controller_packet_metadata.add(preamble=preamble).metadata
            metadata.add(id=PORT_METADATA, name=port, bitwidth=8)

    def pipeline(self, response_type: int) -> bytes:
        response = p4r.GetForwardingPipelineConfigResponse()
        # finsy's own cookie, so that a controller which holds this P4Info sees nothing to load.
        response.config.cookie.cookie = P4Schema(self._info).p4cookie
        if response_type in (_Get.ALL, _Get.P4INFO_AND_COOKIE):
            response.config.p4info.CopyFrom(self._info)
        return response.SerializeToString()

    def verify(self, p4info: bytes) -> None:
        if p4i.P4Info.FromString(p4info) != self._info:
            raise LateenError(
                "this is not the deployed NF's P4Info. `lateen update` changes the NF."
            )

    def write(self, request: bytes) -> list[Outcome] | None:
        """Each update's outcome, unless they all succeeded."""
        updates = p4r.WriteRequest.FromString(request).updates
        outcomes, writes = [_OK] * len(updates), []
        for number, update in enumerate(updates):
            try:
                part, message = _part_of(update.entity)
                if part not in _ID_FIELDS:
                    raise ControlError(StatusCode.UNIMPLEMENTED, f"there is no {part} to write")
                entity = self._find(part, getattr(message, _ID_FIELDS[part]))
                writes.append((entity, *entity.decode(update.type, message), number))
            except LateenError as error:
                outcomes[number] = code_of(error), str(error)
        for (entity, verb), run in groupby(writes, key=lambda write: write[:2]):
            entries, numbers = zip(*(write[2:] for write in run), strict=True)
            for number, outcome in zip(numbers, self._write(entity, verb, entries), strict=True):
                outcomes[number] = outcome
        return outcomes if any(outcome != _OK for outcome in outcomes) else None

    def read(self, query: bytes, place: Place) -> tuple[bytes, Place | None]:
        """A response, and the place to go on from, or None."""
        part, message = _part_of(p4r.Entity.FromString(query))
        entities, (number, token) = self._matching(part, message), place or (0, "")
        start = place_of(token)
        if not entities:
            return b"", None
        entity, response = entities[number], p4r.ReadResponse()
        entries, following = entity.read(
            message, start, _PAGE_BYTES // entity.view.schema.row.itemsize
        )
        for entry in entries:
            entity.encode(entry, getattr(response.entities.add(), part))
        number += following is None
        has_more = number < len(entities)
        return response.SerializeToString(), (
            number,
            page_token(following or 0),
        ) if has_more else None

    def _write(self, entity: Entity, verb: int, entries: tuple[Entry, ...]) -> list[Outcome]:
        schema, capacity = entity.view.schema, entity.view.capacity
        rows = schema.pack(entries)
        if verb == verbs.FIND:
            return [
                _OK if is_there else FAILURES[verbs.MISSING] for is_there in entity.view.has(rows)
            ]
        if not isinstance(entity, Table):
            # An update without an index is for every one, and outdoes all that came before it.
            last = max((n for n, entry in enumerate(entries) if INDEX not in entry), default=None)
            if last is not None:
                every = np.repeat(rows[last : last + 1], capacity)
                every[INDEX] = np.arange(capacity)
                rows = np.concatenate([every, rows[last + 1 :]], dtype=schema.row)
            self._store.write(entity.name, verb, rows)
            return [_OK] * len(entries)
        try:
            return [
                FAILURES.get(n, _OK) for n in self._store.write(entity.name, verb, rows).tolist()
            ]
        except LateenError as error:
            return [(StatusCode.RESOURCE_EXHAUSTED, str(error))] * len(entries)

    def _matching(self, part: str, query: Any) -> list[Entity]:
        """There are none of the kinds of entity that a device lacks."""
        if part not in _ID_FIELDS:
            return []
        if wanted := getattr(query, _ID_FIELDS[part]):
            return [self._find(part, wanted)]
        if query.match if part == "table_entry" else query.HasField("index"):
            raise LateenError("a read without an id takes no match or index")
        return self._entities[part]

    def _find(self, part: str, wanted: int) -> Entity:
        for entity in self._entities[part]:
            if entity.id == wanted:
                return entity
        code = StatusCode.NOT_FOUND if wanted else StatusCode.INVALID_ARGUMENT
        raise ControlError(code, f"there is no `{_ID_FIELDS[part]}` {wanted}")


def _part_of(entity: p4r.Entity) -> tuple[str, Any]:
    part = entity.WhichOneof("entity")
    if part is None:
        raise LateenError("the entity is empty")
    return part, getattr(entity, part)
