"""The Python module: its types, its PHV and its NF, with each line traced to the P4 program."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from dataplane.compiler.sources import Location
from dataplane.language.v1model.names import identifier
from dataplane.p4.translation.context import Context, Line
from dataplane.p4.translation.types import Aggregate, Bits, Stack, Type, Varbit, bits_of, is_header

_WIDTH = 100
_INDENT = "    "


class Translation(NamedTuple):
    text: str
    #: By the number of each line that has one.
    origins: dict[int, tuple[str, int]]
    #: The program's own files.
    files: list[Path]


def assemble(cx: Context) -> Translation:
    classes, path = _Classes(cx), cx.source.path
    phv = [f"{name}: {classes.annotation(kind, at)}" for name, (kind, at) in cx.variables.items()]
    name = cx.global_names(identifier(path.stem).title().replace("_", ""))
    head = [
        json.dumps(f"{path.name}, translated by Lateen."),
        "",
        "from typing import Any",
        "",
        "from lateen import bits, join128, p4",
        "from lateen.p4 import ACCEPT, REJECT, wide",
        "",
        *(f"u{width} = bits({width})" for width in sorted(cx.widths)),
        "",
        *(f"{constant} = {number}" for constant, number in cx.constants.items()),
        *classes.lines,
        *_class("Phv(p4.Phv)", phv),
        *_class(f"{name}(p4.V1Switch)", ["phv_class = Phv", ""]),
        f"{_INDENT}def __init__(self, config: p4.V1Switch.Config) -> None:",
        f"{_INDENT * 2}super().__init__(config)",
    ]
    start = Location(str(path), 1)
    setup = [*cx.setup, Line(0, "p4.fill(self, config.entries)", start)]
    body = [line._replace(depth=line.depth + 1) for line in setup]
    for method in cx.methods:
        body += [Line(0, "", method[0].at), *method]
    lines, origins, last = head, dict.fromkeys(range(1, len(head) + 1), start[:2]), None
    for depth, code, at in body:
        for text in _folded(code, depth + 1) if code else [""]:
            place = "".join(c if c.isprintable() else "?" for c in f"  # {at}")
            lines.append(text + place * bool(text and at != last))
            origins[len(lines)], last = at[:2], at if text else None
    return Translation("\n".join(lines) + "\n", origins, cx.source.files)


def _class(heading: str, members: list[str]) -> list[str]:
    return [
        "",
        "",
        f"class {heading}:",
        *(f"{_INDENT}{each}".rstrip() for each in members or ["pass"]),
    ]


class _Classes:
    def __init__(self, cx: Context) -> None:
        self._cx, self._names = cx, dict[Aggregate, str]()
        self.lines: list[str] = []

    def annotation(self, kind: Type, at: Location) -> str:
        if isinstance(kind, Stack):
            return f"p4.Stack.of({self.annotation(kind.element, at)}, {kind.size})"
        if isinstance(kind, Aggregate):
            return self._names.get(kind) or self._define(kind, at)
        if isinstance(kind, Varbit):
            return f"p4.Varbit({kind.width})"
        if (bits := bits_of(kind)) is None:
            self._cx.at = at
            self._cx.refuse(f"a variable or a field cannot have the type {kind}")
        if bits.width > 64:
            return f"p4.Wide({bits.width})"
        self._cx.widths.add(max(bits.width, 1))
        return f"u{max(bits.width, 1)}"

    def _define(self, kind: Aggregate, at: Location) -> str:
        if kind.name == "standard_metadata_t":
            return "p4.StandardMetadata"
        fields = dict(_fields(kind, is_flat=is_header(kind)))
        members = [f"{name}: {self.annotation(own, at)}" for name, own in fields.items()]
        self._names[kind] = name = self._cx.global_names(kind.name)
        base = {"header": "p4.Header", "header_union": "p4.Union"}.get(kind.kind, "p4.Struct")
        writes = tuple(name for name in fields if name in kind.writes)
        self.lines += _class(f"{name}({base}{f', writes={writes!r}' * bool(writes)})", members)
        return name


def _fields(kind: Aggregate, *, is_flat: bool) -> Iterator[tuple[str, Type]]:
    """A header's structs are spelt out."""
    for name, own in kind.fields.items():
        if is_flat and isinstance(own, Aggregate):
            yield from ((f"{kind.attributes[name]}__{n}", k) for n, k in _fields(own, is_flat=True))
        elif isinstance(own, Varbit) or bits_of(own) != Bits(0):
            yield kind.attributes[name], own


def _folded(code: str, depth: int) -> list[str]:
    """A long line is broken inside its last brackets, at their commas."""
    pieces, level, quote, start, opening = list[str](), 0, "", 0, -1
    for place, character in enumerate(code if len(code) + 4 * depth > _WIDTH else ""):
        if quote or character in "'\"":
            is_escaped = (
                (len(code[:place]) - len(code[:place].rstrip("\\"))) % 2
                if character == quote
                else 0
            )
            quote = "" if character == quote and not is_escaped else quote or character
        elif character in "([":
            level += 1
            if level == 1:
                pieces, opening, start = [], place, place + 1
        elif character in ")]":
            level -= 1
            if level == 0:
                pieces.append(code[start:place])
                start = place
        elif character == "," and level == 1:
            pieces.append(code[start : place + 1])
            start = place + 1
    if not (pieces := [piece.strip() for piece in pieces if piece.strip()]):
        return [_INDENT * depth + code]
    inner = [line for piece in pieces for line in _folded(piece, depth + 1)]
    return [_INDENT * depth + code[: opening + 1], *inner, _INDENT * depth + code[start:]]
