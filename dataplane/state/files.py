"""Writing files so that a power cut leaves either the old or the new."""

import os
import time
from pathlib import Path


def stage(path: Path, content: bytes) -> Path:
    """A file with this content on disk, ready to be renamed to `path`."""
    staged = path.with_name(f"{path.name}.new")
    with staged.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    return staged


def replace(path: Path, content: bytes) -> None:
    stage(path, content).replace(path)
    sync(path.parent)


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def set_aside(path: Path, state_directory: Path) -> Path:
    """Move something that is damaged to where a person can look at it."""
    folder = state_directory / "damaged"
    folder.mkdir(exist_ok=True)
    return path.rename(folder / f"{path.parent.name}-{path.name}-{time.time_ns()}")
