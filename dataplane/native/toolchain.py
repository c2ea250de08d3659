"""Compiling a module of marked functions to one object file."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import llvmlite.binding as llvm

MAX_WORKERS = 4
# Below this many characters of source, a second numba costs more to start than it saves.
_WORTH_SHARING = 40_000


def build_object(source: str, machine: Any) -> bytes:
    """An object file with a C function, of integers to an integer, for each name in `__all__`."""
    cores = len(os.sched_getaffinity(0))
    workers = min(cores, MAX_WORKERS) if len(source) > _WORTH_SHARING else 1
    with ThreadPoolExecutor(workers) as pool:
        shares = list(pool.map(partial(_lower, source, workers), range(workers)))
    context = llvm.create_context()
    module = llvm.parse_assembly("", context)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    for share in shares:
        for text in share["ir"]:
            module.link_in(llvm.parse_assembly(text, context))
    for symbol in (*module.functions, *module.global_variables):
        if symbol.is_declaration and not symbol.name.startswith("llvm."):
            raise NotImplementedError(f"compiled code needs numba's runtime for {symbol.name}")
        if not symbol.is_declaration and symbol.name not in shares[0]["exports"]:
            symbol.linkage = "internal"
    module.verify()
    _optimise(module, machine)
    return machine.emit_object(module)  # type: ignore[no-any-return]


def _lower(source: str, workers: int, worker: int) -> Any:
    # The user's own numba settings, such as NUMBA_DISABLE_JIT, are not meant for this.
    environment = {name: value for name, value in os.environ.items() if name[:6] != "NUMBA_"}
    environment["PYTHONPATH"] = os.pathsep.join(filter(None, sys.path))
    command = [sys.executable, "-P", "-m", "dataplane.native.lowering", str(worker), str(workers)]
    done = subprocess.run(command, input=source.encode(), capture_output=True, env=environment)
    if done.returncode:
        raise RuntimeError(f"numba failed on generated code:\n{done.stderr.decode()}")
    return json.loads(done.stdout)


def _optimise(module: Any, machine: Any) -> None:
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    options.loop_vectorization = options.slp_vectorization = False
    # Tidying each function before it is copied into its callers shortens all that follows.
    tidy = llvm.create_new_module_pass_manager()
    tidy.add_sroa_pass()
    tidy.add_ipsccp_pass()
    tidy.add_simplify_cfg_pass()
    tidy.run(module, llvm.create_pass_builder(machine, options))
    passes = llvm.create_pass_builder(machine, options)
    passes.getModulePassManager().run(module, passes)
