"""Where a hook keeps things. A table is a hash map, whose values are the soft target's slots."""

import struct
from typing import Literal, TypeAlias

#: Where it runs. On a deployment, it is an XDP program that the NF's goes on to.
Site: TypeAlias = Literal["xdp", "tc", "deployment"]

#: The map `memory` begins with these words, and the registers follow.
PACKETS, LOST_ENTRIES, LOST_SAMPLES, IS_CAPTURED, CLOCK_OFFSET = range(0, 40, 8)
FIRST_REGISTER = 64
#: The map `post` belongs to one attachment: its place among the tail-call slots, and its direction.
PLACE, IS_OUTGOING, POST_SIZE = 0, 8, 16

#: A sample is its time, length, reason and direction, and then the packet's first bytes.
SAMPLE = struct.Struct("=4Q")
LONGEST_SAMPLE, RING_SIZE = 1 << 14, 1 << 23
#: A hook reads this many of a packet's bytes.
HEAD_SIZE = 512
LARGEST_SLOT, MOST_CELLS = 1024, 512

#: Within the map `scratch`, of which each CPU has its own.
CELLS = 0
SLOT = CELLS + 8 * MOST_CELLS
RECORD = SLOT + LARGEST_SLOT
SCRATCH_WORDS = (RECORD + SAMPLE.size + LONGEST_SAMPLE) // 8
