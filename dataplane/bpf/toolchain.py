"""LLVM IR to a BPF object file."""

from collections.abc import Callable

import llvmlite.binding as llvm

from dataplane.bpf.programs import RefusedError
from dataplane.native import cache
from dataplane.native.library import environment

# A jump reaches 32,767 instructions, and LLVM ends the process rather than emit a longer one.
_MOST_LINES = 16_000


def build(source: str, generate: Callable[[], str]) -> bytes:
    """`source` is any text that determines what `generate` returns."""
    key = cache.key_for("bpf", source, environment())
    if (code := cache.read(key)) is None:
        cache.write(key, code := compile_text(generate()))
    return code


def compile_text(text: str) -> bytes:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    # Likewise for a deep stack, which the verifier refuses more gently.
    llvm.set_option("lateen", "-bpf-stack-size=32000")
    target = llvm.Target.from_triple("bpfel")
    machine = target.create_target_machine(cpu="v3", opt=2, codemodel="small")
    module = llvm.parse_assembly(text)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    options.loop_vectorization = options.slp_vectorization = options.loop_unrolling = False
    passes = llvm.create_pass_builder(machine, options)
    passes.getModulePassManager().run(module, passes)
    if str(module).count("\n") > _MOST_LINES:
        raise RefusedError("it is too long for a BPF program")
    return machine.emit_object(module)  # type: ignore[no-any-return]
