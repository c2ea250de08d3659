"""Compiling marked Python functions to one object file.

numba's decorators would optimise and link each function on its own, and leave code that needs
numba to run. Here numba lowers each function to LLVM IR, and LLVM optimises them all together.
"""

import inspect
from collections.abc import Iterator
from types import FunctionType
from typing import Any, get_args
from weakref import WeakKeyDictionary

import llvmlite.binding as llvm
from llvmlite import ir
from numba import types
from numba.core import cgutils, compiler, registry
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler_lock import global_compiler_lock
from numba.core.typing.templates import make_concrete_template

from dataplane.native.marks import Words

_TYPING = registry.cpu_target.typing_context
_TARGET = registry.cpu_target.target_context

#: The LLVM IR of each function compiled so far, with numba's description of it.
_lowered: WeakKeyDictionary[FunctionType, tuple[str, Any]] = WeakKeyDictionary()


class _Collector(JITCodeLibrary):  # type: ignore[misc]
    """Takes numba's output as it is."""

    def add_ir_module(self, module: Any) -> None:
        self.module = module


@global_compiler_lock  # type: ignore[untyped-decorator]
def build_object(exports: dict[str, FunctionType], machine: Any) -> bytes:
    """An object file with a C function, of integers to an integer, for each of `exports`."""
    _TYPING.refresh()
    _TARGET.refresh()
    functions: dict[FunctionType, None] = {}
    for function in exports.values():
        _lower_all(function, functions)
    module = llvm.parse_assembly(_entry_points(exports))
    for function in functions:
        module.link_in(llvm.parse_assembly(_lowered[function][0]))
    for symbol in (*module.functions, *module.global_variables):
        if not symbol.is_declaration and symbol.name not in exports:
            symbol.linkage = "internal"
        elif symbol.is_declaration and not symbol.name.startswith("llvm."):
            raise NotImplementedError(f"compiled code needs numba's runtime for {symbol.name}")
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    options.loop_vectorization = options.slp_vectorization = False
    passes = llvm.create_pass_builder(machine, options)
    passes.getModulePassManager().run(module, passes)
    return machine.emit_object(module)  # type: ignore[no-any-return]


def _lower_all(function: FunctionType, done: dict[FunctionType, None]) -> None:
    if function not in done:
        for callee in _callees(function):
            _lower_all(callee, done)
        if function not in _lowered:
            _lowered[function] = _lower(function)
        done[function] = None


def _callees(function: FunctionType) -> Iterator[FunctionType]:
    visible = [function.__globals__.get(name) for name in function.__code__.co_names]
    visible += (cell.cell_contents for cell in function.__closure__ or ())
    return (value for value in visible if hasattr(value, "llvm_attributes"))  # type: ignore[misc]


def _lower(function: FunctionType) -> tuple[str, Any]:
    declared = inspect.signature(function)
    arguments = [_numba_type(parameter.annotation) for parameter in declared.parameters.values()]
    signature = _numba_type(declared.return_annotation)(*arguments)
    flags = compiler.Flags()
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = flags.no_rewrites = True
    flags.nrt, flags.error_model = False, "numpy"
    library = _Collector(_TARGET.codegen(), function.__name__)
    result = compiler.compile_extra(
        _TYPING, _TARGET, function, signature.args, signature.return_type, flags, {}, library
    )
    template = make_concrete_template(function.__name__, function, [signature])
    _TYPING.insert_user_function(function, template)
    _TARGET.insert_user_function(function, result.fndesc, ())
    attributes = library.module.get_global(result.fndesc.mangled_name).attributes
    for attribute in (*function.llvm_attributes, "nounwind"):  # type: ignore[attr-defined]
        attributes.add(attribute)
    return cgutils.normalize_ir_text(str(library.module)), result.fndesc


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


def _entry_points(exports: dict[str, FunctionType]) -> str:
    module, word = ir.Module(), ir.IntType(64)
    for name, function in exports.items():
        description = _lowered[function][1]
        entry = ir.Function(module, ir.FunctionType(word, [word] * len(description.args)), name)
        builder = ir.IRBuilder(entry.append_basic_block())
        callee = _TARGET.declare_function(module, description)
        _, result = _TARGET.call_conv.call_function(
            builder, callee, description.restype, description.argtypes, entry.args
        )
        builder.ret(result)
    return str(module)
