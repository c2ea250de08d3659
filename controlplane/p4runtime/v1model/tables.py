"""Tables' entries, and their direct counters and meters."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from finsy.proto import p4r
from grpc import StatusCode

from controlplane.api.errors import ControlError
from controlplane.p4runtime.notes import Notes
from controlplane.p4runtime.v1model.arrays import (
    decode_count,
    decode_rates,
    encode_count,
    encode_rates,
)
from controlplane.p4runtime.v1model.entities import DELETE, INSERT, MODIFY, Entities, check_modify
from controlplane.p4runtime.v1model.idleness import Idleness
from controlplane.p4runtime.v1model.messages import (
    decode_call,
    decode_match,
    encode_call,
    encode_match,
)
from controlplane.p4runtime.v1model.p4info import Catalog
from controlplane.p4runtime.v1model.profiles import FIRST_OWN, ActionSets
from dataplane import LateenError, NotFoundError
from dataplane.language.v1model.tables import Call, Entry, Indirect, Table
from dataplane.p4.control.pipeline import ExistsError, Pipeline

MAX_METADATA_BYTES = 1024


class Tables(Entities):
    def __init__(
        self, pipeline: Pipeline, catalog: Catalog, notes: Notes, sets: ActionSets
    ) -> None:
        super().__init__(pipeline, catalog)
        self._notes, self._sets = notes, sets
        self._idleness = {
            t: Idleness(t.hits) for t in catalog.matching(Table, 0) if t.hits is not None
        }
        for table, idleness in self._idleness.items():
            for entry, slot in pipeline.entries(table):
                timeout = p4r.TableEntry.FromString(
                    notes.get(table.name, _key(entry))
                ).idle_timeout_ns
                idleness.watch(slot, entry, timeout, is_new=True)

    def write(self, verb: int, message: p4r.TableEntry) -> None:
        table = self.catalog.find(Table, message.table_id)
        if message.is_default_action:
            self._write_default(table, verb, message)
            return
        entry = Entry(decode_match(table.keys, message.match), None, message.priority)
        if verb == DELETE:
            self._delete(table, entry)
            return
        _check_extras(table, message)
        count, rates = decode_count(message.counter_data), decode_rates(message, "meter_config")
        old, entry = (
            self.pipeline.find(table, entry),
            entry._replace(action=self._action(table, message.action)),
        )
        try:
            slot = (self.pipeline.insert if verb == INSERT else self.pipeline.modify)(table, entry)
        except LateenError:
            self._sets.release(table.profile, entry.action)
            raise
        if old and entry.action is not None:
            self._sets.release(table.profile, old[0].action)
        if table.counter and message.HasField("counter_data"):
            self.storage.put(table.counter.counts, (slot,), count)
        if table.meter and (verb == MODIFY or rates):
            self.pipeline.set_rates(table.meter, slot, rates)
        self._note(table, entry, slot, message, is_new=verb == INSERT)

    def read(self, query: p4r.TableEntry) -> Iterator[p4r.TableEntry]:
        if query.is_default_action:
            for table in self.catalog.matching(Table, query.table_id):
                message = p4r.TableEntry(table_id=self.catalog.id_of(table), is_default_action=True)
                message.is_const = table.default is None
                encode_call(self.catalog, self.pipeline.default_of(table), message.action.action)
                yield message
            return
        for table, entry, slot in self.matching(query):
            message = self.key_of(table, entry)
            message.MergeFromString(self._notes.get(table.name, _key(entry)))
            message.is_const = entry.is_const
            self._encode_action(table, entry.action, message.action)
            if table.counter and query.HasField("counter_data"):
                encode_count(
                    table.counter,
                    self.storage.get(table.counter.counts, (slot,)),
                    message.counter_data,
                )
            if table.meter and query.HasField("meter_config"):
                encode_rates(self.pipeline.rates_of(table.meter, slot), message.meter_config)
            if table in self._idleness and query.HasField("time_since_last_hit"):
                message.time_since_last_hit.elapsed_ns = self._idleness[table].since_hit(slot)
            wanted = (query.action.action.action_id, query.metadata, query.controller_metadata)
            own = (message.action.action.action_id, message.metadata, message.controller_metadata)
            if all(not asked or asked == has for asked, has in zip(wanted, own, strict=True)):
                yield message

    def clear(self) -> None:
        for table in self.pipeline.all(Table):
            for entry, _ in [*self.pipeline.entries(table)]:
                if not entry.is_const:
                    self._delete(table, entry)
            for entry in table.initial:
                with suppress(ExistsError):
                    self.pipeline.insert(table, entry, is_initial=True)
            if table.default is not None:
                self.pipeline.set_default(table, None)

    def matching(self, query: p4r.TableEntry) -> Iterator[tuple[Table, Entry, int]]:
        if query.match and not query.table_id:
            raise LateenError("a read without an id takes no match")
        for table in self.catalog.matching(Table, query.table_id):
            if query.match:
                found = self.pipeline.find(
                    table, Entry(decode_match(table.keys, query.match), None, query.priority)
                )
                yield from [(table, *found)] if found else ()
            else:
                entries = self.pipeline.entries(table)
                yield from (
                    (table, e, slot) for e, slot in entries if query.priority in (0, e.priority)
                )

    def key_of(self, table: Table, entry: Entry) -> p4r.TableEntry:
        message = p4r.TableEntry(table_id=self.catalog.id_of(table), priority=entry.priority)
        encode_match(table.keys, entry.match, message.match)
        return message

    def expired(self) -> Iterator[p4r.TableEntry]:
        for table, idleness in self._idleness.items():
            for entry in idleness.expired():
                if self.pipeline.find(table, entry):
                    message = self.key_of(table, entry)
                    message.MergeFromString(self._notes.get(table.name, _key(entry)))
                    yield message

    def _write_default(self, table: Table, verb: int, message: p4r.TableEntry) -> None:
        if message.match or message.priority or message.idle_timeout_ns:
            raise LateenError("the default entry has no match, priority or idle timeout")
        if verb != MODIFY:
            raise LateenError("the default entry is neither inserted nor deleted")
        is_given = message.HasField("action")
        call = decode_call(self.catalog, table.actions, message.action.action) if is_given else None
        self.pipeline.set_default(table, call)

    def _delete(self, table: Table, entry: Entry) -> None:
        found = self.pipeline.find(table, entry)
        self._sets.release(table.profile, self.pipeline.delete(table, entry).action)
        self._note(table, entry, found[1] if found else 0, p4r.TableEntry(), is_new=False)

    def _note(
        self, table: Table, entry: Entry, slot: int, message: p4r.TableEntry, *, is_new: bool
    ) -> None:
        kept: Any = {
            name: getattr(message, name)
            for name in ("metadata", "controller_metadata", "idle_timeout_ns")
        }
        self._notes.put(table.name, _key(entry), p4r.TableEntry(**kept).SerializeToString())
        if table in self._idleness:
            self._idleness[table].watch(slot, entry, message.idle_timeout_ns, is_new=is_new)

    def _action(self, table: Table, message: p4r.TableAction) -> Call | Indirect | None:
        match message.WhichOneof("type"):
            case "action":
                return decode_call(self.catalog, table.actions, message.action)
            case "action_profile_member_id":
                return Indirect(message.action_profile_member_id, False)
            case "action_profile_group_id":
                return Indirect(message.action_profile_group_id, True)
            case "action_profile_action_set" if table.profile:
                return self._sets.make(table.profile, message.action_profile_action_set)
            case None:
                return None
        raise LateenError(f"`{table.name}` has no action profile")

    def _encode_action(self, table: Table, action: Any, message: p4r.TableAction) -> None:
        if table.profile is None:
            encode_call(self.catalog, action, message.action)
        elif action.number >= FIRST_OWN:
            self._sets.encode(table.profile, action, message.action_profile_action_set)
        elif action.is_group:
            message.action_profile_group_id = action.number
        else:
            message.action_profile_member_id = action.number


def _key(entry: Entry) -> str:
    return " ".join(f"{number:x}" for pair in (*entry.match, (entry.priority,)) for number in pair)


def _check_extras(table: Table, message: p4r.TableEntry) -> None:
    if message.is_const or message.HasField("time_since_last_hit") or message.idle_timeout_ns < 0:
        raise LateenError(
            "`is_const` and `time_since_last_hit` are only read, and a timeout is not negative"
        )
    if message.HasField("meter_counter_data"):
        raise ControlError(StatusCode.UNIMPLEMENTED, "a meter does not count by colour")
    lacks = {
        "direct counter": message.HasField("counter_data") and table.counter is None,
        "direct meter": message.HasField("meter_config") and table.meter is None,
        "`support_timeout`": message.idle_timeout_ns and table.hits is None,
    }
    for what in filter(lacks.get, lacks):
        raise LateenError(f"`{table.name}` has no {what}")
    if len(message.metadata) > MAX_METADATA_BYTES:
        raise LateenError(f"an entry's metadata has at most {MAX_METADATA_BYTES:,} bytes")


class DirectResources(Entities):
    """`resource` is "counter" or "meter"."""

    def __init__(self, tables: Tables, resource: str) -> None:
        super().__init__(tables.pipeline, tables.catalog)
        self._tables, self._resource = tables, resource

    def write(self, verb: int, message: Any) -> None:
        check_modify(verb)
        key = message.table_entry
        table = self._check(self.catalog.find(Table, key.table_id), key)
        if not (
            found := self.pipeline.find(
                table, Entry(decode_match(table.keys, key.match), None, key.priority)
            )
        ):
            raise NotFoundError(f"`{table.name}` has no entry with this key")
        if self._resource == "meter":
            self.pipeline.set_rates(table.meter, found[1], decode_rates(message, "config"))
        elif message.HasField("data"):
            self.storage.put(table.counter.counts, (found[1],), decode_count(message.data))

    def read(self, query: Any) -> Iterator[Any]:
        if query.table_entry.table_id:
            self._check(self.catalog.find(Table, query.table_entry.table_id), query.table_entry)
        for table, entry, slot in self._tables.matching(query.table_entry):
            if resource := getattr(table, self._resource):
                message = type(query)(table_entry=self._tables.key_of(table, entry))
                if self._resource == "meter":
                    encode_rates(self.pipeline.rates_of(resource, slot), message.config)
                else:
                    encode_count(resource, self.storage.get(resource.counts, (slot,)), message.data)
                yield message

    def clear(self) -> None:
        """They go with their entries."""

    def _check(self, table: Table, key: p4r.TableEntry) -> Any:
        if getattr(table, self._resource) is None:
            raise LateenError(f"`{table.name}` has no direct {self._resource}")
        if key.is_default_action:
            raise ControlError(StatusCode.UNIMPLEMENTED, "misses are neither counted nor metered")
        return table
