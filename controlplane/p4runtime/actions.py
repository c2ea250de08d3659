"""A table's values as P4 actions. A record that is not an `Action` is set by one named `set`."""

from dataclasses import dataclass

from finsy.proto import p4i, p4r
from grpc import StatusCode

from controlplane.api.errors import ControlError
from controlplane.p4runtime.entity import Ids, from_bytes, to_bytes
from controlplane.tables.schema import CHOICE, Entry, Field, fields_of
from controlplane.tables.view import View
from dataplane import Action, LateenError
from dataplane.language.records import flatten


@dataclass
class _Action:
    id: int
    name: str
    #: Their ids count from 1.
    parameters: list[Field]

    def encode(self, entry: Entry, message: p4r.TableAction) -> None:
        message.action.action_id = self.id
        for number, field in enumerate(self.parameters, 1):
            message.action.params.add(param_id=number, value=to_bytes(entry[field.name]))


class Actions:
    def __init__(self, view: View, table: p4i.Table, ids: Ids, info: p4i.P4Info) -> None:
        def declare(name: str, parameters: list[Field], prefix: str, scope: str) -> _Action:
            # finsy cannot read an alias with two dots.
            owner = table.preamble.name
            alias = f"{owner.replace('.', '_')}.{name}"
            preamble = ids.preamble(p4i.P4Ids.ACTION, f"{owner}.{name}", alias)
            action = info.actions.add(preamble=preamble)
            for number, field in enumerate(parameters, 1):
                short = field.name.removeprefix(prefix)
                action.params.add(id=number, name=short, bitwidth=field.kind.width)
            table.action_refs.add(id=preamble.id, scope=scope)
            return _Action(preamble.id, name, parameters)

        schema, kind, default = view.schema, view.backing._value, view.default  # type: ignore[attr-defined]
        only = kind.__name__ if isinstance(kind, type) and issubclass(kind, Action) else "set"
        default_name = type(default).__name__ if default is not None else "NoAction"
        self._has_choice = bool(schema.actions)
        self._actions = [
            declare(
                name,
                schema.parameters(choice),
                f"value.{name}." if schema.actions else "value.",
                "TABLE_AND_DEFAULT" if name == default_name else "TABLE_ONLY",
            )
            for choice, name in enumerate(schema.actions or [only])
        ]
        self._choices = {action.id: choice for choice, action in enumerate(self._actions)}
        own = fields_of("value", type(default)) if default is not None else []
        self._default = next((a for a in self._actions if a.name == default_name), None) or declare(
            default_name, own, "value.", "DEFAULT_ONLY"
        )
        names = [field.name for field in self._default.parameters if field.name.startswith("value")]
        self._default_entry = dict.fromkeys((f.name for f in self._default.parameters), 0) | dict(
            zip(names, flatten(default) if default is not None else (), strict=False)
        )
        table.const_default_action_id = self._default.id

    def decode(self, message: p4r.TableAction) -> Entry:
        given = message.action
        if not message.HasField("action"):
            raise LateenError("the entry needs an action, and the table has no action profile")
        if given.action_id == self._default.id and given.action_id not in self._choices:
            raise ControlError(StatusCode.PERMISSION_DENIED, "this action is for misses alone")
        if given.action_id not in self._choices:
            raise LateenError(f"the table has no action {given.action_id}")
        choice = self._choices[given.action_id]
        action, values = self._actions[choice], {p.param_id: p.value for p in given.params}
        if sorted(p.param_id for p in given.params) != list(range(1, len(action.parameters) + 1)):
            raise LateenError(
                f"`{action.name}` takes each of its {len(action.parameters)} parameters"
            )
        entry = {f.name: from_bytes(f, values[n]) for n, f in enumerate(action.parameters, 1)}
        return entry | {CHOICE: choice} if self._has_choice else entry

    def encode(self, entry: Entry, message: p4r.TableAction) -> None:
        self._of(entry).encode(entry, message)

    def encode_default(self, message: p4r.TableAction) -> None:
        self._default.encode(self._default_entry, message)

    def id_of(self, entry: Entry) -> int:
        return self._of(entry).id

    def _of(self, entry: Entry) -> _Action:
        return self._actions[min(entry[CHOICE], len(self._actions) - 1) if self._has_choice else 0]
