"""How the daemon and a runner talk: pickles, each after its length, over a socket pair.

The daemon sends a method of `Runner` and its arguments, and awaits the reply before it sends
more. A runner may send an event, records or digests at any time.
"""

import pickle
import struct
from typing import Any

REPLY, ERROR, EVENT, RECORDS, DIGESTS = "reply", "error", "emit", "records", "digests"
LENGTH = struct.Struct("=Q")


def encode(message: tuple[Any, ...]) -> bytes:
    content = pickle.dumps(message)
    return LENGTH.pack(len(content)) + content
