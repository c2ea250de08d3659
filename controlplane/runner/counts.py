"""What became of a deployment's packets, on either tier."""

from collections import Counter
from collections.abc import Mapping, Sequence

from controlplane.api import control_pb2 as pb
from controlplane.runner.channel import Tally
from dataplane.targets.xdp.counts import NicCounts

PORT_COUNTS = ("received", "received_bytes", "sent", "sent_bytes", "left_to_kernel")
PACKETS, FORWARDED, ON_NIC = ("packets",), ("forwarded",), ("on_nic",)
LOST_PACKET_INS = ("lost_packet_ins",)


def of_drops(*sources: Mapping[str, int]) -> Tally:
    return sum(
        (Counter({("drops", k): n for k, n in drops.items()}) for drops in sources), Counter()
    )


def of_nic(counts: NicCounts, interfaces: Sequence[str]) -> Tally:
    tally, packets = of_drops(counts.drops), counts.forwarded + sum(counts.drops.values())
    tally.update({PACKETS: packets, ON_NIC: packets, FORWARDED: counts.forwarded})
    for interface, own in zip(interfaces, counts.ports, strict=False):
        tally.update({("ports", interface, k): n for k, n in zip(PORT_COUNTS, own, strict=False)})
    return tally


def drops_in(tally: Tally) -> dict[str, int]:
    return {path[1]: count for path, count in tally.items() if path[0] == "drops" and count}


def describe(tally: Tally, ports: Sequence[pb.Port], links: Sequence[str]) -> pb.Deployment:
    drops = drops_in(tally)
    totals = {path[0]: tally[path] for path in (PACKETS, FORWARDED, ON_NIC, LOST_PACKET_INS)}
    status = pb.Deployment(counters=pb.Counters(dropped=sum(drops.values()), drops=drops, **totals))
    for port, link in zip(ports, links, strict=True):
        own = {name: tally["ports", port.interface, name] for name in PORT_COUNTS}
        status.ports.add(role=port.role, interface=port.interface, link=link, **own)
    return status
