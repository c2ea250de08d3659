"""From the API's messages to the client's results."""

from dataclasses import fields
from functools import cache
from typing import Any, TypeVar

Result = TypeVar("Result")


def result_of(kind: type[Result], message: Any, **converted: Any) -> Result:
    """The other fields are as they are in the message."""
    any_kind: Any = kind
    plain = {name: getattr(message, name) for name in _names_of(any_kind) if name not in converted}
    return kind(**plain, **converted)


@cache
def _names_of(kind: Any) -> list[str]:
    return [field.name for field in fields(kind)]
