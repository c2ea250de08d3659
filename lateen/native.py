"""For a controller's inner loops: functions of 64-bit words, compiled to machine code.

Only the source that a `Library` compiles should import this module, since it loads numba.
"""

from dataplane.native.arithmetic import add, smaller
from dataplane.native.intrinsics import load32, load64, one_if, stack_words
from dataplane.native.marks import inline, native

__all__ = ["add", "inline", "load32", "load64", "native", "one_if", "smaller", "stack_words"]
