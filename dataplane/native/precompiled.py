"""Marked functions that numba compiles once, for generated modules to be linked with."""

import functools
import logging
import pickle
import threading
from typing import NamedTuple

import llvmlite

from dataplane.native import cached_code, toolchain
from dataplane.native.toolchain import Signature

log = logging.getLogger("lateen")

_lock = threading.Lock()


class Precompiled(NamedTuple):
    bitcode: bytes
    exports: dict[str, Signature]


def precompiled(title: str, source: str) -> Precompiled:
    """The functions and intrinsics in the source's `__all__`. A second thread waits for them."""
    with _lock:
        return _load(title, source)


@functools.cache
def _load(title: str, source: str) -> Precompiled:
    def generate() -> bytes:
        log.info("Compiling %s; later runs start from the cache.", title)
        texts, exports = toolchain.lower_with_numba(source)
        module = toolchain.link(texts, exports)
        toolchain.run_passes(
            module, "always_inliner", "sroa", "instruction_combine", "simplify_cfg"
        )
        return pickle.dumps(Precompiled(module.as_bitcode(), exports))

    # Bitcode suits every CPU, but only one LLVM.
    identity = f"bitcode {llvmlite.__version__} {source}"
    stored = cached_code.find_or_compile(identity, generate, lambda pickled, _: pickled)
    return pickle.loads(stored)  # type: ignore[no-any-return]
