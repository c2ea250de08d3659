"""Records: named groups of integers, used as keys, values and table entries."""

import inspect
import re
from collections.abc import Iterator
from typing import Any, ClassVar, TypeAlias, get_args

from dataplane.errors import LateenError, did_you_mean
from dataplane.language.bits import Bits, bits

Kind: TypeAlias = "Bits | type[Record]"

MAX_FIELDS = 256


def kind_of(declared: Any, role: str) -> Kind:
    """Check that `declared` is a type which state can hold."""
    if declared is bool:
        return bits(1)  # type: ignore[no-any-return]
    if isinstance(declared, Bits) or (isinstance(declared, type) and issubclass(declared, Record)):
        return declared
    name = getattr(declared, "__name__", declared)
    raise LateenError(f"{role} needs a fixed-width type such as u32, or a Record, not {name}")


def declared_fields(cls: type) -> dict[str, Any]:
    """The annotations in a class's own body, less its class variables."""
    return {
        # `Annotated[int, bits(n)]` is `bits(n)` in a form that type checkers accept.
        name: get_args(annotation)[-1] if hasattr(annotation, "__metadata__") else annotation
        for name, annotation in inspect.get_annotations(cls, eval_str=True).items()
        if not re.match(r"typing\.ClassVar\b", repr(annotation))
    }


class Record:
    """A group of fields that default to zero. Only a table's entry can be changed in place."""

    _fields: ClassVar[dict[str, Kind]] = {}
    _defaults: ClassVar[dict[str, Any]] = {}

    def __init_subclass__(cls) -> None:
        for name in vars(cls).keys() & {"__eq__", "__ne__", "__bool__", "__len__", "__setattr__"}:
            raise LateenError(f"a record cannot define `{name}`: write an ordinary method")
        fields: dict[str, Kind] = {}
        for base in reversed(cls.__bases__):
            fields |= getattr(base, "_fields", {})
        for name, declared in declared_fields(cls).items():
            fields[name] = kind_of(declared, f"{cls.__name__}.{name}")
        cls._fields = fields
        if sum(1 for _ in scalars(cls)) > MAX_FIELDS:
            raise LateenError(f"{cls.__name__} has more than {MAX_FIELDS} fields")
        cls._defaults = {
            name: convert(kind, getattr(cls, name, 0 if isinstance(kind, Bits) else kind()))
            for name, kind in fields.items()
        }

    def __init__(self, /, *values: Any, **named: Any) -> None:
        for name, value in self._bind(values, named).items():
            vars(self)[name] = convert(self._fields[name], value)

    @classmethod
    def _bind(cls, values: tuple[Any, ...], named: dict[str, Any]) -> dict[str, Any]:
        if len(values) > len(cls._fields):
            raise LateenError(f"{cls.__name__} has {len(cls._fields)} fields, not {len(values)}")
        given = dict(zip(cls._fields, values, strict=False))
        for name in named:
            if name not in cls._fields:
                hint = did_you_mean(name, cls._fields)
                raise LateenError(f"{cls.__name__} has no field `{name}`. {hint}")
            if name in given:
                raise LateenError(f"{cls.__name__} is given `{name}` twice")
        return cls._defaults | given | named

    def __setattr__(self, name: str, value: Any) -> None:
        if "_slot" not in vars(self) or name not in self._fields:
            raise LateenError(f"`{name}` cannot be changed here: build a new {type(self).__name__}")
        vars(self)[name] = convert(self._fields[name], value)

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and flatten(other) == flatten(self)

    def __hash__(self) -> int:
        return hash(flatten(self))

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={getattr(self, name)}" for name in self._fields)
        return f"{type(self).__name__}({fields})"


def record_type(name: str, /, **fields: Any) -> Any:
    return type(name, (Record,), {"__annotations__": fields})


def convert(kind: Kind, value: Any) -> Any:
    """`value` as an unchanging value of `kind`."""
    if isinstance(kind, Bits):
        return kind.convert(value)
    if type(value) is not kind:
        raise LateenError(f"expected a {kind.__name__}, not {value!r}")
    return unflatten(kind, iter(flatten(value))) if "_slot" in vars(value) else value


def convert_exactly(kind: Kind, value: Any) -> Any:
    """As `convert`, for setting state up: a number that does not fit is a mistake there."""
    converted = convert(kind, value)
    if isinstance(value, int) and converted != value:
        raise LateenError(f"{value} does not fit {kind}")
    return converted


def scalars(kind: Kind, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Bits]]:
    """The integers in a type, each with the field names that lead to it."""
    if isinstance(kind, Bits):
        yield path, kind
    else:
        for name, field in kind._fields.items():
            yield from scalars(field, (*path, name))


def flatten(value: Any) -> tuple[int, ...]:
    """The integers in a value, in the order of `scalars`."""
    if not isinstance(value, Record):
        return (value,)
    numbers: list[int] = []
    for name, kind in value._fields.items():
        numbers += (getattr(value, name),) if type(kind) is Bits else flatten(getattr(value, name))
    return tuple(numbers)


def unflatten(kind: Kind, numbers: Iterator[int]) -> Any:
    """The inverse of `flatten`."""
    if isinstance(kind, Bits):
        return next(numbers)
    record = object.__new__(kind)
    vars(record).update({name: unflatten(field, numbers) for name, field in kind._fields.items()})
    return record


def name_of(kind: Kind) -> str:
    return kind.name if isinstance(kind, Bits) else kind.__name__
