"""What the host keeps about the NIC, for its compiled code. Places in memory are addresses here."""

import ctypes

from dataplane.native.structures import WORD, offsets_of, words
from dataplane.targets.xdp.memory import OffloadLayout

LOG_SIZE = 1 << 20
#: Filter cells that wait to be counted down.
MOST_DEFERRED = 4096


class OffloadTable(ctypes.Structure):
    _fields_ = (
        *words(" ".join(OffloadLayout._fields)),
        *words("nic memory arena journal header host_entries host_stride host_seen host_value"),
        *words("value_size sides key_words"),
        # For each host slot, its place or 0. For each place, the version that the host has copied.
        *words("places copied"),
        # The places that have ever been used, and lists of those that are free and borrowed.
        *words("places_used free free_count borrowed borrowed_count"),
        # The slots that the host has looked up or filled. Python reads the other log.
        *words("log log_length other_log other_length"),
        *words("deferred_count"),
        ("deferred", WORD * MOST_DEFERRED),
    )


class Nic(ctypes.Structure):
    _fields_ = (
        *words("memory offload_tables table_count is_unsettled logged"),
        # For a replay: what to call, and the count of each verdict on the NIC.
        *words("syscall bpf arena process advance verdicts failure"),
        # It pauses for the residency policy at this time and length of the logs, or at this length.
        *words("review_time review_logged most_logged"),
        # The attributes of BPF_PROG_TEST_RUN.
        ("request", ctypes.c_uint32 * 10),
    )


TABLE, NIC = map(offsets_of, (OffloadTable, Nic))
