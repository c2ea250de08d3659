"""How the daemon and a runner talk: pickles, each after its length, over a socket pair.

The daemon sends a method's name and arguments, and awaits the reply before it sends more. A runner
may send an event at any time.
"""

import pickle
import struct
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from controlplane.api import control_pb2 as pb

REPLY, ERROR, EVENT = "reply", "error", "event"
LENGTH = struct.Struct("=Q")

#: Counts by a path such as ("drops", reason).
Tally = Counter[tuple[str, ...]]


@dataclass
class Handover:
    """What a paused runner tells its successor, besides what is in the state file."""

    tally: Tally = field(default_factory=Counter)
    #: The next frame to read in each receive ring, by its socket's inode.
    heads: dict[int, int] = field(default_factory=dict)
    #: The results of health checks, by stage, service and backend.
    health: dict[tuple[str, str, str], Any] = field(default_factory=dict)
    #: The slots of the entries that its NIC holds, and of those that are pinned, by table.
    resident: dict[str, Any] = field(default_factory=dict)
    pinned: dict[str, Any] = field(default_factory=dict)
    overload: pb.Overload = field(default_factory=pb.Overload)
    #: The `Memory` of its nids.
    defence: Any = None


def encode(message: tuple[Any, ...]) -> bytes:
    content = pickle.dumps(message)
    return LENGTH.pack(len(content)) + content
