"""Match-action tables (section 9.1 of the specification)."""

from typing import Final

from finsy.proto import p4i, p4r
from grpc import StatusCode

from controlplane.api.errors import ControlError
from controlplane.p4runtime.actions import Actions
from controlplane.p4runtime.entity import Entity, Ids, from_bytes, to_bytes
from controlplane.tables.schema import PRIORITY, Entry, Field
from controlplane.tables.view import View
from dataplane import LateenError
from dataplane.state import verbs

_VERBS = {
    p4r.Update.INSERT: verbs.INSERT,
    p4r.Update.MODIFY: verbs.MODIFY,
    p4r.Update.DELETE: verbs.DELETE,
}
_DIRECT_RESOURCES: Final = ("meter_config", "counter_data", "meter_counter_data")


class Table(Entity):
    def __init__(self, name: str, view: View, ids: Ids, info: p4i.P4Info) -> None:
        super().__init__(name, view)
        table = info.tables.add(preamble=ids.preamble(p4i.P4Ids.TABLE, name), size=view.capacity)
        table.has_initial_entries = len(view.made_by_nf()) > 0
        self.id = table.preamble.id
        self._has_priority = view.kind == "ternary"
        pairs = (pair for pair in view.schema.matches() if pair[0].name != PRIORITY)
        self._matches = dict(enumerate(pairs, 1))
        for number, (field, _) in self._matches.items():
            short, match = field.name.removeprefix("key."), str(field.match).upper()
            table.match_fields.add(
                id=number, name=short, bitwidth=field.kind.width, match_type=match
            )
        self._actions = Actions(view, table, ids, info)

    def decode(
        self, kind: "p4r.Update.Type.ValueType", message: p4r.TableEntry
    ) -> tuple[int, Entry]:
        if kind not in _VERBS:
            raise LateenError("an update needs a type")
        if message.is_default_action:
            self._check_default(message)
            if kind != p4r.Update.MODIFY:
                raise LateenError("the default entry is neither inserted nor deleted")
            raise ControlError(StatusCode.PERMISSION_DENIED, "the default action is constant")
        key = self._key(message)
        if kind == p4r.Update.DELETE:
            return verbs.DELETE, key
        if message.is_const or message.idle_timeout_ns or message.HasField("time_since_last_hit"):
            raise LateenError("an entry is not constant, and has no idle timeout")
        if any(message.HasField(name) for name in _DIRECT_RESOURCES):
            raise LateenError("the table has no direct counter or meter")
        if message.metadata or message.controller_metadata:
            raise ControlError(StatusCode.UNIMPLEMENTED, "an entry has no room for metadata")
        if kind == p4r.Update.MODIFY and not message.HasField("action"):
            # The action stays as it is.
            return verbs.FIND, key
        return _VERBS[kind], key | self._actions.decode(message.action)

    def encode(self, entry: Entry, message: p4r.TableEntry) -> None:
        message.table_id = self.id
        if not entry:
            message.is_default_action = message.is_const = True
            self._actions.encode_default(message.action)
            return
        message.priority = entry.get(PRIORITY, 0)
        for number, (field, operand) in self._matches.items():
            first = entry[field.name]
            if operand is None:
                message.match.add(field_id=number).exact.value = to_bytes(first)
            elif (first, entry[operand.name]) != (0, operand.default):
                _encode_match(field, first, entry[operand.name], message.match.add(field_id=number))
        self._actions.encode(entry, message.action)

    def key_in(self, query: p4r.TableEntry) -> Entry | None:
        return self._key(query) if query.match else None

    def read(self, query: p4r.TableEntry, start: int, most: int) -> tuple[list[Entry], int | None]:
        """The default entry is the one without any field."""
        if query.is_default_action:
            self._check_default(query)
            return [{}], None
        entries, following = super().read(query, start, most)
        action_id = query.action.action.action_id
        return [
            entry
            for entry in entries
            if query.priority in (0, entry.get(PRIORITY))
            and action_id in (0, self._actions.id_of(entry))
        ], following

    def _check_default(self, message: p4r.TableEntry) -> None:
        if message.match or message.priority:
            raise LateenError("the default entry has neither a match nor a priority")

    def _key(self, message: p4r.TableEntry) -> Entry:
        if message.priority < 0 or (message.priority > 0) != self._has_priority:
            raise LateenError("a priority is above 0 in a ternary table, and 0 in any other")
        given = {match.field_id: match for match in message.match}
        if len(given) < len(message.match) or given.keys() - self._matches.keys():
            raise LateenError("a match field is unknown, or given twice")
        key = {PRIORITY: message.priority} if self._has_priority else {}
        for number, (field, operand) in self._matches.items():
            match = given.get(number)
            if match is None and operand is not None:
                continue
            if match is None or match.WhichOneof("field_match_type") != field.match:
                raise LateenError(f"`{field.name}` needs a match of the type {field.match}")
            if operand is None:
                key[field.name] = from_bytes(field, match.exact.value)
            else:
                key[field.name], key[operand.name] = pair = _decode_match(field, match)
                if pair == (0, operand.default):
                    raise LateenError(f"to match any `{field.name}`, leave it out")
        return key


def _decode_match(field: Field, match: p4r.FieldMatch) -> tuple[int, int]:
    if field.match == "range":
        low, high = from_bytes(field, match.range.low), from_bytes(field, match.range.high)
        if low > high:
            raise LateenError(f"the range of `{field.name}` ends before it begins")
        return low, high
    if field.match == "lpm":
        value, second = from_bytes(field, match.lpm.value), match.lpm.prefix_len
        if not 0 <= second <= field.kind.width:
            raise LateenError(f"a prefix of `{field.name}` has up to {field.kind.width} bits")
        mask = ~(field.kind(-1) >> second)
    else:
        value = from_bytes(field, match.ternary.value)
        mask = second = from_bytes(field, match.ternary.mask)
    if value & ~mask:
        raise LateenError(f"the bits of `{field.name}` that do not count must be 0")
    return value, second


def _encode_match(field: Field, first: int, second: int, match: p4r.FieldMatch) -> None:
    if field.match == "range":
        match.range.low, match.range.high = to_bytes(first), to_bytes(second)
    elif field.match == "lpm":
        match.lpm.value, match.lpm.prefix_len = to_bytes(first), second
    else:
        match.ternary.value, match.ternary.mask = to_bytes(first), to_bytes(second)
