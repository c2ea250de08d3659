"""The steps of a burst: each parses a packet, and runs part of an NF by the kind of its frame."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from dataplane.compiler import ir
from dataplane.compiler.fast_paths import FastPath, FastPaths
from dataplane.compiler.lookahead import look_ahead
from dataplane.compiler.variants import variant_for
from dataplane.targets.soft.codegen.code import Code, call
from dataplane.targets.soft.codegen.functions import Kinds, context_arguments
from dataplane.targets.soft.codegen.symbols import Symbols
from dataplane.targets.soft.codegen.tables import KINDS, has_room_for_key

if TYPE_CHECKING:
    from dataplane.compiler.sharding.plan import Sharding

_PARAMETERS = ["s", "descriptor", "row"]

#: What to run behind each family of shortcuts, and under None behind the full parser.
Step = dict[str | None, ir.Function | None]


class Steps:
    """Without `optimised`, every packet takes the full parser and nothing looks ahead."""

    def __init__(self, program: ir.Program, sharding: "Sharding | None", optimised: bool) -> None:
        families = dict.fromkeys(kind.family for kind in program.host_shortcuts.values())
        self.run: Step = {None: program.run}
        self.ahead: Step = {}
        self.further: Step = {}
        self.needs: Step = {}
        self.fast: dict[str | None, list[FastPath]] = {}
        if sharding:
            self.needs = dict.fromkeys([None, *(families if optimised else ())], sharding.steer)
        if program.variants:
            # Looking ahead would set the probes off twice.
            self.run |= {family: program.variants[family] for family in families}
        elif optimised:
            self.run |= {family: variant_for(program, family) for family in families}
            if first := look_ahead(program.run, past_lookups=False):
                self.ahead[None] = first
                for family in families:
                    self._look_ahead(program, family)

    def functions(self) -> Iterator[ir.Function]:
        for step in (self.ahead, self.further, self.run, self.needs):
            yield from filter(None, step.values())
        yield from (path.run for paths in self.fast.values() for path in paths)

    def _look_ahead(self, program: ir.Program, family: str) -> None:
        variant = self.run[family]
        assert variant is not None
        fast = FastPaths(program, family, variant)
        self.fast[family] = fast.paths
        self.ahead[family] = look_ahead(fast.marked, past_lookups=False, fast_paths=fast.numbers())
        self.further[family] = look_ahead(variant, past_lookups=True)


class StepWriter:
    """A shortcut's code is inlined, so that its frame lives in registers and its offsets fold.

    Other frames share one out-of-line parser, and a frame in memory.
    """

    def __init__(self, code: Code, symbols: Symbols, kinds: Kinds, program: ir.Program) -> None:
        self._code, self._symbols, self._kinds, self._program = code, symbols, kinds, program
        #: By their kinds of frame, which count from 1.
        self._shortcuts = dict(enumerate(program.host_shortcuts, 1))
        assert len(self._shortcuts) < KINDS

    def write(self, steps: Steps) -> None:
        for name, fact in ("is_deployed", self._program.is_durable), ("looks_ahead", steps.ahead):
            with self._code.function("inline", name, [], "int"):
                self._code.line(f"return {int(bool(fact))}")
        self._write_look_ahead(steps.ahead)
        with self._code.function("inline", "look_further", _PARAMETERS, "int"):
            self._by_noted_kind(steps.further)
            self._code.line("return 0")
        if steps.needs:
            self._write_parsing("needs", steps.needs)
        fast = [
            (kind, number, path)
            for kind in self._shortcuts
            for number, path in enumerate(steps.fast.get(self._family(kind), ()), 1)
            if has_room_for_key(self._symbols.arena.tables[path.lookup.state])
        ]
        if steps.ahead:
            self._write_any("run", steps.run)
            with self._code.function("outline" if fast else "inline", "run", _PARAMETERS, "int"):
                self._code.line("enter_row(s, row)")
                self._by_noted_kind(steps.run)
                self._code.line("return run_any(s, descriptor, row)")
        else:
            self._write_parsing("run", steps.run)
        self._write_execute(fast, looks_ahead=bool(steps.ahead))

    def call(self, function: ir.Function, *arguments: str) -> str:
        context = context_arguments(self._kinds[function])
        return call(self._symbols.function(function), *context, *arguments)

    def _write_parsing(self, name: str, step: Step) -> None:
        code = self._code
        self._write_any(name, step)
        with code.function("inline", name, _PARAMETERS, "int"):
            for kind, shortcut in self._shortcuts.items():
                if self._family(kind) in step:
                    self._begin()
                    with code.block(f"if {self.call(shortcut)}"):
                        self._note_size(kind)
                        self._finish(step[self._family(kind)])
            code.line(f"return {name}_any(s, descriptor, row)")

    def _write_look_ahead(self, step: Step) -> None:
        code = self._code
        if step:
            self._write_any("look_ahead", step, "bit")
        with code.function("inline", "look_ahead", [*_PARAMETERS, "bit"], "int"):
            for kind, shortcut in self._shortcuts.items() if step else ():
                self._begin()
                with code.block(f"if usually({self.call(shortcut)})"):
                    self._note_size(kind)
                    code.line(f"p[OWN_ROW], p[OWN_BIT], p[OWN_PATH] = row, bit, {kind}")
                    if function := step[self._family(kind)]:
                        code.line(self.call(function))
                    code.line("note_path(row, p[OWN_PATH])")
                    code.line("return 0")
            if step:
                code.line("note_path(row, 0)")
                code.line("look_ahead_any(s, descriptor, row, bit)")
            code.line("return 0")

    def _write_execute(self, fast: list[tuple[int, int, FastPath]], *, looks_ahead: bool) -> None:
        """Each fast path has a loop, since the packets of a burst mostly come from one side."""
        code, is_traced = self._code, self._symbols.arena.trace != 0
        with (
            code.function("outline", "execute", _PARAMETERS, "None"),
            code.block("while descriptor != load64(s, BURST_END)"),
        ):
            code.line("first = row")
            for kind, number, path in fast:
                with code.block(f"while usually(path_of(row) == {kind + KINDS * number})"):
                    self._fast_path(kind, path)
            with code.block("if row == first"):
                self._arrive(looks_ahead=looks_ahead)
                self._log_arrival()
                if is_traced:
                    code.line("begin_trace(s, TRACE, descriptor)")
                code.line("result = run(s, descriptor, row)")
                if is_traced:
                    code.line("end_trace(s, TRACE)")
                self._depart()

    def _fast_path(self, kind: int, path: FastPath) -> None:
        code, lookup = self._code, path.lookup
        table = self._symbols.table(lookup.state, lookup.side)
        self._arrive(looks_ahead=True)
        with code.block(f"if rarely(has_saved_key(s, {table}, row) == 0)"):
            code.line("break")
        code.line("entry = load64(row, ENTRY)")
        self._begin()
        self._assume(kind)
        expires = lookup.state in self._symbols.arena.expiring
        if expires and self._program.is_durable:
            shortcut = self._program.shortcuts[self._shortcuts[kind]]
            frame = shortcut.start, int(shortcut.family == "ipv6")
            code.line(call("check_stamp", "s", table, "entry", "descriptor", *frame))
        else:
            self._log_arrival()
        if expires and lookup.refresh:
            code.line(f"refresh(s, {table}, entry)")
        if ir.Lookup in self._kinds[path.run]:
            code.line("enter_row(s, row)")
        code.line(f"p[{self._symbols.cell(path.found)}] = entry")
        self._run(path.run)
        self._depart()

    def _arrive(self, *, looks_ahead: bool) -> None:
        if looks_ahead:
            self._code.line("fetch_ahead(row)")
        if not self._program.is_durable:
            self._code.line("arrive(s, descriptor)")
        if self._program.has_ways:
            self._code.line("clear_way(descriptor)")

    def _depart(self) -> None:
        self._code.line("commit(s, JOURNAL)")
        if self._program.has_ways:
            self._code.line("result = note_way(descriptor, result)")
        self._code.line("depart(s, descriptor, result)")
        self._code.line("descriptor, row = descriptor + DESCRIPTOR_SIZE, row + ROW_SIZE")

    def _by_noted_kind(self, step: Step) -> None:
        """A family's shortcuts share one copy of its code."""
        code = self._code
        for family, function in step.items():
            kinds = [kind for kind in self._shortcuts if self._family(kind) == family]
            if function and kinds:
                tests = [f"path_of(row) & {KINDS - 1} == {kind}" for kind in kinds]
                with code.block(f"if {' or '.join(tests)}"):
                    self._begin()
                    for place, (kind, test) in enumerate(zip(kinds, tests, strict=True)):
                        with code.block(f"{'elif' if place else 'if'} {test}"):
                            self._assume(kind)
                    self._finish(function)

    def _write_any(self, name: str, step: Step, *bit: str) -> None:
        with self._code.function("cold", f"{name}_any", [*_PARAMETERS, *bit], "int"):
            self._begin()
            if bit:
                self._code.line("p[OWN_ROW], p[OWN_BIT] = row, bit")
            with self._code.block(f"if {self.call(self._program.parse)}"):
                self._finish(step[None])
            self._code.line("return 0")

    def _log_arrival(self) -> None:
        if self._program.is_durable:
            self._code.line("log_arrival(s, descriptor, 0, 0)")

    def _family(self, kind: int) -> str:
        return self._program.shortcuts[self._shortcuts[kind]].family

    def _begin(self) -> None:
        self._code.line("p = stack_words(FRAME_WORDS)")
        self._code.line("begin(p, descriptor, load64(s, NOW))")

    def _assume(self, kind: int) -> None:
        with self._code.block(f"if not {self.call(self._shortcuts[kind])}"):
            self._code.line("unreachable()")
        self._note_size(kind)

    def _note_size(self, kind: int) -> None:
        self._code.line(f"p[AT_LEAST] = {self._program.shortcuts[self._shortcuts[kind]].size}")

    def _run(self, function: ir.Function) -> None:
        self._code.line("result = " * function.result_count + self.call(function))
        if ir.Resize in self._kinds[function]:
            self._code.line("note_new_size(p, descriptor)")

    def _finish(self, function: ir.Function | None) -> None:
        assert function is not None
        self._run(function)
        self._code.line("return result" if function.result_count else "return 0")
