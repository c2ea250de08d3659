"""Compiled code on disk, so that only the first start pays for compiling."""

import hashlib
import os
import tempfile
from contextlib import suppress
from pathlib import Path

MAX_FILES = 1024
_DIGEST_SIZE = hashlib.sha256().digest_size


def directory() -> Path:
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    return Path(os.environ.get("LATEEN_CACHE_DIR") or Path(home, "lateen"))


def read(key: str, folder: Path | None = None) -> bytes | None:
    """What was stored under `key`, unless it is missing, damaged or someone else's."""
    path = (folder or directory()) / key
    with suppress(OSError):
        stored = path.read_bytes()
        digest, content = stored[:_DIGEST_SIZE], stored[_DIGEST_SIZE:]
        if path.stat().st_uid == os.geteuid() and hashlib.sha256(content).digest() == digest:
            with suppress(OSError):
                path.touch()
            return content
    return None


def write(key: str, content: bytes, folder: Path | None = None) -> None:
    """Store `content` if the directory can be written; Lateen works without it, only slower."""
    with suppress(OSError):
        folder = folder or directory()
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=folder, delete=False) as file:
            file.write(hashlib.sha256(content).digest() + content)
        Path(file.name).replace(folder / key)
        # What was used last is kept.
        paths = list(folder.glob("*.lateen"))
        if len(paths) > MAX_FILES:
            for path in sorted(paths, key=lambda path: path.stat().st_mtime)[:-MAX_FILES]:
                path.unlink()


def key_for(*parts: str | bytes) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(hashlib.sha256(part.encode() if isinstance(part, str) else part).digest())
    return f"{digest.hexdigest()[:40]}.lateen"
