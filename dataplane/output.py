"""An output file that appears whole or not at all."""

import gzip
import os
import secrets
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, cast

from dataplane.errors import LateenError

STANDARD_OUTPUT = "-"
CAPTURES = (".pcap", ".pcapng", ".cap", ".ntar")
#: Endings that say what a file holds. Any other leaves that to the command.
_FORMATS = {*CAPTURES} | set(
    ".csv .tsv .json .jsonl .ndjson .ipfix .nfcapd .netflow .parquet .arrow .feather .avro .xls "
    ".xlsx .xml .yaml .yml .html .htm .pdf .png .svg .npz .pt .erf .snoop .sqlite .db "
    ".zst .xz .bz2 .lz4 .zip .7z .tar".split()
)


def format_of(path: str | Path, allowed: Collection[str]) -> str:
    """The ending of an output's name, before any .gz. It must not promise another format."""
    ending = Path(str(path).lower().removesuffix(".gz")).suffix
    if ending in _FORMATS and ending not in allowed:
        choices = " or ".join(list(allowed)[:2])
        raise LateenError(f"{path}: this cannot be written as {ending}. Name it {choices}.")
    return ending


def is_standard_output(path: str | Path | None) -> bool:
    """By any of its names, such as /dev/stdout or the file that it is redirected to."""
    with suppress(OSError):
        if path and str(path) != STANDARD_OUTPUT and not Path(path).is_char_device():
            return os.path.samestat(Path(path).stat(), os.fstat(1))
    return str(path) == STANDARD_OUTPUT


@contextmanager
def whole_file(path: str | Path, expected_size: int = 0) -> Iterator[BinaryIO]:
    """Write to `path`, through gzip if it ends in .gz. On any failure, it stays as it was."""
    file: BinaryIO
    try:
        with ExitStack() as stack:
            if is_standard_output(path):
                file = stack.enter_context(os.fdopen(1, "wb", closefd=False))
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
