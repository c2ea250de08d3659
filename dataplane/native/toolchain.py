"""LLVM, and the numba that feeds it: from marked functions to an object file."""

import json
import os
import subprocess
import sys
from collections.abc import Collection
from typing import Any, NamedTuple

import llvmlite.binding as llvm

from dataplane.native import cpus
from dataplane.native.cpus import Cpu


class Signature(NamedTuple):
    """Of a marked function, in LLVM's words."""

    convention: str
    result: str
    parameters: list[str]


class Lowered(NamedTuple):
    """LLVM IR, a text for each function, and the functions that others may call."""

    texts: list[str]
    exports: dict[str, Signature]


def lower_with_numba(source: str) -> Lowered:
    # The user's own numba settings, such as NUMBA_DISABLE_JIT, are not meant for this.
    environment = {name: value for name, value in os.environ.items() if name[:6] != "NUMBA_"}
    environment["PYTHONPATH"] = os.pathsep.join(filter(None, sys.path))
    command = [sys.executable, "-P", "-m", "dataplane.native.lowering"]
    done = subprocess.run(command, input=source.encode(), capture_output=True, env=environment)
    if done.returncode:
        raise RuntimeError(f"numba failed:\n{done.stderr.decode()}")
    texts, exports = json.loads(done.stdout)
    return Lowered(texts, {name: Signature(*each) for name, each in exports.items()})


def link(parts: list[Any], exports: Collection[str]) -> Any:
    """One tidied module, from LLVM IR as text or as bitcode."""
    context, target = llvm.create_context(), machine()
    module = _aimed(llvm.parse_assembly("", context), target)
    for part in parts:
        parse = llvm.parse_assembly if isinstance(part, str) else llvm.parse_bitcode
        module.link_in(_aimed(parse(part, context), target))
    for symbol in (*module.functions, *module.global_variables):
        if not symbol.is_declaration and symbol.name not in exports:
            symbol.linkage = "internal"
    module.verify()
    # Tidying each function before it is copied into its callers shortens all that follows.
    run_passes(module, "global_dead_code_eliminate", "sroa", "ipsccp", "simplify_cfg")
    return module


def run_passes(module: Any, *names: str) -> None:
    passes = llvm.create_new_module_pass_manager()
    for name in names:
        getattr(passes, f"add_{name}_pass")()
    passes.run(module, _pass_builder(cpus.own()))


def object_file(module: Any, cpu: Cpu, *, optimised: bool) -> bytes:
    """With a C function for each export. For this machine's CPU, it uses the module up."""
    for symbol in (*module.functions, *module.global_variables):
        if symbol.is_declaration and not symbol.name.startswith("llvm."):
            raise NotImplementedError(f"compiled code needs numba's runtime for {symbol.name}")
    target = machine(2 if optimised else 0, cpu)
    if cpu != cpus.own():
        module = _aimed(module.clone(), target)
    if optimised:
        builder = _pass_builder(cpu)
        builder.getModulePassManager().run(module, builder)
    return target.emit_object(module)  # type: ignore[no-any-return]


def has_jump_erratum() -> bool:
    """Skylake cores do not cache the decoded form of a jump that touches a 32-byte boundary."""
    return llvm.get_host_cpu_name() in ("skylake", "skylake-avx512", "cascadelake", "cooperlake")


def machine(level: int = 2, cpu: Cpu | None = None) -> Any:
    cpu = cpu or cpus.own()
    llvm.initialize_all_targets()
    # Most branches on a packet are predictable, and so cheaper than merging their conditions.
    if cpu.is_x86:
        llvm.set_option("lateen", "-x86-br-merging-base-cost=-1")
        # It would turn a choice between TCP and UDP into a branch, which a mix mispredicts.
        llvm.set_option("lateen", "-x86-cmov-converter=false")
    # A few comparisons, of which the first mostly decides, are cheaper than an indirect jump.
    llvm.set_option("lateen", "-min-jump-table-entries=32")
    if has_jump_erratum():
        llvm.set_option("lateen", "-x86-branches-within-32B-boundaries")
        # Prefixes move a jump for nothing, where a no-op would take a slot.
        llvm.set_option("lateen", "-x86-pad-max-prefix-size=5")
    llvm.initialize_all_asmprinters()
    llvm.initialize_native_asmparser()
    return llvm.Target.from_triple(cpu.triple).create_target_machine(
        cpu=cpu.name,
        features=cpu.features,
        opt=level,
        reloc="static",
        codemodel="jitdefault",
        jit=True,
    )


def _aimed(module: Any, target: Any) -> Any:
    """IR of integers and addresses suits every little-endian CPU of 64 bits."""
    module.triple, module.data_layout = target.triple, str(target.target_data)
    return module


def _pass_builder(cpu: Cpu) -> Any:
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    options.loop_vectorization = options.slp_vectorization = False
    return llvm.create_pass_builder(machine(cpu=cpu), options)
