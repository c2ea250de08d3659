"""The xdp target in a replay. The kernel runs the program, which is attached to nothing."""

import ctypes
from collections import Counter

from dataplane.bpf import syscall
from dataplane.bpf.maps import Block
from dataplane.compiler import ir
from dataplane.errors import LateenError
from dataplane.language.function import NetworkFunction
from dataplane.native.library import call_directly, libc_address
from dataplane.ports.batch import DESCRIPTOR_SIZE, Batch
from dataplane.targets.soft.engine import SoftEngine
from dataplane.targets.tier import Manager, Offloading, Welcome
from dataplane.targets.xdp import kernels
from dataplane.targets.xdp.design import Design
from dataplane.targets.xdp.tier import XdpTier


class XdpEngine(SoftEngine, Offloading):
    def __init__(self, nf: NetworkFunction, program: ir.Program, seed: int, entries: int) -> None:
        syscall.check_privileges()
        design = Design(program, entries)
        block = Block.create("memory", design.layout.size)
        self.loaded = design.load({"memory": block})
        super().__init__(nf, program, seed)
        self.warnings = design.warnings
        self._tier = XdpTier(design, block, self, call_directly)
        self.shelves = self._tier.shelves
        self.manager: Manager = Welcome(self.shelves)
        self._verdicts = (ctypes.c_int64 * (len(self.reasons) + 1))()
        self._replay = kernels.library().function("replay", 4)
        book = self._tier.book
        book.syscall, book.syscall_number = libc_address("syscall"), syscall.NUMBER
        book.process, book.advance = map(self.library.address, ("process", "advance"))
        book.arena, book.verdicts = self.arenas[0].address, ctypes.addressof(self._verdicts)
        book.request[0] = self.loaded.descriptor
        self._tier.begin()

    def process(self, batch: Batch) -> None:
        book, done = self._tier.book, 0
        self._lend_spare(batch, 0)
        self._tier.mirror()
        while True:
            book.review_time, book.review_logged, book.most_logged = self.manager.next_review
            rest = batch.table.address + DESCRIPTOR_SIZE * done, batch.count - done
            done += self._replay(self._tier.address, *rest, batch.time_shift)
            if book.failure:
                raise LateenError("the kernel would not run the program (BPF_PROG_TEST_RUN)")
            if done == batch.count:
                break
            self.manager.review(self.now)
        self._tier.write_back()

    def drops(self) -> dict[str, int]:
        on_nic = Counter(dict(zip(self.reasons, self._verdicts[1:], strict=True)))
        return dict(Counter(super().drops()) + on_nic)

    @property
    def completed_on_nic(self) -> int:
        return sum(self._verdicts)
