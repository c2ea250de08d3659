"""The CPUs that code is compiled for: this machine's, and families of others."""

import functools
from typing import NamedTuple

import llvmlite.binding as llvm


class Cpu(NamedTuple):
    """In LLVM's words."""

    triple: str
    name: str
    features: str

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86")


_V2 = "+cx16,+popcnt,+sahf,+sse4.2"
_V3 = f"{_V2},+avx2,+bmi,+bmi2,+f16c,+fma,+lzcnt,+movbe"
#: The most capable first.
FAMILIES = {
    "arm64": Cpu("aarch64-unknown-linux-gnu", "generic", ""),
    "x86-64-v3": Cpu("x86_64-unknown-linux-gnu", "x86-64-v3", _V3),
    "x86-64-v2": Cpu("x86_64-unknown-linux-gnu", "x86-64-v2", _V2),
}


@functools.cache
def own() -> Cpu:
    features = llvm.get_host_cpu_features().flatten()
    return Cpu(llvm.get_process_triple(), llvm.get_host_cpu_name(), features)


def own_families() -> list[str]:
    """Those whose code this machine can run."""
    architecture, features = own().triple.partition("-")[0], {"", *own().features.split(",")}
    return [
        name
        for name, cpu in FAMILIES.items()
        if cpu.triple.startswith(architecture) and features >= set(cpu.features.split(","))
    ]
