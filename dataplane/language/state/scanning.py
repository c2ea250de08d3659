"""What reads a packet's bytes one after another."""

from dataplane.language.state.base import State

#: One loop has so many turns at most, and there are as many loops as the longest datagram needs.
CHUNK, CHUNKS = 4096, 16


class Scanner(State):
    """A NIC tier leaves its `scan` to the host."""
