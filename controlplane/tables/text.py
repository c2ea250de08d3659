"""Entries as people read and type them."""

import re
from collections.abc import Mapping
from dataclasses import replace
from ipaddress import ip_network

from controlplane.tables.schema import CHOICE, Entry, Field, Schema
from dataplane import LateenError, Protocol
from dataplane.errors import did_you_mean
from dataplane.language.bits import show_address
from dataplane.language.showing import show

ACTION, ANYTHING = "action", "*"
_WORDS = {"true": 1, "false": 0} | {protocol.name.lower(): int(protocol) for protocol in Protocol}
_MAC = re.compile(r"[0-9a-f]{2}([:-][0-9a-f]{2}){5}")


def as_text(schema: Schema, entry: Entry) -> dict[str, str]:
    text = {
        field.name: _show_match(field, entry[field.name], entry[operand.name])
        if operand
        else show_field(field, entry[field.name])
        for field, operand in schema.matches()
    }
    choice = min(entry[CHOICE], len(schema.actions) - 1) if schema.actions else 0
    if schema.actions:
        text[ACTION] = schema.actions[choice]
    return text | {
        field.name: show_field(field, entry[field.name]) for field in schema.parameters(choice)
    }


class TextReader:
    """With `keys_only`, an entry needs neither an action nor a reverse key."""

    def __init__(self, schema: Schema, *, keys_only: bool) -> None:
        self._schema = schema
        self._keys_only = keys_only
        self._operands = {field.name: operand for field, operand in schema.matches()}
        self._required = [
            field.name
            for field in schema.fields
            if field.match in ("exact", "lpm")
            or (field.name.startswith("reverse_key") and not keys_only)
        ]
        self._known: dict[tuple[int, str], Field] = {}

    def read(self, text: Mapping[str, str]) -> Entry:
        given = {name.strip().lower(): value.strip() for name, value in text.items()}
        entry: Entry = {}
        if self._schema.actions and (ACTION in given or not self._keys_only):
            entry[CHOICE] = self._choice(given.pop(ACTION, ""))
        choice = entry.get(CHOICE, 0) if self._schema.actions else 0
        for name, value in given.items():
            field = self._known.get((choice, name)) or self._field(choice, name)
            if field.name in entry:
                raise LateenError(f"`{field.name}` is given twice")
            if operand := self._operands.get(field.name):
                entry[field.name], entry[operand.name] = _read_match(field, value)
            else:
                entry[field.name] = _read(field, value)
        for name in self._required:
            if name not in entry:
                raise LateenError(f"`{name}` is missing")
        return entry

    def _choice(self, name: str) -> int:
        actions = self._schema.actions
        for number, action in enumerate(actions):
            if action.lower() == name.lower():
                return number
        problem = f"there is no action `{name}`" if name else "`action` is missing"
        raise LateenError(f"{problem}. {did_you_mean(name, actions)}")

    def _field(self, choice: int, name: str) -> Field:
        fields = [field for field, _ in self._schema.matches()] + self._schema.parameters(choice)
        found = [field for field in fields if field.name.lower() == name] or [
            field
            for field in fields
            if field.name.lower().endswith(f".{name}") and not field.name.startswith("reverse_key")
        ]
        if not found:
            hint = did_you_mean(name, (field.name for field in fields))
            raise LateenError(f"there is no field `{name}`. {hint}")
        if len(found) > 1:
            raise LateenError(f"`{name}` could be `{found[0].name}` or `{found[1].name}`")
        self._known[choice, name] = found[0]
        return found[0]


def read_range(field: Field, text: str) -> tuple[int, int]:
    """The first and last number of a value, a prefix or a range."""
    first, last = _read_match(replace(field, match="range"), text)
    if first > last:
        raise LateenError(f"`{field.name}`: the range {text} ends before it begins")
    return first, last


def show_field(field: Field, number: int) -> str:
    return show(field.kind, number, field.name.rpartition(".")[2])


def _show_match(field: Field, first: int, second: int) -> str:
    kind, everything = field.kind, field.kind(-1)
    if field.match == "lpm":
        if kind.width not in (32, 128):
            return f"{first}/{second}"
        host = show_address(kind, first)
        return f"{host}/{second if ':' in host else second + 32 - kind.width}"
    if (first, second) == (0, everything if field.match == "range" else 0):
        return ANYTHING
    if second == (first if field.match == "range" else everything):
        return show_field(field, first)
    return (
        f"{first}-{second}"
        if field.match == "range"
        else f"{show_field(field, first)}&&&{second:#x}"
    )


def _read(field: Field, text: str) -> int:
    word = text.strip().lower()
    try:
        if word.isdecimal():
            number = int(word)
        elif word in _WORDS:
            number = _WORDS[word]
        elif _MAC.fullmatch(word):
            number = int(re.sub("[:-]", "", word), 16)
        else:
            number = field.kind.convert(word) if "." in word or ":" in word else int(word, 0)
    except (ValueError, LateenError):
        number = -1
    if number >> field.kind.width:
        raise LateenError(f"`{field.name}` holds a {field.kind}, and {text[:60]!r} is not one")
    return number


def _read_match(field: Field, text: str) -> tuple[int, int]:
    everything = field.kind(-1)
    if field.match == "ternary" and "&&&" in text:
        value, _, mask = text.partition("&&&")
        return _read(field, value), _read(field, mask)
    if field.match == "range" and "-" in text:
        low, _, high = text.partition("-")
        return _read(field, low), _read(field, high)
    first, length = _read_prefix(field, text)
    free = everything >> length
    if first & free:
        raise LateenError(f"`{field.name}`: {text} has bits set after its first {length}")
    if field.match == "lpm":
        return first, length
    return first, first | free if field.match == "range" else everything - free


def _read_prefix(field: Field, text: str) -> tuple[int, int]:
    start, slash, length = text.partition("/")
    if text == ANYTHING or not slash:
        return (0, 0) if text == ANYTHING else (_read(field, text), field.kind.width)
    first, most = _read(field, start), field.kind.width
    if "." in start or ":" in start:
        most = ip_network(start.strip()).max_prefixlen
    if not (length.strip().isdecimal() and len(length) < 9 and int(length) <= most):
        raise LateenError(f"`{field.name}`: a prefix's length is from 0 to {most}, not {length!r}")
    return first, field.kind.width - most + int(length)
