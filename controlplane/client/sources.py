"""An NF's own files, gathered so that the daemon can keep them. None of them is run here."""

import ast
import json
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from controlplane.api import MAX_MESSAGE_SIZE
from controlplane.api import control_pb2 as pb
from controlplane.catalog import split_chain, split_file
from dataplane import LateenError


def function_of(text: str, folder: Path = Path()) -> pb.Function:
    """`text` is as on the command line, with paths from `folder`."""
    function, names = pb.Function(), []
    for part in split_chain(text, folder):
        file, class_name = split_file(part)
        if file is None:
            names.append(part.lower())
            continue
        path = folder / Path(file).expanduser()
        _gather(path.parent, path.name, function, set())
        names.append(f"{path.name}:{class_name}" if class_name else path.name)
    function.name = ",".join(names)
    return function


def settings_json(settings: Mapping[str, Any]) -> str:
    """Addresses, dates and the like go as their text."""
    try:
        return json.dumps(dict(settings), default=str)
    except TypeError:
        raise LateenError("a setting's key must be text or a number") from None


def _gather(root: Path, name: str, function: pb.Function, seen: set[str]) -> None:
    seen.add(name)
    try:
        with (root / name).open("rb") as file:
            source = file.read(MAX_MESSAGE_SIZE + 1)
    except OSError as error:
        raise LateenError(f"{root / name}: {error.strerror}") from None
    if function.files.setdefault(name, source) != source:
        raise LateenError(f"the chain has two different files named {name}. Rename one.")
    for module in _imports(source, Path(name).parent.parts):
        for depth in range(1, len(module) + 1):
            stem = "/".join(module[:depth])
            for neighbour in (f"{stem}.py", f"{stem}/__init__.py"):
                if neighbour not in seen and (root / neighbour).is_file():
                    _gather(root, neighbour, function, seen)


def _imports(source: bytes, package: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    """The daemon reports a file that does not parse."""
    with suppress(SyntaxError, ValueError, RecursionError):
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import | ast.ImportFrom):
                level, module = getattr(node, "level", 0), getattr(node, "module", None)
                start = package[: len(package) + 1 - level] if level else ()
                start += tuple(module.split(".")) if module else ()
                paths = ((*start, *alias.name.split(".")) for alias in node.names)
                yield from (path for path in paths if path[0] not in _INSTALLED)


_INSTALLED = {"dataplane", "nf", "controlplane", "testbed", *sys.stdlib_module_names}
