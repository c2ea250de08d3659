"""The words that generated code keeps on the stack for one packet. The NF's cells follow these."""

#: The address of the packet's first byte.
DATA = 0
#: The program's inputs.
TIME, LENGTH, CAPTURED_LENGTH, LINK_TYPE, INGRESS_PORT = 1, 2, 3, 4, 5
#: Once the packet has moved to spare memory, the lowest address that it may grow to.
FLOOR = 6
#: The packet's descriptor, and a constant that the captured length is known to reach.
DESCRIPTOR, AT_LEAST = 7, 8
#: In the look-ahead: the packet's row, its bit in a set of rows, and the path to note for it.
OWN_ROW, OWN_BIT, OWN_PATH = 9, 10, 11
#: The packet's first copy, and its own descriptor once `DESCRIPTOR` has been a copy's.
FIRST_COPY, OWN_DESCRIPTOR = 12, 13
FIRST_CELL = 14
