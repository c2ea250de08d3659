"""What became of packets, as counts that ports, tiers and versions can add together."""

from collections import Counter
from collections.abc import Iterable, Mapping

#: By a path: one of those below, ("drops", reason), ("dropped_copies", reason), or
#: ("ports", address, one of PORT_COUNTS).
Counts = Counter[tuple[str, ...]]
PACKETS, FORWARDED, ON_NIC = ("packets",), ("forwarded",), ("on_nic",)
LOST_PACKET_INS, COPIES = ("lost_packet_ins",), ("copies",)
PORT_COUNTS = ("received", "received_bytes", "sent", "sent_bytes", "left_to_kernel")


def of_drops(drops: Mapping[str, int]) -> Counts:
    return Counts({("drops", reason): count for reason, count in drops.items()})


def of_copies(made: int, drops: Mapping[str, int]) -> Counts:
    return Counts({COPIES: made} | {("dropped_copies", why): n for why, n in drops.items()})


def of_port(address: str, numbers: Iterable[int]) -> Counts:
    """`numbers` are the first of PORT_COUNTS."""
    return Counts({("ports", address, k): n for k, n in zip(PORT_COUNTS, numbers, strict=False)})


def of_nic(ports: Iterable[tuple[str, list[int]]], drops: Mapping[str, int]) -> Counts:
    """Of a NIC tier that takes packets from the ports itself, so that the host sees none."""
    counts = sum((of_port(*port) for port in ports), of_drops(drops))
    sent = sum(count for path, count in counts.items() if path[::2] == ("ports", "sent"))
    packets = sent + sum(drops.values())
    return counts + Counts({PACKETS: packets, ON_NIC: packets, FORWARDED: sent})


def drops_in(counts: Counts, kind: str = "drops") -> dict[str, int]:
    return {path[1]: count for path, count in counts.items() if path[0] == kind and count}
