"""What the host's compiled code keeps about the gate. Places in memory are addresses here."""

import ctypes

from dataplane.native.structures import WORD, offsets_of, words
from dataplane.ports.batch import Descriptor
from dataplane.ports.live.layout import BURST

#: The lobby's registers that compiled code uses.
REGISTERS = "level target delay cost shed_at handed taken drained is_leaving row marks"


class Desk(ctypes.Structure):
    _fields_ = (
        *words(REGISTERS),
        *words("gate lobby process advance arena settle nic clock_gettime"),
        # By the gate's verdict: the code that the packet gets, and how many have got it.
        ("codes", WORD * 8),
        ("shed", WORD * 8),
        *words("is_enabled drag"),
        # The detector's notes: its last turn, and the stretch of time that it is judging.
        *words("reviewed_at stretch_start stretch_delay stretch_busy"),
        *words("work_time work_count ticket ticket_time"),
        # What it reports.
        *words("busy queue_delay episodes started_at ended_at peak_delay worst_level"),
        ("clock", WORD * 2),
        ("rows", WORD * BURST),
        ("copies", Descriptor * BURST),
    )


DESK = offsets_of(Desk)
