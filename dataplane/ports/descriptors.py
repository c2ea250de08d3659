"""Reading a packet's descriptor, in compiled code."""

from dataplane.language.packets.parts import MAX_LENGTH
from dataplane.native.arithmetic import larger, smaller
from dataplane.native.intrinsics import load32
from dataplane.native.marks import inline
from dataplane.ports.batch import CAPTURED, WIRE


@inline
def length_on_arrival(descriptor: int) -> int:
    return smaller(larger(load32(descriptor, WIRE), load32(descriptor, CAPTURED)), MAX_LENGTH)
