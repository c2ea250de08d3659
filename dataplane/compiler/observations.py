"""All that the frontend learns from an NF's objects, recorded so that it can be checked again.

The frontend is a function of the names and attributes that it reads. If reading them again, in the
same order, gives the same answers, it would make the same program. It does not matter where a
value came from: a helper module, a global, a setting or a file.
"""

import builtins
import hashlib
import linecache
import sys
from collections.abc import ItemsView, Iterable, KeysView, ValuesView
from enum import Enum
from types import BuiltinFunctionType, FunctionType, MethodType
from typing import Any

from dataplane.language.bits import Bits
from dataplane.language.packets.parts import Cell, Part
from dataplane.language.records import Record
from dataplane.language.state.base import State
from dataplane.language.state.meters import Rate
from dataplane.language.verdicts import Verdict

MISSING = object()

#: What is asked, of which objects by their numbers, and a name.
Question = tuple[str, tuple[int, ...], str]

_PLAIN = (type(None), bool, int, float, str, bytes, range, Bits)
_COLLECTIONS = (tuple, list, set, frozenset, KeysView, ValuesView, ItemsView)
#: The frontend reads these attributes of the library's objects without asking.
_INSPECTED = (
    *("kind", "name", "owner", "_name", "per_second", "burst", "reason", "_way", "size"),
    *("_key", "_value", "_blank", "_idle", "_on_expiry", "_on_import", "_on_write"),
)


class Observations:
    """Objects are numbered as they are met, beginning with those that `roots` lead to."""

    def __init__(self, roots: object) -> None:
        self.objects: list[Any] = []
        self.numbers: dict[int, int] = {}
        #: False once the program may depend on something that is not recorded.
        self.is_complete = True
        self._opaque: set[int] = set()
        self._files: dict[str, bytes] = {}
        self.answers: dict[Question | None, object] = {None: self._describe(roots)}

    def name(self, function: FunctionType, name: str) -> Any:
        """What a name that is not local means in a function."""
        return self._ask("name", [function], name)

    def inherited(self, classes: Iterable[type], name: str) -> Any:
        """What the first of these classes that defines a name holds under it."""
        return self._ask("inherited", [*classes], name)

    def attribute(self, owner: object, name: str) -> Any:
        return self._ask("attribute", [owner], name)

    def truth(self, value: object) -> bool:
        return self._ask("truth", [value], "")  # type: ignore[no-any-return]

    def note_use(self, value: object) -> None:
        """Python has been run on it, which may have looked at more than is recorded."""
        if isinstance(value, (dict, *_COLLECTIONS)):
            for item in value.items() if isinstance(value, dict) else value:
                self.note_use(item)
        elif id(value) in self._opaque:
            self.is_complete = False

    def agree_with(self, answers: dict[Question | None, object]) -> bool:
        """Ask another compilation's questions, up to the first that has another answer."""
        for question, answer in answers.items():
            if question:
                verb, subjects, name = question
                try:
                    self._ask(verb, [self.objects[number] for number in subjects], name)
                except Exception:
                    # The frontend will meet it too, and say where.
                    return False
            if self.answers[question] != answer:
                return False
        return True

    def _ask(self, verb: str, subjects: list[Any], name: str) -> Any:
        found = _look_up(verb, subjects, name)
        if all(id(subject) in self.numbers for subject in subjects):
            question = verb, tuple(self.numbers[id(subject)] for subject in subjects), name
            if question not in self.answers:
                self.answers[question] = self._describe(found)
            elif not isinstance(found, (*_PLAIN, MethodType)) and id(found) not in self.numbers:
                # A property that makes a new object each time.
                self.is_complete &= isinstance(found, BuiltinFunctionType) or found is MISSING
        elif not all(map(_is_made_by_frontend, subjects)):
            self.is_complete = False
        return found

    def _describe(self, value: Any) -> object:
        """Equal for two values only if the frontend cannot tell them apart without asking."""
        if type(value) in _PLAIN:
            return type(value).__name__, value
        if value is MISSING:
            return None
        if id(value) not in self.numbers:
            self.numbers[id(value)] = len(self.objects)
            self.objects.append(value)
            kind = None if value is type else self._describe(type(value))
            return kind, [self._describe(part) for part in self._parts_of(value)]
        return self.numbers[id(value)]

    def _parts_of(self, value: Any) -> Iterable[object]:
        match value:
            case type():
                names = value.__module__, value.__qualname__, *value.__mro__[1:]
                if not issubclass(value, Record):
                    return names
                actions = getattr(value, "_actions", ())
                return *names, value._fields, value._defaults, actions, value.__init__
            case FunctionType():
                code, defaults = value.__code__, (value.__defaults__, value.__kwdefaults__)
                place = code.co_filename, code.co_firstlineno, code.co_name, value.__name__
                return *place, value.__module__, self._source_of(value), *defaults
            case MethodType():
                return value.__func__, value.__self__
            case BuiltinFunctionType():
                return value.__name__, value.__self__
            case staticmethod() | classmethod():
                return [value.__func__]
            case property():
                return value.fget, value.fset
            case Record():
                return [getattr(value, name) for name in value._fields]
            case dict():
                return [part for pair in value.items() for part in pair]
            case Enum():
                return value.name, value.value
            case Cell() | Part() | State() | Rate() | Verdict():
                layout = getattr(value, "_layout", None)
                return layout and layout.kind, *map(vars(value).get, _INSPECTED)
        if isinstance(value, _COLLECTIONS):
            return value
        if isinstance(value, int | float | str | bytes):
            return value.__getnewargs__()
        self._opaque.add(id(value))
        return ()

    def _source_of(self, function: FunctionType) -> bytes:
        file = function.__code__.co_filename
        if file not in self._files:
            text = "".join(linecache.getlines(file, function.__globals__))
            self._files[file] = hashlib.sha256(text.encode(errors="replace")).digest()
        return self._files[file]


def _look_up(verb: str, subjects: list[Any], name: str) -> Any:
    match verb, subjects:
        case "inherited", classes:
            return next((vars(cls)[name] for cls in classes if name in vars(cls)), MISSING)
        case "attribute", [owner]:
            return getattr(owner, name, MISSING)
        case "name", [function] if name in function.__code__.co_freevars:
            return function.__closure__[function.__code__.co_freevars.index(name)].cell_contents
        case "name", [function]:
            return function.__globals__.get(name, vars(builtins).get(name, MISSING))
    return bool(subjects[0])


def _is_made_by_frontend(value: object) -> bool:
    """Such a value holds only what was recorded, and its class is Python's or the language's."""
    if isinstance(value, Record):
        return True
    module = (value if isinstance(value, type | FunctionType) else type(value)).__module__
    return module.startswith("dataplane.") or module.partition(".")[0] in sys.stdlib_module_names
