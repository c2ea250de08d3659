"""The context of admission control's compiled code. Pointers are plain addresses here."""

import ctypes

from dataplane.native.structures import WORD, offsets_of, words
from dataplane.ports.batch import Descriptor
from dataplane.ports.kernel.layout import BURST

#: The admission state's registers that compiled code uses.
REGISTERS = "level target delay cost shed_at handed taken drained is_leaving row marks"


class AdmissionContext(ctypes.Structure):
    _fields_ = (
        *words(REGISTERS),
        *words("program state process advance arena settle nic clock_gettime"),
        # By admission control's verdict: the code that the packet gets, and how many have got it.
        ("codes", WORD * 8),
        ("shed", WORD * 8),
        *words("is_enabled drag"),
        # The detector's state: its last turn, and the interval that it is measuring.
        *words("reviewed_at stretch_start stretch_delay stretch_busy"),
        *words("work_time work_count sequence sequence_time"),
        # What it reports.
        *words("busy queue_delay episodes started_at ended_at peak_delay worst_level"),
        ("clock", WORD * 2),
        ("rows", WORD * BURST),
        ("copies", Descriptor * BURST),
    )


CONTEXT = offsets_of(AdmissionContext)
