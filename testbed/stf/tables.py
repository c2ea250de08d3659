"""STF's `add` and `setdefault`, for a P4 program's tables and for a Python NF's."""

import re
from contextlib import nullcontext
from typing import Any, NamedTuple

from controlplane.tables.rules import PrefixView, TernaryView
from controlplane.tables.schema import PRIORITY, Schema, fields_of
from controlplane.tables.text import ACTION, TextReader
from dataplane import LateenError, PrefixTable, Table, TernaryTable
from dataplane.errors import did_you_mean
from dataplane.language.records import unflatten
from dataplane.language.state.base import State
from dataplane.language.v1model import tables
from dataplane.language.v1model.names import Field
from dataplane.p4.control import text
from dataplane.p4.control.commands import Commands
from dataplane.p4.control.pipeline import by_name
from dataplane.p4.control.storage import Storage

_FORM = re.compile(r"(\S+)\s+(?:(\d+)\s+)?((?:[^\s:]+:\S+\s+)*)([\w.$]+)\s*\((.*)\)\s*(?:=\s*\w+)?")
_DIGITS = {"0x": "f", "0o": "7", "0b": "1"}


class Addition(NamedTuple):
    table: str
    priority: int
    keys: dict[str, str]
    action: str
    arguments: dict[str, Any]

    @classmethod
    def of(cls, rest: str) -> "Addition":
        if not (found := _FORM.fullmatch(re.sub(r"\s*:\s*", ":", rest.replace('"', "")))):
            raise LateenError("write `add TABLE [PRIORITY] KEY:VALUE... ACTION(NAME:VALUE, ...)`")
        keys, arguments = (
            dict(pair.partition(":")[::2] for pair in part.replace(",", " ").split())
            for part in (found[3], found[5])
        )
        return cls(found[1], text.whole(found[2] or 0, "a priority", 30), keys, found[4], arguments)


def add_to_p4(commands: Commands, given: Addition, *, is_default: bool) -> None:
    table = commands.find(tables.Table, given.table)
    action = by_name(table.actions, given.action, f"action of `{table.name}` named")
    call = text.call_of(action, given.arguments)
    if is_default:
        commands.pipeline.set_default(table, call)
        return
    values = {_field(table, name): value for name, value in given.keys.items()}
    match = tuple(_match(field, values.get(field)) for field in table.keys)
    commands.add(table, tables.Entry(match, call, (given.priority + 1) * table.has_priority))


def _field(table: tables.Table, given: str) -> Field:
    name = re.sub(r"\$(\d+)", r"[\1]", given)
    for spelling in (name, re.sub(r"\$?valid\$?$", "$valid$", name), f"{name}.$valid$"):
        found = [each for each in table.keys if each.name == spelling]
        if len(found := found or [k for k in table.keys if k.name.endswith(f".{spelling}")]) == 1:
            return found[0]
    hint = did_you_mean(name, (each.name for each in table.keys))
    raise LateenError(f"`{table.name}` has no key `{given}`, or several. {hint}")


def _match(field: Field, value: str | None) -> tuple[int, int]:
    if value is None:
        return (0, field.ones) if field.match == "exact" else text.anything(field)
    if "*" not in value:
        return text.match_in(value, field)
    number, mask = _masked(value)
    # Digits that are not written are zeros.
    mask = (mask | -1 << _masked(value.replace("*", "0"))[1].bit_length()) & field.ones
    is_prefix = not (free := field.ones - mask) & free + 1
    if field.match not in ("ternary", "lpm") or (field.match == "lpm" and not is_prefix):
        raise LateenError(f"`{field.name}` is matched by {field.match}, which cannot be `{value}`")
    return text.number_of(number, field), mask


def _masked(value: str) -> tuple[int, int]:
    base, digits = value[:2].lower(), value[2:]
    try:
        ones = "".join("0" if digit == "*" else _DIGITS[base] for digit in digits)
        return int(base + digits.replace("*", "0"), 0), int(base + ones, 0)
    except (KeyError, ValueError):
        raise LateenError(
            f"`*` stands for a digit after 0x, 0o or 0b, unlike in `{value}`"
        ) from None


def add_to_python(states: dict[str, State], storage: Storage, given: Addition) -> None:
    """Fields are named and written as `lateen state` has them. A plain value's action is `set`."""
    writable = {
        name: s
        for name, s in states.items()
        if isinstance(s, Table | PrefixTable | TernaryTable) and s.size
    }
    if (table := writable.get(given.table)) is None:
        raise LateenError(
            f"there is no table `{given.table}` with a size. {did_you_mean(given.table, writable)}"
        )
    if isinstance(table, Table):
        actions = [action.__name__ for action in getattr(table._value, "_actions", ())]
        schema = Schema(
            fields_of("key", table._key, "exact") + fields_of("value", table._value), actions
        )
    elif isinstance(table, PrefixTable):
        schema = PrefixView(table, nullcontext).schema
    else:
        schema = TernaryView(table, nullcontext).schema
    fields = {n: "&&&".join(map(str, _masked(v))) if "*" in v else v for n, v in given.keys.items()}
    fields |= given.arguments | ({ACTION: given.action} if schema.actions else {})
    fields |= {PRIORITY: str(given.priority + 1)} if isinstance(table, TernaryTable) else {}
    entry = TextReader(schema, keys_only=False).read(fields)
    numbers = [entry.get(field.name, field.default) for field in schema.fields]
    key, value = tuple(numbers[: len(schema.keys)]), iter(numbers[len(schema.keys) :])
    if storage.get(table, key) is None and storage.room_in(table) <= 0:
        raise LateenError(f"`{given.table}` is full")
    storage.put(table, key, unflatten(table._value, value))
