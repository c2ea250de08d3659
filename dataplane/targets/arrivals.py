"""The packets of a burst that admission control has yet to learn from, as they arrived.

Learning costs more than most NFs do, and a flow that is known has nothing more to teach. So that
answer is cached where the NF reads anyway: an entry has a *stamp* for each direction, a hash of the
known flow that last used it. A packet whose stamp is not there is logged.
"""

import ctypes

from dataplane.native.structures import WORD, offsets_of, words
from dataplane.ports.batch import Descriptor
from dataplane.state.arena import BURST

#: The bytes of a frame that are kept.
HEADERS = 512


class Arrivals(ctypes.Structure):
    _fields_ = (
        *words("count"),
        # Copies, which point into `frames`, and the addresses of the packets' own.
        ("descriptors", Descriptor * BURST),
        ("originals", WORD * BURST),
        # The address of its stamp, or 0 if it has no entry, and what the stamp should be.
        ("places", WORD * BURST),
        ("stamps", WORD * BURST),
        ("frames", ctypes.c_uint8 * (HEADERS * BURST)),
    )


LOG = offsets_of(Arrivals)
