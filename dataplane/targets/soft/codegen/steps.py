"""The functions that parse a packet and run part of an NF on it, by the packet's kind of frame."""

from typing import NamedTuple

from dataplane.compiler import ir
from dataplane.targets.soft.codegen.code import Code, call
from dataplane.targets.soft.codegen.functions import Kinds, context_arguments
from dataplane.targets.soft.codegen.symbols import Symbols

_PARAMETERS = ["s", "descriptor"]


class Step(NamedTuple):
    """What to run behind each shortcut through the parser, and behind the parser itself."""

    common: list[ir.Function | None]
    other: ir.Function | None
    #: Whether it records each packet's kind for later steps, or relies on such a record.
    notes_kind: bool = False
    is_told_kind: bool = False
    has_result: bool = False

    @property
    def functions(self) -> list[ir.Function]:
        return [function for function in (*self.common, self.other) if function]


class StepWriter:
    """A shortcut's code is inlined, so that its frame lives in registers and its offsets fold.

    Other frames share one out-of-line parser, and a frame in memory.
    """

    def __init__(self, code: Code, symbols: Symbols, kinds: Kinds, program: ir.Program) -> None:
        self._code = code
        self._symbols = symbols
        self._kinds = kinds
        self._program = program

    def write(self, name: str, step: Step) -> None:
        code = self._code
        if step.other:
            with code.function("cold", f"{name}_any", _PARAMETERS, "int"):
                self._begin()
                with code.block(f"if {self.call(self._program.parse)}"):
                    self._finish(step, step.other)
                code.line("return 0")
        with code.function("inline", name, _PARAMETERS, "int"):
            shortcuts = zip(self._program.host_shortcuts, step.common, strict=True)
            for kind, (shortcut, function) in enumerate(shortcuts, 1):
                if function or step.other:
                    self._write_shortcut(step, kind, shortcut, function)
            if step.notes_kind:
                code.line("note_frame_kind(s, 0)")
            code.line(f"return {name}_any(s, descriptor)" if step.other else "return 0")

    def call(self, function: ir.Function, *arguments: str) -> str:
        context = context_arguments(self._kinds[function])
        return call(self._symbols.function(function), *context, *arguments)

    def _write_shortcut(
        self, step: Step, kind: int, shortcut: ir.Function, function: ir.Function | None
    ) -> None:
        code = self._code
        self._begin()
        test = f"usually(frame_kind(s) == {kind})" if step.is_told_kind else self.call(shortcut)
        with code.block(f"if {test}"):
            if step.is_told_kind:
                with code.block(f"if not {self.call(shortcut)}"):
                    code.line("unreachable()")
            code.line(f"p[AT_LEAST] = {self._program.shortcuts[shortcut].size}")
            if step.notes_kind:
                code.line(f"note_frame_kind(s, {kind})")
            self._finish(step, function)

    def _begin(self) -> None:
        self._code.line("p = stack_words(FRAME_WORDS)")
        self._code.line("begin(p, descriptor, load64(s, NOW))")

    def _finish(self, step: Step, function: ir.Function | None) -> None:
        if function:
            self._code.line("result = " * step.has_result + self.call(function))
            if ir.Resize in self._kinds[function]:
                self._code.line("note_new_size(p, descriptor)")
        self._code.line("return result" if step.has_result else "return 0")
