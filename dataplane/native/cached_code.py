"""Code from the cache: this machine's own, or what another has compiled for its family of CPUs."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from dataplane.native import cache, cpus
from dataplane.native.cpus import Cpu
from dataplane.native.environment import environment_of, sources_named_in

Ir = TypeVar("Ir")

#: In the environment, as FAMILY:FOLDER. All code is then compiled for that family too, into there.
BUILD_FOR = "LATEEN_BUILD_FOR"


def is_cached(source: str) -> bool:
    return _find(source) is not None


def find_or_compile(
    source: str, generate: Callable[[], Ir], emit: Callable[[Ir, Cpu], bytes]
) -> bytes:
    """`source` is a text that determines what `generate` returns. A target's names its module.

    `emit` is called for this machine last.
    """
    code, (family, _, folder) = _find(source), os.environ.get(BUILD_FOR, "").partition(":")
    is_wanted = family and cache.read(_family_key(source, family), Path(folder)) is None
    if code and not is_wanted:
        return code
    ir = generate()
    if is_wanted:
        cache.write(_family_key(source, family), emit(ir, cpus.FAMILIES[family]), Path(folder))
    if not code:
        cache.write(_own_key(source), code := emit(ir, cpus.own()))
    return code


def _find(source: str) -> bytes | None:
    others = (cache.read(_family_key(source, family)) for family in cpus.own_families())
    return cache.read(_own_key(source)) or next(filter(None, others), None)


def _own_key(source: str) -> str:
    return cache.key_for(source, environment_of(source))


def _family_key(source: str, family: str) -> str:
    return cache.key_for(source, family, sources_named_in(source))
