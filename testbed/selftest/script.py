"""The self-test's NFs, their frames, and what the python target makes of each."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from scapy.layers.inet import IP, TCP, UDP, IPOption_NOP
from scapy.layers.inet6 import IPv6
from scapy.layers.l2 import Dot1Q, Ether

from dataplane import NetworkFunction, targets
from dataplane.ports.batch import Batch, Frame

_SERVERS = {"203.0.113.80": "10.0.0.1", "2001:db8:1::80": "2001:db8:2::1"}
_CLIENTS = "192.168.1.9", "2001:db8:3::9"
_SERVICES = [
    {"vip": vip, "port": 80, "protocol": protocol, "backends": [backend]}
    for vip, backend in _SERVERS.items()
    for protocol in ("tcp", "udp")
]
_ROOM = {"connections": 1000}
#: Otherwise a NAT's choice would depend on its deployment's seed.
_ONE_PORT = {"ports": "50000-50000"}
#: By their titles: an NF's name and its settings.
FUNCTIONS: dict[str, tuple[str, dict[str, Any]]] = {
    "nat": ("nat", {"public": "203.0.113.1", "sessions": 1000, **_ONE_PORT}),
    "natlb": ("natlb", {"services": _SERVICES[:2], "source": "198.51.100.1", **_ONE_PORT, **_ROOM}),
    "lb": ("lb", {"services": _SERVICES, **_ROOM}),
    "lb, IP in IP": ("lb", {"services": [s | {"mode": "ipip"} for s in _SERVICES], **_ROOM}),
    "firewall": ("firewall", {"rules": [{"action": "allow", "protocol": "tcp"}], **_ROOM}),
}
_ROUNDS = 8
_MACS = "02:00:00:00:00:01", "02:00:00:00:00:02"


class Line(NamedTuple):
    port: int
    frame: bytes
    #: What leaves by the other port, or None for a drop.
    expected: bytes | None


def lines_for(nf: NetworkFunction) -> Iterator[Line]:
    engine = targets.start(nf, "python")

    def line(port: int, packet: Any) -> Line:
        engine.process(batch := Batch.of([Frame(bytes(packet))]))
        (result,) = batch
        return Line(port, bytes(packet), None if result.verdict else result.data)

    for client, server in zip(_CLIENTS, _SERVERS, strict=True):
        for transport in (TCP, UDP):
            for request, flags in _conversation(client, server, transport):
                yield (sent := line(0, request))
                if flags and sent.expected and (reply := reply_to(sent.expected, flags)):
                    yield line(1, reply)


def _conversation(client: str, server: str, transport: Any) -> Iterator[tuple[Any, str]]:
    """Requests, each with the TCP flags of its reply if it has one."""

    def request(flags: str = "A", size: int = 20, **odd: Any) -> Any:
        return frame_between((client, 40000), (server, 80), transport, flags, size, **odd)

    yield request("S"), "SA"
    for number in range(_ROUNDS):
        yield request(size=20 + 150 * number), "A"
    # These look like the flow's own packets, and the switch must treat none of them so.
    oddities: list[dict[str, Any]] = [{"hlim": 1}]
    if ":" not in client:
        oddities = [{"ttl": 1}, {"flags": "MF"}, {"options": [IPOption_NOP()] * 4}, {"chksum": 1}]
    yield from ((request(network=oddity), "") for oddity in oddities)
    for checksum in (0, 1):
        yield request(chksum=checksum), ""
    yield Ether(src=_MACS[0], dst=_MACS[1]) / Dot1Q(vlan=5) / request().payload, ""
    yield from ((request(flags), reply) for flags, reply in (("FA", "FA"), ("R", ""), ("A", "")))


def reply_to(frame: bytes, flags: str) -> Any:
    network = Ether(frame).payload
    if not isinstance(transport := network.payload, TCP | UDP):
        return None
    ends = (network.dst, transport.dport), (network.src, transport.sport)
    return frame_between(*ends, type(transport), flags, 20)


def frame_between(
    source: tuple[str, int],
    destination: tuple[str, int],
    transport: Any,
    flags: str,
    size: int,
    network: dict[str, Any] | None = None,
    **fields: Any,
) -> Any:
    header = (IPv6 if ":" in source[0] else IP)(src=source[0], dst=destination[0], **network or {})
    fields |= {"sport": source[1], "dport": destination[1], "flags": flags}
    if transport is UDP:
        del fields["flags"]
    return Ether(src=_MACS[0], dst=_MACS[1]) / header / transport(**fields) / bytes(size)
