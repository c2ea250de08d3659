"""Building Python source: indented lines, and names that are safe and unique."""

import keyword
import re
from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager


class Code:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self._depth = 0

    def line(self, text: str = "") -> None:
        self.lines.append("    " * self._depth + text if text else "")

    def comment(self, text: str) -> None:
        """The text may be a user's, so nothing in it can end the line."""
        self.line("# " + "".join(char if char.isprintable() else " " for char in text)[:160])

    @contextmanager
    def block(self, opening: str) -> Iterator[None]:
        self.line(f"{opening}:")
        self._depth += 1
        count = len(self.lines)
        yield
        if all(line.lstrip().startswith("#") for line in self.lines[count:]):
            self.line("pass")
        self._depth -= 1

    @contextmanager
    def function(
        self, mark: str, name: str, parameters: Iterable[str], result: str
    ) -> Iterator[None]:
        self.lines += ["", "", f"@{mark}"]
        with self.block(f"def {name}({', '.join(parameters)}) -> {result}"):
            yield


class Names:
    """Gives each thing an identifier of its own, as close to a hint as it can."""

    def __init__(self, taken: Iterable[str]) -> None:
        self.taken = set(taken)
        self._given: dict[Hashable, str] = {}

    def __call__(self, thing: Hashable, hint: str) -> str:
        if thing not in self._given:
            stem = re.sub(r"[^A-Za-z0-9]+", "_", hint).strip("_")[:48]
            if not stem[:1].isalpha() or keyword.iskeyword(stem):
                stem = f"v{stem}"
            name, number = stem, 1
            while name in self.taken:
                number += 1
                name = f"{stem}_{number}"
            self.taken.add(name)
            self._given[thing] = name
        return self._given[thing]


def call(function: str, *arguments: object) -> str:
    return f"{function}({', '.join(map(str, arguments))})"
