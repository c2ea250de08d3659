"""The ports that a processed batch's packets and copies leave by, where Python decides that."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from dataplane.language.port_map import PortMap
from dataplane.ports import counts
from dataplane.ports.batch import HAS_COPIES, Batch, Descriptor, Frame


class Departure(NamedTuple):
    frame: Frame
    #: None if only routes can tell.
    port: int | None
    is_copy: bool


def senders_of(batch: Batch) -> list[bytes]:
    """Before it is processed: each packet's Ethernet source, unless that is its destination."""
    starts = (packet.data[:12] for packet in batch)
    return [start[6:] if start[:6] != start[6:] else b"" for start in starts]


def port_for(ports: PortMap, way: int, ingress: int, frame: bytes, sender: bytes) -> int | None:
    """Unless the NF has chosen a port, what it has addressed to its sender goes back."""
    if way := way & ~HAS_COPIES:
        return way - 1
    peer = ports.peer_of(ingress)
    return ingress if peer is not None and sender and frame[:6] == sender else peer


def departures_of(
    batch: Batch, packet: Descriptor, ports: PortMap, sender: bytes
) -> Iterator[Departure]:
    """In the order in which they leave."""
    time, link, ingress = packet.time, packet.link, packet.ingress
    for data, wire, way, verdict in batch.copies_of(packet):
        if not verdict:
            port = port_for(ports, way, ingress, data, sender)
            yield Departure(Frame(data, time, link, wire), port, True)
    if not packet.verdict:
        frame = Frame(packet.data, time, link, packet.wire)
        yield Departure(frame, port_for(ports, packet.way, ingress, frame.data, sender), False)


def count_copies(batch: Batch, reasons: Sequence[str]) -> counts.Counts:
    """Those that were made, and those that the NF dropped."""
    copied = batch if batch.copies else ()
    verdicts = Counter(copy.verdict for packet in copied for copy in batch.copies_of(packet))
    dropped = {reasons[code - 1]: count for code, count in verdicts.items() if code}
    return counts.of_copies(verdicts.total(), dropped)
