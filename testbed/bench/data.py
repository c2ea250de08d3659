"""The public captures that some benchmarks add to their generated traffic."""

import logging
import os
from pathlib import Path

from dataplane.ports.batch import Frame
from dataplane.ports.capture.reader import CaptureReader

log = logging.getLogger("lateen")


def shared(folder: str) -> Path:
    return Path(os.environ.get("LATEEN_SHARED", "../shared"), folder)


def captures(folder: str, names: list[str]) -> list[Path]:
    root = shared(folder)
    found = [root / name for name in names if (root / name).exists()]
    if not found:
        log.warning(
            "Real traffic is left out: set LATEEN_SHARED to the folder that has %s/.", folder
        )
    return found


def frames_in(path: Path) -> list[Frame]:
    with CaptureReader(str(path)) as reader:
        return [Frame(p.data, p.time, p.link, p.wire) for batch in reader.batches() for p in batch]
