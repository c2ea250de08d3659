"""Finding a function's source, and pointing at it in an error."""

import ast
import linecache
from functools import lru_cache
from pathlib import Path
from types import FunctionType
from typing import NamedTuple

from dataplane import language
from dataplane.errors import LateenError

_LIBRARY = str(Path(language.__file__).parent)

#: For each translated file, the file and the line that each of its own lines comes from.
ORIGINS: dict[str, dict[int, tuple[str, int]]] = {}


class Location(NamedTuple):
    file: str
    line: int
    column: int = 0
    end_column: int | None = None

    @classmethod
    def of(cls, node: ast.expr | ast.stmt, file: str) -> "Location":
        on_one_line = node.end_lineno == node.lineno
        return cls(file, node.lineno, node.col_offset, node.end_col_offset if on_one_line else None)

    @property
    def in_library(self) -> bool:
        """Whether this is the language's own code, which errors look past."""
        return self.file.startswith(_LIBRARY)

    @property
    def origin(self) -> "Location":
        """As the user wrote it."""
        place = ORIGINS.get(self.file, {}).get(self.line)
        return self if place is None else Location(*place)

    @property
    def text(self) -> str:
        return linecache.getline(*self.origin[:2]).rstrip()

    def __str__(self) -> str:
        return f"{Path(self.origin.file).name}:{self.origin.line}"


class CompileError(LateenError):
    """Code that is outside the language."""

    def __init__(self, at: Location, problem: str, remedy: str = "") -> None:
        at = at.origin
        line = at.text.encode()
        indent = len(line) - len(line.lstrip())
        # The parser counts columns in bytes.
        before = line[indent : at.column].decode(errors="replace")
        marked = line[max(at.column, indent) : at.end_column].decode(errors="replace")
        excerpt = [f"    {at.text.strip()}", f"    {' ' * len(before)}{'^' * len(marked)}"]
        parts = [f"{at}: {problem}", *(excerpt if line else ()), remedy]
        super().__init__("\n".join(filter(None, parts)))
        self.at = at


def remember(file: str, text: str) -> None:
    """The lines of a source that is not on disk, or that Python would read otherwise."""
    linecache.cache[file] = len(text), None, [f"{line}\n" for line in text.split("\n")], file


def definition(function: FunctionType) -> ast.FunctionDef | None:
    """The `def` that made a function, if its source can be found."""
    code = function.__code__
    text = "".join(linecache.getlines(code.co_filename, function.__globals__))
    return _definitions(text).get((code.co_name, code.co_firstlineno))


@lru_cache(maxsize=256)
def _definitions(text: str) -> dict[tuple[str, int], ast.FunctionDef]:
    found = {}
    pending: list[ast.AST] = [ast.parse(text)]
    while pending:
        node = pending.pop()
        if isinstance(node, ast.FunctionDef):
            first_line = node.decorator_list[0].lineno if node.decorator_list else node.lineno
            found[node.name, first_line] = node
        for name in ("body", "orelse", "finalbody", "handlers", "cases"):
            pending += getattr(node, name, ())
    return found
