"""Filling a program's tables before it starts."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from dataplane.compiler.sources import CompileError, Location, remember
from dataplane.errors import LateenError
from dataplane.language.v1model.switch import V1Switch
from dataplane.language.v1model.tables import Table
from dataplane.p4.control import runtime_json
from dataplane.p4.control.commands import Commands
from dataplane.p4.control.pipeline import ExistsError, Pipeline
from dataplane.p4.control.storage import OwnStorage

MAX_FILE_BYTES = 64 << 20


class FileError(CompileError):
    """It is about the file, and not about the line of the NF that reads it."""

    def __init__(self, message: str) -> None:
        LateenError.__init__(self, message)


def fill(nf: V1Switch, files: Iterable[str]) -> None:
    """With the program's own entries, and then those of the files."""
    commands = Commands(pipeline := Pipeline(nf, OwnStorage()))
    for table in pipeline.all(Table):
        for entry in table.initial:
            # Of two entries with one key, the first wins.
            with suppress(ExistsError):
                pipeline.insert(table, entry, is_initial=True)
    for file in files:
        content = read_text(Path(file))
        if content.lstrip().startswith(("{", "[")):
            try:
                runtime_json.load(pipeline, content)
            except LateenError as error:
                raise FileError(f"{Path(file).name}: {error}") from None
            continue
        for at, line in lines_of(file, content):
            try:
                commands.run(line)
            except LateenError as error:
                raise CompileError(at, str(error)) from None
    pipeline.storage.commit()


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise FileError(f"{path}: {error.strerror}") from None
    if len(content) > MAX_FILE_BYTES or b"\0" in content:
        raise FileError(f"{path} must be text in UTF-8, of at most {MAX_FILE_BYTES >> 20} MiB")
    return "\n".join(content.decode("utf-8-sig", "replace").splitlines())


def lines_of(file: str, content: str) -> list[tuple[Location, str]]:
    """Those that are more than a comment."""
    remember(file, content)
    lines = (line.partition("#")[0].partition("//")[0].strip() for line in content.split("\n"))
    return [(Location(file, number), line) for number, line in enumerate(lines, 1) if line]
