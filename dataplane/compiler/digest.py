"""A hash of some IR, by which the code that is generated from it is cached."""

import hashlib
from collections.abc import Mapping
from typing import Any

from dataplane.compiler import ir
from dataplane.language.state.base import State

#: Each is written out once, and by its number after that.
_NUMBERED = ir.Node | ir.Function | ir.Cell | ir.Header


def digest_of_program(program: ir.Program) -> str:
    callbacks = [*program.on_expiry], [*program.on_import], [*program.on_write]
    parts = [program.inputs, program.roots, program.tables, *callbacks, program.has_ways]
    return digest_of(parts, program.states)


def digest_of(parts: list[Any], states: Mapping[str, State]) -> str:
    words: list[object] = []
    numbers: dict[object, int] = {state: number for number, state in enumerate(states.values())}

    def visit(value: Any) -> None:
        if isinstance(value, State):
            words.append(numbers[value])
        elif isinstance(value, _NUMBERED):
            is_new = value not in numbers
            words.append(numbers.setdefault(value, len(numbers)))
            if is_new:
                words.append(type(value).__name__)
                for name, part in vars(value).items():
                    words.append(name)
                    # A place in the source matters only if it is the library's, which is inlined.
                    visit(part.in_library if name == "at" else part)
        elif type(value) in (list, ir.Inputs):
            words.append("[")
            for item in value:
                visit(item)
            words.append("]")
        else:
            words.append(value)

    visit(parts)
    return hashlib.sha256(repr(words).encode()).hexdigest()
