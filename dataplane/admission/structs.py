"""The context of admission control's compiled code. Pointers are plain addresses here."""

import ctypes

from dataplane.native.structures import WORD, offsets_of, words
from dataplane.ports.batch import Descriptor
from dataplane.ports.forwarding.layout import BURST
from dataplane.targets.arrivals import Arrivals

#: The admission state's registers that compiled code uses.
REGISTERS = (
    "level target delay cost shed_at handed taken drained is_leaving row marks progress known notes"
)


class AdmissionContext(ctypes.Structure):
    _fields_ = (
        *words(REGISTERS),
        *words("program state process advance arena settle nic journal clock_gettime"),
        # By admission control's verdict: the code that the packet gets, and how many have got it.
        ("codes", WORD * 8),
        ("shed", WORD * 8),
        *words("is_enabled drag"),
        # The detector's state: its last turn, and the interval that it is measuring.
        *words("reviewed_at stretch_start stretch_delay stretch_busy stretch_bursts behind"),
        # Bursts so far, and how many of the last that were timed were slow.
        *words("bursts slow_bursts"),
        *words("work_time work_count sequence sequence_time"),
        # What it reports.
        *words("busy queue_delay episodes started_at ended_at peak_delay worst_level"),
        ("clock", WORD * 2),
        ("rows", WORD * BURST),
        ("copies", Descriptor * BURST),
        ("arrivals", Arrivals),
        # Whether most were. Other workers read it, so it lies apart from what changes often.
        ("is_slow", WORD * 8),
    )


CONTEXT = offsets_of(AdmissionContext)
