"""An output file that appears whole or not at all."""

import gzip
import os
import secrets
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, cast

from dataplane.errors import LateenError

STANDARD_OUTPUT = "-"


@contextmanager
def whole_file(path: str | Path, expected_size: int = 0) -> Iterator[BinaryIO]:
    """Write to `path`, through gzip if it ends in .gz. On any failure, it stays as it was."""
    file: BinaryIO
    try:
        with ExitStack() as stack:
            if str(path) == STANDARD_OUTPUT:
                file = stack.enter_context(os.fdopen(sys.stdout.fileno(), "wb", closefd=False))
            elif Path(path).exists() and not Path(path).is_file():
                file = stack.enter_context(Path(path).open("wb"))
            else:
                file = stack.enter_context(_replacing(Path(os.path.realpath(path)), expected_size))
            if str(path).lower().endswith(".gz"):
                file = cast(BinaryIO, stack.enter_context(gzip.GzipFile("", "wb", 1, file, 0)))
            yield file
    except OSError as error:
        raise LateenError(f"cannot write {path}: {error.strerror}") from None


@contextmanager
def _replacing(path: Path, expected_size: int) -> Iterator[BinaryIO]:
    partial = path.with_name(f".{path.name[:100]}.{secrets.token_hex(4)}.partial")
    try:
        with partial.open("xb") as file:
            if path.exists():
                partial.chmod(path.stat().st_mode)
            # Only for speed: ext4 fills blocks that it has reserved over twice as fast.
            with suppress(OSError, AttributeError):
                os.posix_fallocate(file.fileno(), 0, expected_size)
            yield file
            file.truncate()
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
