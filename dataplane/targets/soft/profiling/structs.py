"""What the profiler's compiled code records. Places in memory are addresses here."""

import ctypes

from dataplane.compiler.footprint import BUCKETS
from dataplane.native.structures import WORD, offsets_of, words
from dataplane.state.trace import MOST_STEPS

MOST_PACKETS = 1 << 21
#: Of each item, the first so many accesses are logged.
LOG_SIZE = 1 << 21
#: Room for different paths, and for all their steps.
PATHS, PATH_STEPS = 1 << 12, 1 << 20
#: The packets whose paths find no room are stood for by so many of them.
SAMPLES = 64
#: In packets. Buckets are counted over longer intervals, so that chance hardly shows.
INTERVAL, BUCKETS_INTERVAL = 1 << 10, 1 << 12
LONGEST_FRAME = 1 << 14
#: A logged access has its entry or line above these bits, which hold these flags and the bucket.
LINE_SHIFT, IS_UPDATE, IS_INSERT = 9, 1 << 7, 1 << 8
#: Above that is its packet's number.
PACKET_SHIFT = 41


class Watched(ctypes.Structure):
    """An item. A table's stride is a line's, so that a line's number is an entry's slot."""

    _fields_ = words("stride log logged touches inserts last_packet last_line")


class Path(ctypes.Structure):
    _fields_ = words("digest packets first length")


class Sample(ctypes.Structure):
    _fields_ = (*words("length"), ("steps", WORD * MOST_STEPS))


class Record(ctypes.Structure):
    _fields_ = (
        # For each step, its kind and then its item.
        *words("steps items packets path_steps steps_used without_room"),
        ("paths", Path * PATHS),
        ("samples", Sample * SAMPLES),
        ("buckets", WORD * BUCKETS * (MOST_PACKETS // BUCKETS_INTERVAL)),
        ("sizes", WORD * (LONGEST_FRAME + 1)),
        ("for_host", WORD * (MOST_PACKETS // INTERVAL)),
    )


WATCHED, PATH, SAMPLE, RECORD = map(offsets_of, (Watched, Path, Sample, Record))
