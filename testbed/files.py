"""Checking a command's files before any time goes on compiling."""

import os
import stat
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from controlplane.runtime.playback import port_of
from dataplane import LateenError
from dataplane.output import STANDARD_OUTPUT, is_standard_output
from dataplane.ports.capture.port import CapturePort
from dataplane.ports.capture.stream import STANDARD_INPUT


def check_files(
    captures: Sequence[str], outputs: Sequence[str], read_too: Iterable[str | Path | None] = ()
) -> int | None:
    """Return the captures' size, or None if they can be read only once."""
    if list(captures).count(STANDARD_INPUT) > 1:
        raise LateenError("standard input can be read only once")
    inputs = {
        _identity(0 if file == STANDARD_INPUT else file) for file in (*captures, *read_too) if file
    }
    places = [None if is_standard_output(each) else Path(each).resolve() for each in outputs]
    for output, place in zip(outputs, places, strict=True):
        if place and not place.parent.is_dir():
            raise LateenError(f"cannot write {output}: its directory does not exist")
        if _identity(place or 1) in inputs - {None}:
            name = "standard output" if output == STANDARD_OUTPUT else output
            raise LateenError(f"{name} is an input too. Write to another file.")
        if places.count(place) > 1 and not (place and place.is_char_device()):
            raise LateenError(f"{output} is named for two outputs. Give each its own file.")
    total: int | None = 0
    for capture in captures:
        path, port = Path(capture), port_of(capture)
        is_stream = capture == STANDARD_INPUT or path.is_fifo() or path.is_char_device()
        if is_stream or not isinstance(port, CapturePort):
            total = None
            continue
        with port:
            total = None if total is None else total + (port.reader.stream.size or 0)
    return total


def _identity(file: int | str | Path) -> tuple[int, int] | None:
    """Of a regular file, by its path or its descriptor."""
    with suppress(OSError):
        if stat.S_ISREG((status := os.stat(file)).st_mode):  # noqa: PTH116
            return status.st_dev, status.st_ino
    return None
