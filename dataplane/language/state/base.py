"""What all state has in common, and how a target finds an NF's state."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass
from types import FunctionType, MethodType, ModuleType, SimpleNamespace

from dataplane.errors import LateenError
from dataplane.language.records import Record
from dataplane.language.settings import Settings

MAX_ENTRIES = 1 << 26


@dataclass
class Context:
    """What a running target tells its state."""

    seed: int
    now: int = 0


class State:
    """An object that keeps something between packets. Make it in the NF's `__init__`."""

    _context: Context | None = None

    def describe(self) -> str:
        """A few words for `lateen explain`."""
        return type(self).__name__

    def _prepare(self) -> None:
        """Build whatever lookups need, now that `__init__` has added the last rule."""

    def _start(self, context: Context) -> None:
        self._context = context

    def _refuse_if_running(self) -> None:
        if self._context is not None:
            raise LateenError(f"a {type(self).__name__} is filled in `__init__`, before it runs")


def check_size(size: int, what: str) -> int:
    if not isinstance(size, int) or not 1 <= size <= MAX_ENTRIES:
        raise LateenError(f"the size of {what} is from 1 to {MAX_ENTRIES:,}, not {size!r}")
    return size


def room_for(count: int, least: int) -> int:
    """A power of two with room for twice as many, for state that a live setting fills."""
    return max(1 << (2 * count - 1).bit_length(), least)


def find_state(nf: object) -> dict[str, State]:
    """Prepare all the state that an NF's attributes lead to, and name each by its path."""
    found: dict[str, State] = {}
    seen: set[int] = set()

    def visit(path: str, value: object) -> None:
        if id(value) in seen:
            return
        seen.add(id(value))
        if isinstance(value, State):
            if value._context is not None:
                raise LateenError(f"`{path}` is in use already. Make each NF its own state.")
            value._prepare()
            found[path] = value
        for name, child in _children(value):
            if not isinstance(child, _OPAQUE):
                visit(f"{path}.{name}" if path else name, child)

    visit("", nf)
    return found


_OPAQUE = (int, str, type, Record, Settings, FunctionType, MethodType, ModuleType)


def _children(value: object) -> Iterator[tuple[str, object]]:
    if isinstance(value, list | tuple):
        yield from ((str(index), item) for index, item in enumerate(value))
    elif isinstance(value, dict):
        yield from ((str(key), item) for key, item in value.items())
    elif isinstance(value, SimpleNamespace) or not _is_standard(type(value)):
        # The library's private attributes hold rules by the million, and no state.
        private = isinstance(value, State) and type(value).__module__.startswith("dataplane.")
        for name, child in getattr(value, "__dict__", {}).items():
            if not (private and name.startswith("_") and not isinstance(child, State)):
                yield name.lstrip("_"), child


def _is_standard(cls: type) -> bool:
    return cls.__module__.partition(".")[0] in sys.stdlib_module_names
