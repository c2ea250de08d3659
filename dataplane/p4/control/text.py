"""Numbers, matches and actions as files of entries write them."""

import re
from collections.abc import Sequence
from ipaddress import ip_address

from dataplane.errors import LateenError
from dataplane.language.v1model.names import Field
from dataplane.language.v1model.tables import Action, Call

_MAC = re.compile(r"[0-9a-f]{1,2}([:-][0-9a-f]{1,2}){5}")
_SEPARATORS = {"lpm": "/", "ternary": "&&&", "optional": "&&&", "range": "->"}


def number_of(given: object, field: Field) -> int:
    """Or an address."""
    text = {"true": "1", "false": "0"}.get(word := str(given).strip().lower(), word)
    try:
        if _MAC.fullmatch(text):
            number = int.from_bytes(bytes(int(part, 16) for part in re.split("[:-]", text)))
        elif "." in text or ":" in text:
            number = int(ip_address(text))
        else:
            number = int(text, 10 if text.isdecimal() else 0)
    except ValueError:
        raise LateenError(
            f"`{field.name}` needs a number or an address, not `{text[:60]}`"
        ) from None
    if not 0 <= number <= field.ones:
        raise LateenError(f"`{field.name}` has {field.width} bits, which cannot hold {text[:60]}")
    return number


def whole(given: object, what: str, width: int = 32) -> int:
    return number_of(given, Field(what, width))


def match_in(text: str, field: Field) -> tuple[int, int]:
    separator = _SEPARATORS.get(field.match)
    return match_of(text.split(separator) if separator else [text], field)


def match_of(parts: Sequence[object], field: Field) -> tuple[int, int]:
    """One value; or a value and its prefix's length or mask; or a range's ends."""
    if not 1 <= len(parts) <= 1 + (field.match != "exact"):
        raise LateenError(f"`{field.name}` is matched by {field.match}, which takes other values")
    value = number_of(parts[0], field)
    if field.match == "range":
        if (last := number_of(parts[-1], field)) < value:
            raise LateenError(f"the range of `{field.name}` ends before it begins")
        return value, last
    if len(parts) == 1:
        return value, field.ones
    if field.match != "lpm":
        mask = number_of(parts[1], field)
    elif (length := whole(parts[1], "a prefix's length")) <= field.width:
        mask = field.ones - (field.ones >> length)
    else:
        raise LateenError(f"a prefix of `{field.name}` has up to {field.width} bits")
    if field.match == "optional" and mask not in (0, field.ones):
        raise LateenError(f"`{field.name}` is optional, so its mask has all bits or none")
    return value & mask, mask


def anything(field: Field) -> tuple[int, int]:
    if field.match == "exact":
        raise LateenError(f"`{field.name}` is missing")
    return 0, field.ones * (field.match == "range")


def call_of(action: Action, given: Sequence[object] | dict[str, object]) -> Call:
    names = [field.name for field in action.parameters]
    if sorted(given) != sorted(names) if isinstance(given, dict) else len(given) != len(names):
        raise LateenError(f"`{action.name}` takes ({', '.join(names)})")
    values = [given[name] for name in names] if isinstance(given, dict) else given
    return action(*map(number_of, values, action.parameters))
