"""The device: batches of writes, pages of reads, and the controller's packets."""

import time
from collections.abc import Iterator, Mapping
from itertools import count, islice
from pathlib import Path
from typing import Any

from finsy.proto import p4i, p4r
from grpc import StatusCode

from controlplane.api.errors import ControlError, code_of
from controlplane.p4runtime import DIGESTS_FILE
from controlplane.p4runtime.device import OK, Device, Outcome, Place, part_of
from controlplane.p4runtime.digests import Digests
from controlplane.p4runtime.v1model import arrays, profiles
from controlplane.p4runtime.v1model.entities import DELETE, INSERT, MODIFY, Entities
from controlplane.p4runtime.v1model.messages import number_in
from controlplane.p4runtime.v1model.p4info import Catalog
from controlplane.p4runtime.v1model.replication import Replication
from controlplane.p4runtime.v1model.storage import DeployedStorage
from controlplane.p4runtime.v1model.tables import DirectResources, Tables
from controlplane.tables.schema import Schema
from controlplane.tables.store import Store
from dataplane import LateenError, NoRoomError
from dataplane.language.v1model.externs import ControllerHeader, Digest
from dataplane.language.v1model.names import numbered
from dataplane.language.v1model.switch import V1Switch
from dataplane.p4.control.pipeline import ConstantError, ExistsError, InUseError, Pipeline

_CODES: dict[type, StatusCode] = {
    ExistsError: StatusCode.ALREADY_EXISTS,
    ConstantError: StatusCode.PERMISSION_DENIED,
    InUseError: StatusCode.FAILED_PRECONDITION,
    NoRoomError: StatusCode.RESOURCE_EXHAUSTED,
}
#: The entities in a response, and the reads that may be under way.
_PAGE, _MOST_READS = 500, 64


class P4Device(Device):
    def __init__(
        self, nf: V1Switch, store: Store, queues: Mapping[str, Schema], home: Path
    ) -> None:
        super().__init__(home)
        self._pipeline = pipeline = Pipeline(nf, DeployedStorage(store))
        catalog, states = Catalog(pipeline), store.state.program.states
        ids: dict[object, int] = {d.records: catalog.id_of(d) for d in pipeline.all(Digest)}
        self.info = catalog.info
        self.digests = Digests(home / DIGESTS_FILE, queues, {q: ids[states[q]] for q in queues})
        members, groups = profiles.Members(pipeline, catalog), profiles.Groups(pipeline, catalog)
        self._tables = Tables(pipeline, catalog, self.notes, profiles.ActionSets(members, groups))
        #: What refers to another comes before it.
        self._entities: dict[str, Entities] = {
            "table_entry": self._tables,
            "direct_counter_entry": DirectResources(self._tables, "counter"),
            "direct_meter_entry": DirectResources(self._tables, "meter"),
            "action_profile_group": groups,
            "action_profile_member": members,
            "counter_entry": arrays.Counters(pipeline, catalog),
            "meter_entry": arrays.Meters(pipeline, catalog),
            "register_entry": arrays.Registers(pipeline, catalog),
            "value_set_entry": arrays.ValueSets(pipeline, catalog),
            "packet_replication_engine_entry": Replication(pipeline, catalog),
        }
        self._reads: dict[int, Iterator[Any]] = {}
        self._read_numbers, self._catalog = count(time.time_ns()), catalog

    def write(self, request: bytes) -> list[Outcome] | None:
        outcomes = [*map(self._write, p4r.WriteRequest.FromString(request).updates)]
        try:
            self._commit()
        except LateenError as error:
            failure = StatusCode.RESOURCE_EXHAUSTED, f"{error}; part of the batch may be in force"
            return [failure if outcome == OK else outcome for outcome in outcomes]
        return outcomes if any(outcome != OK for outcome in outcomes) else None

    def read(self, query: bytes, place: Place) -> tuple[bytes, Place | None]:
        part, message = part_of(p4r.Entity.FromString(query))
        if part == "digest_entry":
            return self.digests.read(message), None
        if place and place[0] not in self._reads:
            raise ControlError(StatusCode.ABORTED, "the deployment has changed. Read it again.")
        found = (
            self._reads.pop(place[0])
            if place
            else self._entities[part].read(message)
            if part in self._entities
            else iter(())
        )
        entities = [p4r.Entity(**{part: each}) for each in islice(found, _PAGE)]
        response = p4r.ReadResponse(entities=entities).SerializeToString()
        if len(entities) < _PAGE:
            return response, None
        self._reads = dict(
            [*self._reads.items(), (number := next(self._read_numbers), found)][-_MOST_READS:]
        )
        return response, (number, "")

    def notifications(self) -> list[bytes]:
        expired, messages = self._tables.expired(), []
        while entries := [*islice(expired, _PAGE)]:
            notice = p4r.IdleTimeoutNotification(table_entry=entries, timestamp=time.time_ns())
            messages.append(
                p4r.StreamMessageResponse(idle_timeout_notification=notice).SerializeToString()
            )
        return messages

    def packet_out(self, message: bytes) -> tuple[int, bytes]:
        """It comes in by the CPU port, behind the `packet_out` header."""
        packet, headers = p4r.PacketOut.FromString(message), self._pipeline.all(ControllerHeader)
        fields = numbered(next((each.fields for each in headers if each.name == "packet_out"), []))
        given, header, width = {each.metadata_id: each.value for each in packet.metadata}, 0, 0
        if given.keys() - fields.keys():
            raise LateenError("the packet has metadata that the header `packet_out` lacks")
        for number, field in fields.items():
            header, width = (
                header << field.width | number_in(field, given.get(number, b"\0")),
                width + field.width,
            )
        return self._pipeline.nf.cpu_port, (header << -width % 8).to_bytes(
            (width + 7) // 8
        ) + packet.payload

    def _write(self, update: p4r.Update) -> Outcome:
        try:
            part, message = part_of(update.entity)
            if update.type not in (INSERT, MODIFY, DELETE):
                raise LateenError("an update needs a type")
            if part == "digest_entry":
                self.digests.write(update.type, message)
            elif part in self._entities:
                self._entities[part].write(update.type, message)
            else:
                raise ControlError(StatusCode.UNIMPLEMENTED, f"there is no {part} to write")
        except LateenError as error:
            return _CODES.get(type(error)) or code_of(error), str(error)
        return OK

    def _commit(self) -> None:
        self._pipeline.commit()
        self.notes.commit()

    def _difference(self, given: p4i.P4Info) -> str:
        return self._catalog.difference(given)

    def _clear(self) -> None:
        for entities in self._entities.values():
            entities.clear()
        self._commit()
        self.digests.clear()
