"""An NF's settings, read the way people type them."""

import os
import re
from collections.abc import Callable, Sequence, Set
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache, partial
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network
from pathlib import Path
from socket import AF_INET, inet_pton
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
    ValidationInfo,
    model_validator,
)
from pydantic.functional_validators import BeforeValidator

from dataplane.errors import did_you_mean
from dataplane.language.bits import Bits
from dataplane.language.packets.numbers import Protocol

_MULTIPLES = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "ki": 2**10, "mi": 2**20, "gi": 2**30}
_SECONDS = {"": "1", "ms": "0.001", "s": "1", "m": "60", "min": "60", "h": "3600", "d": "86400"}
_COLLECTIONS = (list, set, frozenset, Sequence, Set)
_ITEM, _HYPHEN = re.compile(r"[^,;\s]+"), re.compile(r"\s*-\s*")
_QUANTITY = re.compile(r"\s*(\d[\d_]{0,30}(?:\.\d{1,30})?)\s*([a-z]*)\s*")


def _count(given: Any) -> Any:
    if isinstance(given, bool):
        raise ValueError("expected a number")
    match = _QUANTITY.fullmatch(given.lower()) if isinstance(given, str) else None
    return Decimal(match[1]) * _MULTIPLES[match[2]] if match and match[2] in _MULTIPLES else given


def _duration(given: Any) -> Any:
    if not isinstance(given, str | bool):
        return given
    text = str(given).lower()
    parts = _QUANTITY.findall(text)
    if _QUANTITY.sub("", text) or not parts or any(unit not in _SECONDS for _, unit in parts):
        raise ValueError("expected a duration such as 30, 500ms, 5m or 2h4m")
    if len(parts) > 1 and not all(unit for _, unit in parts):
        raise ValueError("each part of a duration needs its unit, as in 2h4m")
    return float(sum(Decimal(number) * Decimal(_SECONDS[unit]) for number, unit in parts))


def _port_range(given: Any) -> range:
    if isinstance(given, range):
        given = _show_ports(given)
    match = re.fullmatch(r"\s*(\d{1,5})\s*(?:(?:-|:|\.\.|\u2013)\s*(\d{1,5}))?\s*", str(given))
    if not match or not int(match[1]) <= int(match[2] or match[1]) <= 0xFFFF:
        raise ValueError("expected a port, or a range such as 1024-65535")
    return range(int(match[1]), int(match[2] or match[1]) + 1)


def _show_ports(ports: range) -> str:
    return f"{ports.start}-{ports.stop - 1}"


def _protocol(given: Any) -> int:
    text = str(given).strip().upper()
    if text in Protocol.__members__:
        return Protocol[text]
    if text.isdecimal() and int(text) < 256:
        return int(text)
    names = (name.lower() for name in Protocol.__members__)
    raise ValueError(f"expected a protocol's name or number. {did_you_mean(text, names)}")


def _address(given: Any) -> IPv4Address | IPv6Address:
    text = str(given).strip().removeprefix("[").removesuffix("]")
    if "%" in text:
        raise ValueError("packets carry no zone, so leave out the % and what follows it")
    # The stricter classes say what is wrong with the text, which `ip_address` does not.
    host = IPv6Address(text) if text.count(":") > 1 else IPv4Address(text.removesuffix("/32"))
    return getattr(host, "ipv4_mapped", None) or host


def _prefix(given: Any) -> IPv4Network | IPv6Network:
    text = str(given).strip()
    host, _, length = text.partition("/")
    if length.isdecimal():
        # The C library reads an address in a third of the time, but cannot say what is wrong.
        with suppress(OSError, ValueError):
            return IPv4Network((inet_pton(AF_INET, host), int(length)))
    return IPv6Network(text) if text.count(":") > 1 else IPv4Network(text)


class FileSetting(NamedTuple):
    """A file that a setting names. Only one that `is_input` is copied into a deployment."""

    key: str
    path: str
    is_input: bool


#: The context of a validation. It is shown each file, and returns the path to open.
FileResolver = Callable[[FileSetting], str]


def _file(path: str, info: ValidationInfo, *, is_input: bool) -> str:
    if path and callable(info.context):
        path = info.context(FileSetting(info.field_name or "", path, is_input))
    return os.path.expanduser(path)  # noqa: PTH111


def _as_text(given: Any) -> Any:
    return str(given) if isinstance(given, Path) else given


#: A file to read. The client sends it to the daemon, and a deployment keeps its own copy.
InputFile = Annotated[str, BeforeValidator(_as_text), AfterValidator(partial(_file, is_input=True))]
#: A file to read or write on the machine that runs the NF.
HostFile = Annotated[str, BeforeValidator(_as_text), AfterValidator(partial(_file, is_input=False))]
#: An IPv4 or IPv6 address, and a prefix of either.
IpAddress = Annotated[IPv4Address | IPv6Address, PlainValidator(_address), PlainSerializer(str)]
IpPrefix = Annotated[IPv4Network | IPv6Network, PlainValidator(_prefix), PlainSerializer(str)]
#: Seconds, also written as `500ms`, `5m` or `2h4m`.
Duration = Annotated[float, BeforeValidator(_duration), Field(ge=0.001, le=24 * 86400)]
Port = Annotated[int, BeforeValidator(_count), Field(ge=1, le=0xFFFF)]
#: One port, or `first-last`, as a `range`.
PortRange = Annotated[range, PlainValidator(_port_range), PlainSerializer(_show_ports)]
#: One of the NF's own ports, by its role or its number.
PortName = Annotated[
    str, BeforeValidator(lambda given: str(given) if type(given) is int else given)
]
#: An IP protocol by name (`tcp`) or number.
ProtocolNumber = Annotated[int, PlainValidator(_protocol)]


class Settings(BaseModel):
    """The base of an NF's `Config`: a frozen pydantic model that refuses unknown keys."""

    model_config = ConfigDict(frozen=True, validate_default=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _read_as_typed(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        names, tidy = _tidiers_of(cls), {}
        for key, value in given.items():
            if (spelling := key_spelling(key)) not in names:
                hint = did_you_mean(str(key), cls.model_fields)
                raise ValueError(f"there is no setting `{key}`. {hint}")
            name, read = names[spelling]
            if name in tidy:
                raise ValueError(f"`{name}` is given twice")
            tidy[name] = read(value)
        return tidy


def key_spelling(key: object) -> str:
    """The form in which keys are compared: `UDP-Timeout` is `udp_timeout`."""
    return _spelling(str(key))


@lru_cache(maxsize=1024)
def _spelling(key: str) -> str:
    return re.sub(r"[-\s]+", "_", key.strip().lower())


@lru_cache(maxsize=1024)
def _tidiers_of(model: type[BaseModel]) -> dict[str, tuple[str, Callable[[Any], Any]]]:
    """By each key's spelling. A list of rules has the same fields ten thousand times."""
    fields = model.model_fields.items()
    return {key_spelling(name): (name, _tidier(field.annotation)) for name, field in fields}


def _tidier(expected: Any) -> Callable[[Any], Any]:
    origin, arguments = get_origin(expected), get_args(expected)
    if origin is Annotated:
        return _tidier(arguments[0])
    if origin in (Union, UnionType) and len(arguments) == 2 and NoneType in arguments:
        present = _tidier(next(argument for argument in arguments if argument is not NoneType))
        return lambda value: None if value is None else present(value)
    if origin in _COLLECTIONS or (origin is tuple and arguments[1:] == (...,)):
        item, each = arguments[0], _tidier(arguments[0])
        is_text = (get_args(item)[0] if get_origin(item) is Annotated else item) in (str, Path)
        return lambda value: [*map(each, _as_list(value, is_text=is_text))]
    if origin is Literal:
        choices = {key_spelling(choice): choice for choice in arguments}
        return lambda value: choices.get(key_spelling(value), value)
    if getattr(expected, "__module__", "") == "ipaddress":
        # As text, because `ipaddress` would read the number 10 as 0.0.0.10.
        return lambda value: value if isinstance(value, dict | list) else str(value).strip()
    if expected is int or isinstance(expected, Bits):
        return lambda value: str(value) if isinstance(value, bool) else _count(value)
    return lambda value: value


def _as_list(value: Any, *, is_text: bool) -> list[Any]:
    if not isinstance(value, str):
        items = value if isinstance(value, list | tuple | Set) else [value]
        return [item for item in items if item is not None]
    if is_text:
        # Spaces, hyphens and semicolons belong to text.
        return [item.strip() for item in value.split(",") if item.strip()]
    return _ITEM.findall(_HYPHEN.sub("-", value))
