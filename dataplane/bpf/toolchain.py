"""LLVM IR to a BPF object file."""

import re
from collections.abc import Callable

import llvmlite.binding as llvm

from dataplane.bpf.assembly import BARRIER, FENCE
from dataplane.bpf.programs import TooLargeError
from dataplane.native import cached_code, cpus
from dataplane.native.cpus import Cpu

# A jump reaches 32,767 instructions, and LLVM ends the process rather than emit a longer one.
_MOST_LINES = 16_000


def build(source: str, generate: Callable[[], str]) -> bytes:
    """`source` is a text that determines what `generate` returns. A target's names its module."""
    return cached_code.find_or_compile(f"bpf {source}", generate, compile_text)


def compile_text(text: str, cpu: Cpu | None = None) -> bytes:
    if (cpu or cpus.own()).is_x86:
        # It keeps loads in order by itself, and stores too.
        text = re.sub(rf"%\w+ = {FENCE}", BARRIER, text)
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
        raise TooLargeError("it is too long for a BPF program")
    return machine.emit_object(module)  # type: ignore[no-any-return]
