"""The functions that bind the runtime's table code to one table's geometry and key length."""

from collections.abc import Callable

from dataplane.compiler import ir
from dataplane.state.arena import ROW_SIZE, SAVED_KEY, Geometry
from dataplane.targets.soft.codegen.code import Code, call
from dataplane.targets.soft.codegen.symbols import Symbols

#: A packet's path is its kind of frame, plus this many times the number of its fast path.
KINDS = 4


def has_room_for_key(table: Geometry) -> bool:
    """Whether the look-ahead can save a key, as a fast path needs."""
    return SAVED_KEY + 8 * table.key_words <= ROW_SIZE


class TableWriter:
    def __init__(self, code: Code, symbols: Symbols, table: ir.Table, side: int) -> None:
        self.code = code
        self.geometry = symbols.arena.tables[table]
        self.table = symbols.table(table, side)
        self.name: Callable[[str], str] = lambda verb: symbols.operation(verb, table, side)
        self.key = [f"key{word}" for word in range(self.geometry.key_words)]
        self._keys = [f"key{word}" for word in range(self.geometry.sides * len(self.key))]
        # A hint is always an entry of this worker, so only a search asks who holds the key.
        self._total = ["total"] * symbols.is_held(table)
        self._arena = symbols.arena_for("total") if self._total else "s"
        self._holder = "arena_with(s, entry)" if self._total else "s"
        self._has_hints = symbols.looks_ahead
        self._first_word = side * self.geometry.key_words

    def write_find(self) -> None:
        with self.code.function("cold", self.name("search"), ["s"], "int"):
            self.code.line(
                f"return {'search_again' if self._has_hints else 'search'}(s, {self.table})"
            )
        with self.code.function("inline", self.name("find"), ["s", *self.key, *self._total], "int"):
            if self._has_hints:
                self._try_hint("entry")
            self._stage(self.key)
            self.code.line(f"return {self.name('search')}({self._arena})")

    def write_anticipate(self) -> None:
        parameters = ["p: Words", "s", *self.key, "path"]
        with self.code.function("inline", self.name("anticipate"), parameters, "None"):
            self.code.line(
                call("anticipate", "s", self.table, "p[OWN_ROW]", "p[OWN_BIT]", self._hash())
            )
            if has_room_for_key(self.geometry):
                with self.code.block("if path"):
                    self.code.line(f"p[OWN_PATH] = p[OWN_PATH] + {KINDS} * path")
                    for word, key in enumerate(self.key):
                        self.code.line(call("save_key", "p[OWN_ROW]", word, key))

    def write_await(self) -> None:
        with self.code.function("inline", self.name("await"), ["s", *self.key], "tuple[int, int]"):
            self._try_hint("entry, 0")
            self.code.line(f"digest = {self._hash()}")
            with self.code.block(f"if was_anticipated(s, {self.table}, digest)"):
                self.code.line("return 0, 0")
            self.code.line(call("anticipate_later", "s", self.table, "digest"))
            self.code.line("return 0, 1")

    def write_anticipate_insert(self) -> None:
        with self.code.function(
            "inline", self.name("anticipate_insert"), ["s", *self._keys], "int"
        ):
            self.code.line(f"entry = scratch_entry(s, {self.table})")
            for word, key in enumerate(self._keys):
                self.code.line(call("store64", "entry", 8 * word, key))
            self.code.line(f"anticipate_insert(s, {self.table}, entry)")
            self.code.line("return entry")

    def write_insert_staged(self) -> None:
        with self.code.function("cold", self.name("insert_staged"), ["s", "idle"], "int"):
            self.code.line(f"return insert(s, {self.table}, idle)")

    def write_insert(self) -> None:
        parameters = ["s", *self._keys, *self._total]
        with self.code.function("inline", self.name("insert"), parameters, "int"):
            if self._has_hints and self.geometry.sides > 1:
                self.code.line("note_insert(s)")
            self._stage(self._keys)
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
