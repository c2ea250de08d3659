"""A process that has numba lower a module's functions to LLVM IR.

numba's decorators would optimise and link each function on its own, and leave code that needs
numba to run. Here each function is lowered alone, against its callees' signatures.
"""

import gc
import inspect
import json
import operator
import os
import sys
from functools import reduce
from importlib import import_module
from types import FunctionType, ModuleType
from typing import Any, get_args

from llvmlite import ir
from numba import types
from numba.core import cgutils, compiler, cpu, typed_passes, typing, untyped_passes
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler_machinery import PassManager
from numba.core.typing.templates import (
    _OverloadAttributeTemplate,
    infer_global,
    make_concrete_template,
)
from numba.extending import lower_builtin

from dataplane.native.marks import COLD_CONVENTION, GENERATED, Words
from dataplane.native.toolchain import Lowered, Signature


class _Typing(typing.Context):  # type: ignore[misc]
    """Knows Python's built-ins and named tuples alone, and remembers its answers."""

    def __init__(self) -> None:
        self._resolved: dict[tuple[Any, ...], Any] = {}
        super().__init__()

    def load_additional_registries(self) -> None:
        import_module("numba.core.typing.collections")

    def resolve_function_type(self, function: Any, arguments: Any, named: Any) -> Any:
        key = (function, *arguments)
        if key not in self._resolved:
            self._resolved[key] = super().resolve_function_type(function, arguments, named)
        return self._resolved[key]


class _Target(cpu.CPUContext):  # type: ignore[misc]
    def load_additional_registries(self) -> None:
        for name in ("builtins", "numbers", "rangeobj", "iterators", "tupleobj"):
            import_module(f"numba.cpython.{name}")


class _Pipeline(compiler.CompilerBase):  # type: ignore[misc]
    """The passes that code of integers needs."""

    def define_pipelines(self) -> list[Any]:
        passes = PassManager("lateen")
        for step in (
            untyped_passes.TranslateByteCode,
            untyped_passes.FixupArgs,
            untyped_passes.IRProcessing,
            typed_passes.NopythonTypeInference,
            typed_passes.AnnotateTypes,
            typed_passes.NativeLowering,
            typed_passes.NoPythonBackend,
        ):
            passes.add_pass(step)
        passes.finalize()
        return [passes]


# Each method that numba overloads would load all of its support for numpy and scipy.
_OverloadAttributeTemplate._init_once = lambda self: None
_TYPING = _Typing()
_TARGET = _Target(_TYPING)


@lower_builtin(operator.contains, types.UniTuple, types.Integer)  # type: ignore[untyped-decorator]
def _contains(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """numba's own `in` calls a function that is compiled apart."""
    choices, wanted = arguments
    matches = (builder.icmp_signed("==", c, wanted) for c in cgutils.unpack_tuple(builder, choices))
    return reduce(builder.or_, matches)


class _Collector(JITCodeLibrary):  # type: ignore[misc]
    """Takes numba's output as it is."""

    def add_ir_module(self, module: Any) -> None:
        self.module = module


class _Native:
    """A marked function, which others call through a plain LLVM function named `symbol`."""

    def __init__(self, function: FunctionType, symbol: str) -> None:
        self.function = function
        self.symbol = symbol
        declared = inspect.signature(function)
        arguments = [_numba_type(p.annotation) for p in declared.parameters.values()]
        self.signature = _numba_type(declared.return_annotation)(*arguments)
        template = make_concrete_template(function.__name__, function, [self.signature])
        infer_global(function, types.Function(template))
        lower_builtin(function, *arguments)(self._call)

    def lower(self) -> str:
        target = _TARGET
        flags = compiler.Flags()
        flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
        flags.no_rewrites, flags.nrt, flags.error_model = True, False, "numpy"
        library = _Collector(target.codegen(), self.symbol)
        arguments, result_type = self.signature.args, self.signature.return_type
        description = compiler.compile_extra(
            _TYPING, target, self.function, arguments, result_type, flags, {}, library, _Pipeline
        ).fndesc
        body = library.module.get_global(description.mangled_name)
        body.linkage = "internal"
        body.attributes.add("alwaysinline")
        entry = self._declare(target, library.module)
        for attribute in (*self.function.llvm_attributes, "nounwind"):  # type: ignore[attr-defined]
            entry.attributes.add(attribute)
        builder = ir.IRBuilder(entry.append_basic_block())
        _, result = target.call_conv.call_function(
            builder, body, result_type, arguments, entry.args
        )
        if result_type is types.none:
            builder.ret_void()
        else:
            builder.ret(result)
        return str(library.module)

    def described(self) -> Signature:
        declared = self._declare(_TARGET, ir.Module())
        kind = declared.function_type
        return Signature(declared.calling_convention, str(kind.return_type), [*map(str, kind.args)])

    def _declare(self, context: Any, module: Any) -> Any:
        result, *arguments = map(
            context.get_value_type, (self.signature.return_type, *self.signature.args)
        )
        is_void = self.signature.return_type is types.none
        kind = ir.FunctionType(ir.VoidType() if is_void else result, arguments)
        declared = cgutils.get_or_insert_function(module, kind, self.symbol)
        if "cold" in self.function.llvm_attributes:  # type: ignore[attr-defined]
            declared.calling_convention = COLD_CONVENTION
        return declared

    def _call(self, context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        result = builder.call(self._declare(context, builder.module), arguments)
        return context.get_dummy_value() if signature.return_type is types.none else result


def _numba_type(annotation: Any) -> Any:
    if annotation is None:
        return types.none
    if annotation is bool:
        return types.boolean
    if annotation is Words:
        return types.CPointer(types.int64)
    if hasattr(annotation, "_fields"):
        return types.NamedUniTuple(types.int64, len(annotation._fields), annotation)
    if items := get_args(annotation):
        return types.UniTuple(types.int64, len(items))
    return types.int64


def _reachable(exports: list[FunctionType]) -> list[FunctionType]:
    found = list(exports)
    for function in found:
        named: list[Any] = [function.__globals__.get(name) for name in function.__code__.co_names]
        for value in named + [cell.cell_contents for cell in function.__closure__ or ()]:
            if hasattr(value, "llvm_attributes") and value not in found:
                found.append(value)
    return found


def _intrinsic_as_function(name: str, build: Any) -> tuple[str, Signature]:
    word, count = ir.IntType(64), build.__code__.co_argcount - 1
    function = ir.Function(ir.Module(), ir.FunctionType(word, [word] * count), name)
    function.attributes.add("alwaysinline")
    builder = ir.IRBuilder(function.append_basic_block())
    result = build(builder, *function.args)
    builder.ret(word(0) if result is None else result)
    function.module.triple = ""
    return str(function.module), Signature("", "i64", ["i64"] * count)


def lower(source: str) -> Lowered:
    module = sys.modules["generated"] = ModuleType("generated")
    exec(compile(source, "<generated>", "exec"), vars(module))
    exported = {getattr(module, name): name for name in module.__all__}
    marked = [each for each in exported if hasattr(each, "llvm_attributes")]
    lowered, natives = Lowered([], {}), []
    for number, function in enumerate(_reachable(marked)):
        if hasattr(function, "is_generated"):
            _Native(function, GENERATED + function.__name__)
        else:
            natives.append(
                _Native(function, exported.pop(function, f"{function.__name__}.{number}"))
            )
    for native in natives:
        lowered.texts.append(native.lower())
        if native.function in marked:
            lowered.exports[native.symbol] = native.described()
    for build, name in exported.items():
        text, lowered.exports[name] = _intrinsic_as_function(name, build)
        lowered.texts.append(text)
    return lowered


if __name__ == "__main__":
    gc.disable()
    print(json.dumps(lower(sys.stdin.buffer.read().decode())), flush=True)
    # Freeing numba's objects one by one would take a tenth of the time.
    os._exit(0)
