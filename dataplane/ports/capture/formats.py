"""Facts about the two file formats, and the words that Python shares with the compiled kernels."""

PCAP_MICRO, PCAP_NANO = 0xA1B2C3D4, 0xA1B23C4D
#: The variant of some old Linux systems, whose records have eight more bytes.
PCAP_MODIFIED = 0xA1B2CD34
PCAP_FILE_HEADER, PCAP_RECORD_HEADER = 24, 16

SECTION_HEADER = 0x0A0D0D0A
INTERFACE_DESCRIPTION, OBSOLETE_PACKET, SIMPLE_PACKET, ENHANCED_PACKET = 1, 2, 3, 6
BYTE_ORDER_MAGIC = 0x1A2B3C4D
OPTION_END, OPTION_COMMENT, OPTION_RESOLUTION, OPTION_FCS_LENGTH, OPTION_OFFSET = 0, 1, 9, 13, 14
#: The bytes of an enhanced or obsolete packet block before its packet, and of a simple one.
PACKET_BLOCK_HEADER, SIMPLE_BLOCK_HEADER = 28, 12

#: Wireshark's limit too.
MAX_BLOCK = 16 << 20
MAX_INTERFACES = 4096
#: The largest snap length that libpcap accepts for Ethernet.
FULL_SNAP_LENGTH = 262_144
#: The last second that pcap can hold, in the year 2106.
LAST_SECOND = 0xFFFFFFFF

# A scanner's words, as byte offsets. `INTERFACE_COUNT` descriptions follow them in pcapng.
POSITION, COUNT, SWAPPED, LINK_TYPE, TICK, RECORD_HEADER, NEEDED, INTERFACE_COUNT = range(0, 64, 8)
INTERFACES = 64
# An interface's words. Nanoseconds are (ticks past the second >> SHIFT) * NUMERATOR / DENOMINATOR.
LINK, SNAP_LENGTH, PER_SECOND, SHIFT, NUMERATOR, DENOMINATOR, OFFSET, PACKETS = range(0, 64, 8)
INTERFACE_SIZE = 64

# Why a scanner stopped at its position.
INCOMPLETE, DESCRIPTION = 0, 1
PACKET_TOO_LONG, BAD_BLOCK_LENGTH, LENGTHS_DIFFER, UNKNOWN_INTERFACE, PACKET_OVERRUNS = range(2, 7)
BLANK_RECORD = 7
