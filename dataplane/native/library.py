"""Loading native code: from the cache, or else by compiling its source."""

import ctypes
import functools
import logging
from collections.abc import Callable
from typing import Any

import llvmlite.binding as llvm

from dataplane.native import cached_code, toolchain

log = logging.getLogger("lateen")

#: Calls the C function at an address, with up to six integers, while no packet is under way.
Caller = Callable[..., object]
_ANY_FUNCTION = ctypes.CFUNCTYPE(*[ctypes.c_int64] * 7)


class Library:
    """The functions that a module's source lists in `__all__`, as machine code.

    The source may import any of the dataplane's modules. numba compiles it in another process,
    and only on a cache miss. With `build`, which gives a linked module of LLVM's, `source` is any
    text that determines that.
    """

    def __init__(
        self,
        title: str,
        source: str,
        build: Callable[[], Any] | None = None,
        *,
        optimised: bool = True,
    ) -> None:
        def generate() -> Any:
            log.info("Compiling %s; later runs start from the cache.", title)
            return build() if build else toolchain.link(*toolchain.lower_with_numba(source))

        emit = functools.partial(toolchain.object_file, optimised=optimised)
        code = cached_code.find_or_compile(source, generate, emit)
        self.code = code
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), toolchain.machine())
        self._engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        self._engine.finalize_object()
        self._address_of = functools.cache(self._engine.get_function_address)

    def function(self, name: str, argument_count: int) -> Callable[..., int]:
        """A function of integers. It runs without the GIL, and keeps the library alive."""
        prototype = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_int64] * argument_count)
        function = prototype(self.address(name))
        function.library = self  # type: ignore[attr-defined]
        return function

    def address(self, name: str) -> int:
        return self._address_of(name)  # type: ignore[no-any-return]


def libc_address(name: str) -> int:
    """Compiled code links to nothing, so it is told where the C library's functions are."""
    return ctypes.cast(ctypes.CDLL(None)[name], ctypes.c_void_p).value or 0


def call_directly(function: int, *arguments: int) -> int:
    """Call the C function at an address, with up to six integers."""
    return _ANY_FUNCTION(function)(*arguments, *[0] * (6 - len(arguments)))  # type: ignore[no-any-return]
