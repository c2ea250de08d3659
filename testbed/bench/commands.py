"""Timing whole commands, start-up included."""

import os
import subprocess
import sys
import time
from pathlib import Path

LATEEN = (sys.executable, "-P", "-m", "controlplane.cli.main")
NAT = ("replay", "nat", "--set", "public=203.0.113.1")


def seconds(*command: str | Path, cache: Path | None = None) -> float:
    environment = os.environ | ({"LATEEN_CACHE_DIR": str(cache)} if cache else {})
    started = time.perf_counter()
    subprocess.run(
        command, env=environment, check=True, capture_output=True, stdin=subprocess.DEVNULL
    )
    return time.perf_counter() - started
