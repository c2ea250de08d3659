"""Loading native code: from the cache, or else by compiling its source."""

import ctypes
import functools
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

import llvmlite
import llvmlite.binding as llvm

from dataplane.native import cache
from dataplane.native.toolchain import build_object

log = logging.getLogger("lateen")

#: Calls the C function at an address, with up to six integers, while no packet is under way.
Caller = Callable[..., object]
_ANY_FUNCTION = ctypes.CFUNCTYPE(*[ctypes.c_int64] * 7)


class Library:
    """The functions that a module's source lists in `__all__`, as machine code.

    The source may import numba and any of the dataplane's modules; it runs only on a cache miss,
    in another process. With `generate`, `source` need only be a text that determines the real one.
    """

    def __init__(self, title: str, source: str, generate: Callable[[], str] | None = None) -> None:
        key = cache.key_for(source, environment())
        code = cache.read(key)
        if code is None:
            log.info("Compiling %s; later runs start from the cache.", title)
            code = build_object(generate() if generate else source, _machine())
            cache.write(key, code)
        self.code = code
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _machine())
        self._engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        self._engine.finalize_object()
        self._address_of = functools.cache(self._engine.get_function_address)

    def function(self, name: str, argument_count: int) -> Callable[..., int]:
        """A function of integers. It runs without the GIL, and lives as long as the library."""
        prototype = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_int64] * argument_count)
        return prototype(self.address(name))

    def address(self, name: str) -> int:
        return self._address_of(name)  # type: ignore[no-any-return]


def libc_address(name: str) -> int:
    """Compiled code links to nothing, so it is told where the C library's functions are."""
    return ctypes.cast(ctypes.CDLL(None)[name], ctypes.c_void_p).value or 0


def call_directly(function: int, *arguments: int) -> int:
    """Call the C function at an address, with up to six integers."""
    return _ANY_FUNCTION(function)(*arguments, *[0] * (6 - len(arguments)))  # type: ignore[no-any-return]


def has_jump_erratum() -> bool:
    """Skylake cores do not cache the decoded form of a jump that touches a 32-byte boundary."""
    return llvm.get_host_cpu_name() in ("skylake", "skylake-avx512", "cascadelake", "cooperlake")


def _machine() -> Any:
    llvm.initialize_native_target()
    # Most branches on a packet are predictable, and so cheaper than merging their conditions.
    if llvm.get_process_triple().startswith("x86"):
        llvm.set_option("lateen", "-x86-br-merging-base-cost=-1")
    if has_jump_erratum():
        llvm.set_option("lateen", "-x86-branches-within-32B-boundaries")
    llvm.initialize_native_asmprinter()
    llvm.initialize_native_asmparser()
    return llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
        cpu=llvm.get_host_cpu_name(),
        features=llvm.get_host_cpu_features().flatten(),
        opt=2,
        reloc="static",
        codemodel="jitdefault",
        jit=True,
    )


@functools.cache
def environment() -> str:
    """Everything besides the source that the machine code depends on."""
    package = Path(__file__).parents[1]
    files = sorted(set(package.rglob("*.py")) - set(package.glob("planner/*.py")))
    cpu = llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
    return cache.key_for(llvmlite.__version__, *cpu, *(path.read_bytes() for path in files))
