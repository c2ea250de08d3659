"""Settings that a deployment takes in as data, with nothing compiled."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, TypeVar, get_args, get_origin

from pydantic import BaseModel, WrapValidator

#: Checked items of lists, by their type and then by what was typed.
Checked = dict[Any, dict[bytes, Any]]

_IS_LIVE = object()
#: Those of the last validation, and those of this one.
_checked: ContextVar[tuple[Checked, Checked] | None] = ContextVar("checked", default=None)

if TYPE_CHECKING:
    Kind = TypeVar("Kind")
    Live = Annotated[Kind, _IS_LIVE]
else:

    class Live:
        """`Live[list[Rule]]` marks a setting that only fills the NF's state."""

        def __class_getitem__(cls, kind: Any) -> Any:
            if get_origin(kind) is list:
                (item,) = get_args(kind)
                kind = list[Annotated[item, WrapValidator(partial(_check_once, id(item)))]]
            return Annotated[kind, _IS_LIVE]


def differ_in_live_alone(old: BaseModel, new: BaseModel) -> bool:
    return all(
        _IS_LIVE in field.metadata or getattr(old, name) == getattr(new, name)
        for name, field in type(old).model_fields.items()
    )


def has_live_settings(config: BaseModel) -> bool:
    return any(_IS_LIVE in field.metadata for field in type(config).model_fields.values())


@contextmanager
def reusing(earlier: Checked) -> Iterator[Checked]:
    """Within it, an item of a live list that JSON gives as it did then is the same object."""
    found: Checked = defaultdict(dict)
    token = _checked.set((defaultdict(dict, earlier), found))
    try:
        yield found
    finally:
        _checked.reset(token)


def _check_once(kind: int, given: Any, check: Callable[[Any], Any]) -> Any:
    if (checked := _checked.get()) is None or type(given) is not dict:
        return check(given)
    # Only a deployment comes here, and other starts can save the import.
    import orjson

    earlier, found = checked
    try:
        text = orjson.dumps(given)
    except TypeError:
        # It has an integer of over 64 bits.
        return check(given)
    found[kind][text] = item = earlier[kind].get(text) or check(given)
    return item
