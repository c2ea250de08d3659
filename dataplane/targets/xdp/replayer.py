"""Running packets through a program that is attached to nothing, and then through the host."""

import ctypes

from dataplane.bpf.syscall import NUMBER
from dataplane.errors import LateenError
from dataplane.native.library import libc_address
from dataplane.ports.batch import Batch
from dataplane.targets.nic import play_between_reviews
from dataplane.targets.site import Site
from dataplane.targets.soft.engine import SoftEngine
from dataplane.targets.xdp import kernels
from dataplane.targets.xdp.design import Design
from dataplane.targets.xdp.tier import XdpTier


class ReplayTier(XdpTier):
    def __init__(self, design: Design, host: SoftEngine, site: Site) -> None:
        super().__init__(design, host, site)
        self._program, self.warnings = design.load({"memory": self.block}), design.warnings
        self._verdicts = (ctypes.c_int64 * (len(host.reasons) + 1))()
        self._replay = kernels.library().function("replay", 4)
        shared = self.shared
        shared.syscall, shared.bpf = libc_address("syscall"), NUMBER
        shared.process, shared.advance, shared.arena = host.host_code()
        shared.verdicts = ctypes.addressof(self._verdicts)
        shared.request[0] = self._program.descriptor

    def process(self, batch: Batch) -> None:
        self.mirror()
        play_between_reviews(self._play, self.shared, self.host, batch, self.manager)
        self.write_back()
        self.completed = sum(self._verdicts)

    def _play(self, descriptors: int, count: int, time_shift: int) -> int:
        done = self._replay(self.address, descriptors, count, time_shift)
        if self.shared.failure:
            raise LateenError("the kernel would not run the program (BPF_PROG_TEST_RUN)")
        return done

    def drops(self) -> dict[str, int]:
        return dict(zip(self.host.reasons, self._verdicts[1:], strict=True))
