"""An NF's files, and those that its settings name, gathered for the daemon. None is run here."""

import ast
import json
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from controlplane.api import MAX_MESSAGE_SIZE
from controlplane.api import control_pb2 as pb
from dataplane import LateenError
from dataplane.language.settings import key_spelling
from dataplane.loading.catalog import split_chain, split_file
from dataplane.loading.importer import RESERVED

MAX_INPUT_SIZE = 12 << 20


def function_of(text: str, folder: Path = Path()) -> pb.Function:
    """`text` is as on the command line, with paths from `folder`."""
    function, names = pb.Function(), []
    parts = [(part, *split_file(part)) for part in split_chain(text, folder)]
    paths = {file: folder / Path(file).expanduser() for _, file, _ in parts if file}
    roots = list(dict.fromkeys(path.parent.resolve() for path in paths.values()))
    for part, file, class_name in parts:
        if file is None:
            names.append(part.lower())
            continue
        # Files from different folders stay apart, since each has its own neighbours.
        path, found = paths[file], dict[str, bytes]()
        prefix = f"{roots.index(path.parent.resolve()) + 1}/" * (len(roots) > 1)
        name = _gather_p4(path, found) if path.suffix.lower() == ".p4" else path.name
        if not found:
            _gather(path.parent, name, found)
        function.files.update({prefix + name: source for name, source in found.items()})
        names.append(f"{prefix}{name}:{class_name}".removesuffix(":"))
    function.name = ",".join(names)
    return function


def settings_json(settings: Mapping[str, Any]) -> str:
    """Addresses, dates and the like go as their text."""
    try:
        return json.dumps(dict(settings), default=str)
    except TypeError:
        raise LateenError("a setting's key must be text or a number") from None


def read_file(path: Path, most: int) -> bytes:
    try:
        with path.expanduser().open("rb") as file:
            content = file.read(most + 1)
    except OSError as error:
        raise LateenError(f"{path}: {error.strerror}") from None
    if len(content) > most:
        raise LateenError(f"{path}: a file for the daemon has at most {most >> 20} MiB")
    return content


def attach(request: pb.DeployRequest | pb.UpdateRequest, wanted: Iterable[pb.WantedFile]) -> None:
    """Supply the files that the daemon asks for, but only those that the request itself names."""
    holder = request.spec if isinstance(request, pb.DeployRequest) else request
    request.can_attach = False

    def supplied(key: str, value: Any) -> Any:
        if isinstance(value, dict):
            return {name: supplied(name, item) for name, item in value.items()}
        if isinstance(value, list):
            return [supplied(key, item) for item in value]
        for file in wanted if isinstance(value, str) else ():
            if file.is_input and file.path in (value, *map(str.strip, value.split(","))):
                holder.data[file.path] = read_file(Path(file.path), MAX_INPUT_SIZE)
            elif file.path == value and key_spelling(key).rpartition(".")[2] == file.key.lower():
                return str(Path(value).expanduser().absolute())
        return value

    for field, text in holder.ListFields():
        if field.name in ("settings_json", "patch_json") and text:
            setattr(holder, field.name, json.dumps(supplied("", json.loads(text))))


def _gather(root: Path, name: str, found: dict[str, bytes]) -> None:
    found[name] = source = read_file(root / name, MAX_MESSAGE_SIZE)
    for module in _imports(source, Path(name).parent.parts):
        for depth in range(1, len(module) + 1):
            stem = "/".join(module[:depth])
            for neighbour in (f"{stem}.py", f"{stem}/__init__.py"):
                if neighbour not in found and (root / neighbour).is_file():
                    _gather(root, neighbour, found)


def _gather_p4(path: Path, found: dict[str, bytes]) -> str:
    """Its includes may lie above it, so return its name from the folder that holds them all."""
    from dataplane.p4.syntax.preprocessor import preprocess

    files = preprocess(path).files
    root = Path(os.path.commonpath([file.parent for file in files]))
    found |= {str(file.relative_to(root)): read_file(file, MAX_MESSAGE_SIZE) for file in files}
    return next(iter(found))


def _imports(source: bytes, package: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    """The daemon reports a file that does not parse."""
    with suppress(SyntaxError, ValueError, RecursionError):
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import | ast.ImportFrom):
                level, module = getattr(node, "level", 0), getattr(node, "module", None)
                start = package[: len(package) + 1 - level] if level else ()
                start += tuple(module.split(".")) if module else ()
                paths = ((*start, *alias.name.split(".")) for alias in node.names)
                yield from (path for path in paths if path[0] not in RESERVED)
