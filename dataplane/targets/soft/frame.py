"""The words that generated code keeps on the stack for one packet. The NF's cells follow these."""

#: The address of the packet's first byte.
DATA = 0
#: The program's inputs.
TIME, LENGTH, CAPTURED_LENGTH, LINK_TYPE = 1, 2, 3, 4
#: Once the packet has moved to spare memory, the lowest address that it may grow to.
FLOOR = 5
#: The packet's descriptor, and a constant that the captured length is known to reach.
DESCRIPTOR, AT_LEAST = 6, 7
FIRST_CELL = 8
