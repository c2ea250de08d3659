"""Running packets through a program that is attached to nothing, and then through the host."""

import ctypes

from dataplane.bpf.programs import Program
from dataplane.errors import LateenError
from dataplane.native.library import libc_address
from dataplane.ports.batch import Batch
from dataplane.targets.offloading import play_between_reviews
from dataplane.targets.soft.engine import SoftEngine
from dataplane.targets.tier import Manager
from dataplane.targets.xdp import kernels
from dataplane.targets.xdp.tier import XdpTier


class Replayer:
    def __init__(self, program: Program, tier: XdpTier, host: SoftEngine) -> None:
        self._program, self._tier, self._host = program, tier, host
        self._verdicts = (ctypes.c_int64 * (len(host.reasons) + 1))()
        self._replay = kernels.library().function("replay", 4)
        book = tier.book
        book.syscall = libc_address("syscall")
        book.process, book.advance = map(host.library.address, ("process", "advance"))
        book.arena, book.verdicts = host.arenas[0].address, ctypes.addressof(self._verdicts)
        book.request[0] = program.descriptor

    def replay(self, batch: Batch, manager: Manager) -> None:
        self._tier.mirror()
        play_between_reviews(self._play, self._tier.book, self._host, batch, manager)
        self._tier.write_back()

    def _play(self, descriptors: int, count: int, time_shift: int) -> int:
        done = self._replay(self._tier.address, descriptors, count, time_shift)
        if self._tier.book.failure:
            raise LateenError("the kernel would not run the program (BPF_PROG_TEST_RUN)")
        return done

    @property
    def completed(self) -> int:
        return sum(self._verdicts)

    def drops(self) -> dict[str, int]:
        return dict(zip(self._host.reasons, self._verdicts[1:], strict=True))
