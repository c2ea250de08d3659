"""`bench language`: the NFs that choose ports, resize headers or read payloads, as deployed."""

import ssl
import statistics
import struct
from collections.abc import Callable, Iterator
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path
from typing import Any

import numpy as np

from dataplane import EtherType, Protocol
from dataplane.language.port_map import PortMap
from dataplane.loading.configured import ConfiguredNf
from dataplane.ports.batch import Batch, Frame
from testbed.bench.deployed import Deployed
from testbed.bench.forwarding import ROUNDS, TRACE_LENGTH
from testbed.bench.framing import RING_SIZE
from testbed.bench.ring import Ring
from testbed.bench.rows import Row

_EXAMPLES = Path(__file__).parents[1] / "examples"
_FLOWS, _FIRST_PORT, _DOMAINS = 1024, 2000, 10_000
_PUBLIC, _SERVER = "203.0.113.1", "8.8.8.8"
#: The VXLAN example's own address, and its gateway's.
_FROM_GATEWAY, _IN_SEGMENT = bytes.fromhex("020000000101020000000102"), b"\2\0\0\0\0\2\2\0\0\0\0\1"
_EVERYONE, _TO_ROUTER, _HOSTS = b"\xff" * 6, bytes.fromhex("02000000ff01020000000001"), 250
_Cases = dict[str, Callable[[int], bytes]]


def run(quick: bool) -> Iterator[Row]:
    """The peer is `passthrough`, which shows the cost of the loop alone."""
    idle = Deployed(ConfiguredNf("passthrough", {}).build())
    for nf, settings, cases in [*_workloads()][-1 if quick else 0 :]:
        ports = PortMap(["1", "2", "3", "4"] if nf == "switch" else [], is_closed=True)
        engine = Deployed(ConfiguredNf(nf, settings, ports=ports).build())
        # A switch or a router learns from these where the packets are to go.
        requests = (_arp_request(_FLOWS + n, 2 + n % _HOSTS) for n in range(_FLOWS))
        engine.process(Batch.of(Frame(request, port=2) for request in requests))
        for case, frame_of in cases.items():
            frames = np.stack([np.frombuffer(frame_of(n), np.uint8) for n in range(_FLOWS)])
            trace = frames[np.random.default_rng(1).integers(_FLOWS, size=TRACE_LENGTH // 4)]
            rings = [Ring(each, np.full(RING_SIZE, frames.shape[1])) for each in (engine, idle)]
            rings[0].play(frames)
            rates = [[ring.play(trace) for ring in rings] for _ in range(1 if quick else ROUNDS)]
            ours, limit = map(statistics.median, zip(*rates, strict=True))
            yield Row(f"{case}, {frames.shape[1]} bytes", ours, limit, "passthrough", "Mpps")


def _workloads() -> Iterator[tuple[str | Path, dict[str, Any], _Cases]]:
    def plain(flow: int) -> bytes:
        return _frame(_SERVER, _PUBLIC, _udp(53, _FIRST_PORT + flow, bytes(22)))

    def from_ipv6(flow: int) -> bytes:
        segment = _udp(_FIRST_PORT + flow, 53, bytes(22))
        return _frame(f"2001:db8::{flow + 1:x}", f"64:ff9b::{_SERVER}", segment)

    def in_vxlan(flow: int) -> bytes:
        segment = _udp(_FIRST_PORT + flow, 4789, struct.pack("!II", 8 << 24, 1 << 8) + plain(flow))
        return _frame("192.0.2.2", "192.0.2.1", segment, macs=_FROM_GATEWAY)

    def query(flow: int) -> bytes:
        question = b"\3www\x08site%04d\7example\0\0\1\0\1" % flow
        return _frame("10.0.0.1", _SERVER, _udp(_FIRST_PORT, 53, bytes(12) + question))

    def hello(flow: int) -> bytes:
        header = struct.pack("!HHIIBBHI", _FIRST_PORT, 443, 1, 1, 5 << 4, 0x18, 1000, 0)
        payload = template.replace(b"site0000", b"site%04d" % flow)
        return _frame("10.0.0.1", _SERVER, header + payload, Protocol.TCP)

    def switched(flow: int) -> bytes:
        return _station(_FLOWS + flow) + _station(flow) + plain(flow)[12:]

    def broadcast(flow: int) -> bytes:
        return _EVERYONE + switched(flow)[6:]

    def routed(flow: int) -> bytes:
        return _frame("10.0.1.2", f"10.0.2.{2 + flow % _HOSTS}", plain(flow)[34:], macs=_TO_ROUTER)

    def syn(flow: int) -> bytes:
        header = struct.pack("!HHIIBBHI", _FIRST_PORT + flow, 443, 1, 0, 6 << 4, 2, 1000, 0)
        return _frame("10.0.0.1", _SERVER, header + b"\2\4\5\xb4", Protocol.TCP)

    yield "switch", {}, {"switch, known address": switched, "switch, to 3 ports": broadcast}
    yield _EXAMPLES / "router.py", {}, {"router": routed}
    yield _EXAMPLES / "syn_proxy.py", {}, {"SYN cookie": syn}
    template = _client_hello("www.site0000.example")
    domains = [f"ads{number}.example" for number in range(_DOMAINS)]
    yield "nat64", {"public": _PUBLIC}, {"nat64, to IPv4": from_ipv6, "nat64, to IPv6": plain}
    yield _EXAMPLES / "blocklist.py", {"domains": domains}, {"DNS query": query, "TLS hello": hello}
    yield _EXAMPLES / "vxlan.py", {}, {"into VXLAN": plain, "out of VXLAN": in_vxlan}


def _station(number: int) -> bytes:
    return (2 << 40 | number).to_bytes(6)


def _arp_request(sender: int, host: int) -> bytes:
    addresses = _station(sender) + bytes([10, 0, 2, host]) + bytes(6) + bytes([10, 0, 2, 1])
    return _EVERYONE + _station(sender) + bytes.fromhex("08060001080006040001") + addresses


def _udp(src_port: int, dst_port: int, payload: bytes) -> bytes:
    """Checksums are adjusted and never verified, so any but 0 costs the same."""
    return struct.pack("!HHHH", src_port, dst_port, 8 + len(payload), 1) + payload


def _frame(
    src: str, dst: str, segment: bytes, protocol: int = Protocol.UDP, macs: bytes = _IN_SEGMENT
) -> bytes:
    if ":" in src:
        header = struct.pack("!HIHBB", EtherType.IPV6, 6 << 28, len(segment), protocol, 64)
    else:
        header = struct.pack(
            "!HHHIBBH", EtherType.IPV4, 0x4500, 20 + len(segment), 0, 64, protocol, 1
        )
    return macs + header + ip_address(src).packed + ip_address(dst).packed + segment


def _client_hello(name: str) -> bytes:
    outgoing, context = ssl.MemoryBIO(), ssl.create_default_context()
    with suppress(ssl.SSLWantReadError):
        context.wrap_bio(ssl.MemoryBIO(), outgoing, server_hostname=name).do_handshake()
    return outgoing.read()
