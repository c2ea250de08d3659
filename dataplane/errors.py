"""The errors that a user can cause and mend, and words for their messages."""

from collections.abc import Iterable
from difflib import get_close_matches


class LateenError(Exception):
    """A mistake in an NF, a setting or a file. Its text says what, where and what to do."""


class UnsupportedError(LateenError):
    """This process lacks a privilege, or this machine a feature. The text names it."""


class NotFoundError(LateenError):
    """A request names something that does not exist."""


class NoRoomError(LateenError):
    """A change of live settings does not fit the code or the state that is running."""


def size_text(count: float) -> str:
    for unit in ("B", "KiB", "MiB"):
        if count < 1024:
            return f"{count:.0f} {unit}" if unit == "B" else f"{count:.1f} {unit}"
        count /= 1024
    return f"{count:.1f} GiB"


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest valid spelling, or else lists the choices."""
    valid = sorted(choices)
    if nearest := get_close_matches(word.lower(), valid, n=1):
        return f"Did you mean `{nearest[0]}`?"
    return f"Choose from: {', '.join(valid)}." if valid else "There are none to choose from."
