"""The functions that bind the runtime's table code to one table's geometry and key length."""

from collections.abc import Callable

from dataplane.compiler import ir
from dataplane.targets.soft.codegen.code import Code, call
from dataplane.targets.soft.codegen.symbols import Symbols


class TableWriter:
    def __init__(self, code: Code, symbols: Symbols, table: ir.Table, side: int) -> None:
        self.code = code
        self.geometry = symbols.arena.tables[table]
        self.table = symbols.table(table, side)
        self.name: Callable[[str], str] = lambda verb: symbols.operation(verb, table, side)
        self.key = [f"key{word}" for word in range(self.geometry.key_words)]
        # A hint is always an entry of this worker, so only a search asks who holds the key.
        self._total = ["total"] * symbols.is_held(table)
        self._arena = symbols.arena_for("total") if self._total else "s"
        self._holder = "arena_with(s, entry)" if self._total else "s"
        self._first_word = side * self.geometry.key_words

    def write_find(self) -> None:
        with self.code.function("cold", self.name("search"), ["s"], "int"):
            self.code.line(f"return search(s, {self.table})")
        with self.code.function("inline", self.name("find"), ["s", *self.key, *self._total], "int"):
            self._try_hint("entry")
            self._stage(self.key)
            self.code.line(f"return {self.name('search')}({self._arena})")

    def write_anticipate(self) -> None:
        with self.code.function("inline", self.name("anticipate"), ["s", *self.key], "None"):
            self.code.line(call("anticipate", "s", self.table, self._hash()))

    def write_await(self) -> None:
        with self.code.function("inline", self.name("await"), ["s", *self.key], "tuple[int, int]"):
            self._try_hint("entry, 0")
            self.code.line(f"digest = {self._hash()}")
            with self.code.block(f"if was_anticipated(s, {self.table}, digest)"):
                self.code.line("return 0, 0")
            self.code.line(call("anticipate", "s", self.table, "digest"))
            self.code.line("return 0, 1")

    def write_insert_staged(self) -> None:
        with self.code.function("cold", self.name("insert_staged"), ["s", "idle"], "int"):
            self.code.line(f"return insert(s, {self.table}, idle)")

    def write_insert(self) -> None:
        keys = [f"key{word}" for word in range(self.geometry.sides * self.geometry.key_words)]
        with self.code.function("inline", self.name("insert"), ["s", *keys, *self._total], "int"):
            self._stage(keys)
            idle = f"{self.table}.default_idle"
            self.code.line(f"return {call(self.name('insert_staged'), self._arena, idle)}")

    def write_remove(self) -> None:
        with self.code.function("cold", self.name("remove"), ["s", "entry"], "None"):
            self.code.line(call("remove", self._holder, self.table, "entry"))

    def write_set_idle(self) -> None:
        with self.code.function("cold", self.name("set_idle"), ["s", "entry", "idle"], "None"):
            self.code.line(call("set_idle", self._holder, self.table, "entry", "idle"))

    def _try_hint(self, result: str) -> None:
        self.code.line(f"entry = hinted(s, {self.table})")
        words = enumerate(self.key, self._first_word)
        tests = [f"load64(entry, {8 * word}) == {key}" for word, key in words]
        with self.code.block(f"if {' and '.join(tests)} and is_live({self.table}, entry)"):
            with self.code.block("if entry == 0"):
                self.code.line("unreachable()")
            self.code.line(f"return {result}")

    def _stage(self, keys: list[str]) -> None:
        for word, key in enumerate(keys):
            self.code.line(call("stage", self._arena, word, key))

    def _hash(self) -> str:
        """As `index.hash_at`, for a key that is in registers."""
        digest, words = "load64(s, SEED)", [*self.key, "0"]
        for first in range(0, len(self.key), 2):
            digest = call("mix", "s", digest, *words[first : first + 2])
        return digest
