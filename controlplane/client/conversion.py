"""From the API's messages to the client's results."""

from dataclasses import fields
from typing import Any, TypeVar

Result = TypeVar("Result")


def result_of(kind: type[Result], message: Any, **converted: Any) -> Result:
    """The other fields are as they are in the message."""
    plain = (field.name for field in fields(kind) if field.name not in converted)  # type: ignore[arg-type]
    return kind(**{name: getattr(message, name) for name in plain}, **converted)
