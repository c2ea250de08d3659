"""The steps that one packet took through a program with probes."""

import ctypes

from dataplane.native.structures import WORD, offsets_of, words

#: A longer trace is cut here.
MOST_STEPS = 4096
#: A word holds a step's number, and above it a register's index or an entry's slot.
STEP_BITS = 24
STEP_MASK = (1 << STEP_BITS) - 1
PROFILER, EMULATOR = range(OBSERVERS := 2)


class Trace(ctypes.Structure):
    _fields_ = (
        # For each, a C function or 0, and the argument that it takes before this trace.
        ("observers", WORD * 2 * OBSERVERS),
        # A packet's bucket follows from its first entry's key. Without one, it is arbitrary.
        *words("packets wire bucket count"),
        ("steps", WORD * MOST_STEPS),
    )


TRACE = offsets_of(Trace)
