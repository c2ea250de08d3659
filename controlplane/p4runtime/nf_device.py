"""An NF that is written in Python, as a P4Runtime device."""

from collections.abc import Mapping
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
from finsy.proto import p4i, p4r
from grpc import StatusCode

from controlplane.api.errors import ControlError, code_of
from controlplane.p4runtime import DIGESTS_FILE, PORT_METADATA
from controlplane.p4runtime.arrays import Counter, Meter
from controlplane.p4runtime.device import OK, Device, Outcome, Place, part_of
from controlplane.p4runtime.digests import Digests
from controlplane.p4runtime.entity import Entity, Ids
from controlplane.p4runtime.tables import Table
from controlplane.tables.arrays import CounterView, MeterView, RegisterView
from controlplane.tables.requests import page_token, place_of
from controlplane.tables.schema import INDEX, Entry, Schema
from controlplane.tables.store import Store
from controlplane.tables.view import FAILURES
from dataplane import LateenError
from dataplane.state import verbs

#: The parts of an `Entity` that a device has, and the field that holds each one's id.
_ID_FIELDS = {"table_entry": "table_id", "counter_entry": "counter_id", "meter_entry": "meter_id"}
_PAGE_BYTES = 256 << 10


class NfDevice(Device):
    def __init__(self, name: str, store: Store, queues: Mapping[str, Schema], home: Path) -> None:
        super().__init__(home)
        self._store = store
        self.info = info = p4i.P4Info(pkg_info=p4i.PkgInfo(name=name, arch="lateen"))
        self._entities: dict[str, list[Entity]] = {part: [] for part in _ID_FIELDS}
        ids = Ids()
        for path, view in store.views.items():
            if isinstance(view, MeterView):
                self._entities["meter_entry"].append(Meter(path, view, ids, info))
            elif isinstance(view, CounterView):
                self._entities["counter_entry"].append(Counter(path, view, ids, info))
            elif not isinstance(view, RegisterView):
                self._entities["table_entry"].append(Table(path, view, ids, info))
        for path, schema in queues.items():
            digest = info.digests.add(preamble=ids.preamble(p4i.P4Ids.DIGEST, path))
            digest.type_spec.struct.name = path
            for field in schema.fields[1:]:
                member = info.type_info.structs[path].members.add(name=field.name)
                member.type_spec.bitstring.bit.bitwidth = field.kind.width
        numbers = {digest.preamble.name: digest.preamble.id for digest in info.digests}
        self.digests = Digests(home / DIGESTS_FILE, queues, numbers)
        for header, port in (("packet_in", "ingress_port"), ("packet_out", "egress_port")):
            preamble = ids.preamble(p4i.P4Ids.CONTROLLER_HEADER, header)
            preamble.annotations.append(f'@controller_header("{header}")')
            metadata = info.controller_packet_metadata.add(preamble=preamble).metadata
            metadata.add(id=PORT_METADATA, name=port, bitwidth=8)

    def write(self, request: bytes) -> list[Outcome] | None:
        updates = p4r.WriteRequest.FromString(request).updates
        outcomes, writes = [OK] * len(updates), []
        for number, update in enumerate(updates):
            try:
                part, message = part_of(update.entity)
                if part == "digest_entry":
                    self.digests.write(update.type, message)
                    continue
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
        return outcomes if any(outcome != OK for outcome in outcomes) else None

    def read(self, query: bytes, place: Place) -> tuple[bytes, Place | None]:
        part, message = part_of(p4r.Entity.FromString(query))
        if part == "digest_entry":
            return self.digests.read(message), None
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

    def packet_out(self, message: bytes) -> tuple[int, bytes]:
        packet = p4r.PacketOut.FromString(message)
        metadata = packet.metadata
        if [item.metadata_id for item in metadata] != [PORT_METADATA] or not metadata[0].value:
            raise LateenError("a packet needs the metadata `egress_port`, and no other")
        if (port := int.from_bytes(metadata[0].value)) > 0xFF:
            raise ControlError(StatusCode.OUT_OF_RANGE, "`egress_port` has 8 bits")
        return port, packet.payload

    def _difference(self, given: p4i.P4Info) -> str:
        return "" if given == self.info else "they differ"

    def _clear(self) -> None:
        message = "the pipeline is the deployed NF, and its state is not cleared from here"
        raise ControlError(StatusCode.UNIMPLEMENTED, message)

    def _write(self, entity: Entity, verb: int, entries: tuple[Entry, ...]) -> list[Outcome]:
        schema, capacity = entity.view.schema, entity.view.capacity
        rows = schema.pack(entries)
        if verb == verbs.FIND:
            return [
                OK if is_there else FAILURES[verbs.MISSING] for is_there in entity.view.has(rows)
            ]
        if not isinstance(entity, Table):
            # An update without an index is for every one, and outdoes all that came before it.
            last = max((n for n, entry in enumerate(entries) if INDEX not in entry), default=None)
            if last is not None:
                every = np.repeat(rows[last : last + 1], capacity)
                every[INDEX] = np.arange(capacity)
                rows = np.concatenate([every, rows[last + 1 :]], dtype=schema.row)
            self._store.write(entity.name, verb, rows)
            return [OK] * len(entries)
        try:
            return [
                FAILURES.get(n, OK) for n in self._store.write(entity.name, verb, rows).tolist()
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
