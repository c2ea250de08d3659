"""Matches and actions in P4Runtime's form (section 9.1 of the specification)."""

from collections.abc import Sequence
from typing import Any

from finsy.proto import p4r

from controlplane.p4runtime.entity import to_bytes
from controlplane.p4runtime.v1model.p4info import Catalog
from dataplane import LateenError
from dataplane.language.v1model.names import Field, numbered
from dataplane.language.v1model.tables import Action, Call, Match
from dataplane.p4.control.text import anything


def number_in(field: Field, given: bytes) -> int:
    if not given or (number := int.from_bytes(given)) > field.ones:
        raise LateenError(f"`{field.name}` takes from 1 byte up to {field.width} bits")
    return number


def decode_match(keys: Sequence[Field], messages: Sequence[p4r.FieldMatch]) -> Match:
    fields, given = numbered(keys), {each.field_id: each for each in messages}
    if len(given) < len(messages) or given.keys() - fields.keys():
        raise LateenError("a match field is unknown, or given twice")
    return tuple(
        _pair(f, given[number]) if number in given else anything(f) for number, f in fields.items()
    )


def _pair(field: Field, message: Any) -> tuple[int, int]:
    if message.WhichOneof("field_match_type") != field.match:
        raise LateenError(f"`{field.name}` needs a match of the type {field.match}")
    own = getattr(message, field.match)
    if field.match in ("exact", "optional"):
        return number_in(field, own.value), field.ones
    if field.match == "range":
        first, second = number_in(field, own.low), number_in(field, own.high)
        if first > second:
            raise LateenError(f"the range of `{field.name}` ends before it begins")
    else:
        if field.match == "lpm" and not 0 <= own.prefix_len <= field.width:
            raise LateenError(f"a prefix of `{field.name}` has up to {field.width} bits")
        first, is_prefix = number_in(field, own.value), field.match == "lpm"
        second = (
            field.ones - (field.ones >> own.prefix_len) if is_prefix else number_in(field, own.mask)
        )
        if first & ~second:
            raise LateenError(f"the bits of `{field.name}` that do not count must be 0")
    if (first, second) == anything(field):
        raise LateenError(f"to match any `{field.name}`, leave it out")
    return first, second


def encode_match(keys: Sequence[Field], match: Match, messages: Any) -> None:
    for (number, field), (first, second) in zip(numbered(keys).items(), match, strict=True):
        if field.match == "exact" or (first, second) != anything(field):
            own = getattr(messages.add(field_id=number), field.match)
            if field.match == "range":
                own.low, own.high = to_bytes(first), to_bytes(second)
                continue
            own.value = to_bytes(first)
            if field.match == "lpm":
                own.prefix_len = second.bit_count()
            elif field.match == "ternary":
                own.mask = to_bytes(second)


def decode_call(catalog: Catalog, actions: Sequence[Action], message: p4r.Action) -> Call:
    action = next((each for each in actions if catalog.id_of(each) == message.action_id), None)
    if action is None:
        raise LateenError(f"the table has no action {message.action_id}")
    fields, given = (
        numbered(action.parameters),
        {each.param_id: each.value for each in message.params},
    )
    if len(message.params) != len(fields) or given.keys() != fields.keys():
        raise LateenError(f"`{action.name}` takes each of its {len(fields)} parameters")
    return action(*(number_in(field, given[number]) for number, field in fields.items()))


def encode_call(catalog: Catalog, call: Call, message: p4r.Action) -> None:
    message.action_id = catalog.id_of(call.action)
    for number, value in zip(numbered(call.action.parameters), call.arguments, strict=True):
        message.params.add(param_id=number, value=to_bytes(value))
