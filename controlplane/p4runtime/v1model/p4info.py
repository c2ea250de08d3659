"""A program's P4Info, and finding its objects by their ids."""

from collections import Counter as Tally
from collections.abc import Sequence
from typing import Any

from finsy.proto import p4i
from grpc import StatusCode

from controlplane.api.errors import ControlError
from dataplane import LateenError
from dataplane.language.v1model.externs import ControllerHeader, Counter, Digest, Meter, Register
from dataplane.language.v1model.names import Field, Named, numbered
from dataplane.language.v1model.tables import Action, ActionProfile, Table, ValueSet
from dataplane.p4.control.pipeline import Pipeline

#: P4Info's lists, and the prefix of each one's ids.
_PREFIXES = {
    "actions": p4i.P4Ids.ACTION,
    "tables": p4i.P4Ids.TABLE,
    "value_sets": p4i.P4Ids.VALUE_SET,
    "controller_packet_metadata": p4i.P4Ids.CONTROLLER_HEADER,
    "action_profiles": p4i.P4Ids.ACTION_PROFILE,
    "counters": p4i.P4Ids.COUNTER,
    "direct_counters": p4i.P4Ids.DIRECT_COUNTER,
    "meters": p4i.P4Ids.METER,
    "direct_meters": p4i.P4Ids.DIRECT_METER,
    "registers": p4i.P4Ids.REGISTER,
    "digests": p4i.P4Ids.DIGEST,
}
_LISTS: dict[type, str] = {
    Action: "actions",
    Table: "tables",
    ValueSet: "value_sets",
    ControllerHeader: "controller_packet_metadata",
    ActionProfile: "action_profiles",
    Counter: "counters",
    Meter: "meters",
    Register: "registers",
    Digest: "digests",
}
_UNITS = {"packets": "PACKETS", "bytes": "BYTES", "packets_and_bytes": "BOTH"}


class Catalog:
    def __init__(self, pipeline: Pipeline) -> None:
        self._tables = pipeline.all(Table)
        objects = [each for each in pipeline.all(Named) if _is_listed(each)]
        self._ids = _ids_for(objects)
        self._objects = {self.id_of(each): each for each in objects}
        names = {each.name for each in objects}
        self._suffixes = Tally(suffix for name in names for suffix in _suffixes_of(name))
        self.info = p4i.P4Info(pkg_info=p4i.PkgInfo(arch="v1model"))
        self.info.type_info.SetInParent()
        for number, each in self._objects.items():
            alias = next((s for s in _suffixes_of(each.name) if self._suffixes[s] == 1), each.name)
            preamble = p4i.Preamble(
                id=number, name=each.name, alias=alias, annotations=each.annotations
            )
            self._describe(each, getattr(self.info, _list_of(each)).add(preamble=preamble))

    def id_of(self, each: Named) -> int:
        return self._ids[_list_of(each), each.name]

    def find(self, kind: type, number: int) -> Any:
        if not isinstance(found := self._objects.get(number), kind):
            code = StatusCode.NOT_FOUND if number else StatusCode.INVALID_ARGUMENT
            raise ControlError(code, f"there is no {kind.__name__} with the id {number}")
        return found

    def matching(self, kind: type, number: int) -> list[Any]:
        """0 stands for all."""
        every = [each for each in self._objects.values() if isinstance(each, kind)]
        return [self.find(kind, number)] if number else every

    def difference(self, given: p4i.P4Info) -> str:
        """Annotations do not count, and nor do unused objects, which a compiler may leave out."""
        for name in _PREFIXES:
            own, theirs = (
                {each.preamble.id: each for each in getattr(i, name)} for i in (self.info, given)
            )
            for number in own.keys() | theirs.keys():
                title = (own.get(number) or theirs[number]).preamble.name
                if number in own and number in theirs:
                    if _shape(own[number]) != _shape(theirs[number]):
                        return f"`{title}` has another shape"
                elif name == "tables":
                    return f"only one of them has the table `{title}`"
        return ""

    def _describe(self, each: Named, message: Any) -> None:
        match each:
            case Table():
                self._describe_table(each, message)
            case Action():
                self._add_fields(message.params, each.parameters)
            case ControllerHeader():
                self._add_fields(message.metadata, each.fields)
            case ValueSet():
                message.size = each.size
                self._add_fields(message.match, each.keys)
            case ActionProfile():
                message.with_selector, message.size = each.is_selector, each.size
                message.max_group_size = each.max_group_size
                message.table_ids.extend(self.id_of(t) for t in self._users_of(each))
            case Counter() | Meter():
                message.spec.unit = message.spec.Unit.Value(_UNITS[each.unit])
                if each.is_direct:
                    message.direct_table_id = next(map(self.id_of, self._users_of(each)), 0)
                else:
                    message.size = each.size
            case Register():
                message.size, bitstring = each.size, message.type_spec.bitstring
                (bitstring.int if each.is_signed else bitstring.bit).bitwidth = each.width
            case Digest():
                message.type_spec.struct.name = each.name
                for field in each.fields:
                    member = self.info.type_info.structs[each.name].members.add(name=field.name)
                    member.type_spec.bitstring.bit.bitwidth = field.width

    def _users_of(self, each: Named) -> list[Table]:
        return [
            t for t in self._tables if each in (t.profile, t.counter, t.meter) and _is_listed(t)
        ]

    def _describe_table(self, table: Table, message: p4i.Table) -> None:
        self._add_fields(message.match_fields, table.keys)
        for action, scope in zip(table.actions, table.scopes, strict=True):
            marks = [f"@{scope.lower().replace('_', '')}"] * scope.endswith("_ONLY")
            message.action_refs.add(id=self.id_of(action), scope=scope, annotations=marks)
        action, arguments = table.initial_default
        message.initial_default_action.action_id = self.id_of(action)
        for (number, field), value in zip(
            numbered(action.parameters).items(), arguments, strict=True
        ):
            padded = value.to_bytes((field.width + 7) // 8)
            message.initial_default_action.arguments.add(param_id=number, value=padded)
        message.const_default_action_id = self.id_of(action) * ("default" in table.const)
        message.implementation_id = self.id_of(table.profile) if table.profile else 0
        message.direct_resource_ids.extend(
            map(self.id_of, filter(None, (table.counter, table.meter)))
        )
        message.size, message.is_const_table = table.size, "entries" in table.const
        message.has_initial_entries = bool(table.initial)
        if table.hits is not None:
            message.idle_timeout_behavior = message.NOTIFY_CONTROL

    def _add_fields(self, messages: Any, fields: Sequence[Field]) -> None:
        for number, field in numbered(fields).items():
            message = messages.add(id=number, name=field.name, bitwidth=field.width)
            if field.match:
                message.match_type = message.MatchType.Value(field.match.upper())
            if field.type_name:
                message.type_name.name = field.type_name
                original = self.info.type_info.new_types[field.type_name].original_type
                original.bitstring.bit.bitwidth = field.width


def _is_listed(each: Named) -> bool:
    return not (isinstance(each, Table) and "@hidden" in each.annotations)


def _list_of(each: Named) -> str:
    return "direct_" * getattr(each, "is_direct", False) + _LISTS[type(each)]


def _suffixes_of(name: str) -> list[str]:
    parts = name.split(".")
    return [".".join(parts[-count:]) for count in range(1, len(parts) + 1)]


def _ids_for(objects: list[Named]) -> dict[tuple[str, str], int]:
    """A prefix, and 24 bits of `@id` or of the name's hash. A collision takes the next."""
    ids: dict[tuple[str, str], int] = {}
    taken: set[int] = set()
    for each in sorted(objects, key=lambda each: (not each.id, each.name)):
        if (key := (_list_of(each), each.name)) not in ids:
            suffix = each.id or _one_at_a_time(getattr(each, "type_name", each.name))
            while (number := _PREFIXES[key[0]] << 24 | suffix & 0xFFFFFF) in taken:
                if each.id:
                    raise LateenError(f"`{each.name}` has an `@id` that another has too")
                suffix += 1
            ids[key] = number
            taken.add(number)
    return ids


def _one_at_a_time(name: str) -> int:
    """Jenkins's hash."""
    state, ones = 0, 0xFFFF_FFFF
    for byte in name.encode():
        state = (state + byte) * (1 + (1 << 10)) & ones
        state ^= state >> 6
    state = state * 9 & ones
    return int((state ^ state >> 11) * (1 + (1 << 15)) & ones)


def _shape(message: Any) -> object:
    fields = (
        f
        for name in ("match_fields", "params", "metadata", "match")
        for f in getattr(message, name, ())
    )
    # A `type` that is translated for the controller has the controller's width there.
    widths = [(f.id, f.type_name.name or f.bitwidth, getattr(f, "match_type", 0)) for f in fields]
    return message.preamble.name, widths, {each.id for each in getattr(message, "action_refs", ())}
