"""Running packets through a program that is attached to nothing, and then through the host."""

import ctypes

from dataplane.bpf.programs import Program
from dataplane.errors import LateenError
from dataplane.native.library import libc_address
from dataplane.ports.batch import DESCRIPTOR_SIZE, Batch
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

    def process(self, batch: Batch, manager: Manager) -> None:
        book, done = self._tier.book, 0
        self._host.lend_spare(batch, 0)
        self._tier.mirror()
        while True:
            book.review_time, book.review_logged, book.most_logged = manager.next_review
            rest = batch.table.address + DESCRIPTOR_SIZE * done, batch.count - done
            done += self._replay(self._tier.address, *rest, batch.time_shift)
            if book.failure:
                raise LateenError("the kernel would not run the program (BPF_PROG_TEST_RUN)")
            if done == batch.count:
                break
            manager.review(self._host.now)
        self._tier.write_back()

    @property
    def completed(self) -> int:
        return sum(self._verdicts)

    def drops(self) -> dict[str, int]:
        return dict(zip(self._host.reasons, self._verdicts[1:], strict=True))
