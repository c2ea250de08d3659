"""Running a program on a frame, from compiled code."""

from dataplane.bpf.syscall import Command
from dataplane.native.intrinsics import call, load32, store32, store64
from dataplane.native.marks import inline

#: What a page has left, beside the kernel's headroom and its own notes.
LONGEST = 3000
_TEST_RUN = int(Command.PROG_TEST_RUN)
# Within the request, which begins with the program's descriptor.
_RESULT, _SIZE_IN, _SIZE_OUT, _DATA_IN, _DATA_OUT, _REQUEST_SIZE = 4, 8, 12, 16, 24, 40


@inline
def run_on(syscall: int, number: int, request: int, frame: int, size: int, output: int) -> int:
    """The program's result, or -1. The frame goes to `output` as it left it, unless that is 0.

    The system call's `number` is no constant, since this may be compiled for another machine.
    """
    store32(request, _SIZE_IN, size)
    store32(request, _SIZE_OUT, size if output else 0)
    store64(request, _DATA_IN, frame)
    store64(request, _DATA_OUT, output)
    if call(syscall, number, _TEST_RUN, request, _REQUEST_SIZE, 0, 0) < 0:
        return -1
    return load32(request, _RESULT)
