"""An emulated Netronome flow processor as a NIC tier.

The NF's IR runs once for each packet, with probes, on the host tier's state. The emulator takes
the packet's steps, decides from what the card holds how far the card gets, and times them.
"""
