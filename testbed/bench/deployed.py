"""An NF as a deployment runs it, less the ports: with a state file, the journal and shedding."""

import functools
import os
import tempfile

from dataplane import NetworkFunction
from dataplane.admission.control import AdmissionControl
from dataplane.admission.policy import OverloadPolicy
from dataplane.native.library import Library
from dataplane.ports.batch import Batch
from dataplane.targets.choice import TargetChoice
from dataplane.targets.site import Site

#: On disk, as a deployment's state is. /tmp is often in memory.
_FOLDER = "/var/tmp"

_SOURCE = """
from dataplane.native.arithmetic import smaller
from dataplane.native.intrinsics import call, load64
from dataplane.native.marks import native
from dataplane.ports.batch import DESCRIPTOR_SIZE, TIME


@native
def serve(context, review, process, descriptors, count):
    taken = 0
    while count:
        most = call(review, context, load64(descriptors, TIME), 1, taken, 0, 0)
        taken = smaller(most, count)
        call(process, context, descriptors, taken, 0, 0, 0)
        descriptors += DESCRIPTOR_SIZE * taken
        count -= taken
    return 0


__all__ = ["serve"]
"""


class Deployed:
    """For each burst it makes the packet loop's two calls: to detect overload, and to process."""

    def __init__(self, nf: NetworkFunction) -> None:
        with tempfile.TemporaryFile(dir=_FOLDER) as file:
            site = Site(state_file=os.dup(file.fileno()))
        self.engine = engine = TargetChoice.of(None).compile(nf, durable=True).start(0, 1, site)
        assert engine.state is not None
        engine.claim_memory()
        engine.state.seal()
        self.admission = admission = AdmissionControl(engine)
        admission.set_policy(**OverloadPolicy().parameters())
        admission.guard()
        self._library = Library("the benchmark's loop", _SOURCE)
        code = admission.address, admission.review, admission.process
        self._serve = functools.partial(self._library.function("serve", 5), *code)

    def process(self, batch: Batch) -> None:
        self.engine.lend_spare(batch, 0)  # type: ignore[attr-defined]
        self._serve(batch.table.address, batch.count)
