"""What cached code depends on, besides the text that it was compiled from."""

import functools
import os
import re
import sys
from pathlib import Path

import llvmlite

from dataplane.native import cache, cpus

_PACKAGE = Path(__file__).parents[1]
_APART = {"planner", "__pycache__"}


@functools.cache
def environment(*targets: str) -> str:
    """The CPU, the compilers, and the dataplane's source. Of the targets, only these count."""
    return cache.key_for(sys.version, llvmlite.__version__, *cpus.own(), _sources(*targets))


def environment_of(source: str) -> str:
    """With the targets whose modules the source names."""
    return environment(*_targets_in(source))


def sources_named_in(source: str) -> str:
    """The part of that which is the same on every machine."""
    return _sources(*_targets_in(source))


def _targets_in(source: str) -> set[str]:
    return set(re.findall(r"dataplane\.targets\.(\w+)", source))


def _sources(*targets: str) -> str:
    folders = _PACKAGE, *(_PACKAGE / "targets" / name for name in sorted(targets))
    return cache.key_for(*map(_digest, folders))


@functools.cache
def _digest(top: Path) -> str:
    """Of a package's source, less the planner and each target."""
    sources: list[bytes] = []
    for folder, subfolders, files in os.walk(top):
        subfolders[:] = () if folder.endswith("/targets") else sorted({*subfolders} - _APART)
        sources += (Path(folder, name).read_bytes() for name in sorted(files) if name[-3:] == ".py")
    return cache.key_for(*sources)
