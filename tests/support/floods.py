"""A web server's visitors, floods on it, and a model of the visitors."""

import functools
import random
from dataclasses import replace
from ipaddress import IPv4Address

import numpy as np

from dataplane import SECOND, Protocol, TcpFlag, ip
from dataplane.ports.batch import Batch, Frame
from nf.nids.training import train
from testbed import frames
from testbed.frames import Flows
from testbed.training import training_set_of

SERVER, CLIENTS, BOTS = "203.0.113.80", "198.51.100.0", "100.64.0.0"
EPOCH = 1_700_000_000
SYN, ACK, FIN, PSH = TcpFlag.SYN, TcpFlag.ACK, TcpFlag.FIN, TcpFlag.PSH
# Whether it is the server's, its flags and its size.
VISIT = (
    (False, SYN, 74),
    (True, SYN | ACK, 74),
    (False, ACK, 66),
    (False, PSH | ACK, 300),
    (True, ACK, 1400),
    (True, PSH | ACK, 800),
    (False, FIN | ACK, 66),
    (True, FIN | ACK, 66),
    (False, ACK, 66),
)


def built(flows, sizes, seconds, flags):
    times = (np.asarray(seconds) * SECOND).astype(np.int64) + EPOCH * SECOND
    batch = frames.build(flows, np.broadcast_to(sizes, len(flows)), times, flags)
    return [Frame(packet.data, packet.time) for packet in batch]


def towards(server, src, src_port, dst_port=80, protocol=Protocol.TCP):
    return Flows(*np.broadcast_arrays(src, ip(server), src_port, dst_port, int(protocol)))


def visits(seconds, *, start=0, rate=5, first_host=CLIENTS, hosts=10, seed=0):
    rng, count = np.random.default_rng(seed), round(seconds * rate)
    clients = ip(first_host) + 1 + np.arange(count) % hosts
    flows = towards(SERVER, clients, 20_000 + rng.permutation(40_000)[:count])
    times = start + rng.uniform(0, seconds, count)
    return [
        frame
        for step, (is_reply, flags, size) in enumerate(VISIT)
        for frame in built(flows.reversed() if is_reply else flows, size, times + step / 100, flags)
    ]


def flood(
    *,
    start=10.3,
    seconds=2,
    rate=2000,
    sources=1 << 20,
    first_host=BOTS,
    victim=SERVER,
    spread=None,
    **traits,
):
    """Traits that are None differ from packet to packet. `spread` draws each one's host."""
    rng, count = np.random.default_rng(1), round(seconds * rate)
    own = {"src_port": None, "dst_port": 80, "size": 54, "flags": SYN, "protocol": Protocol.TCP}
    own = {k: rng.integers(100, 1400, count) if v is None else v for k, v in (own | traits).items()}
    src = ip(first_host) + 1 + rng.integers(sources, size=count)
    flows = towards(victim, src, own["src_port"], own["dst_port"], own["protocol"])
    if spread:
        flows = replace(flows, dst=flows.dst + spread(rng, count))
    return built(flows, own["size"], start + np.arange(count) / rate, own["flags"])


def scapy_flood(make, start=10.3, count=1000):
    """`make` takes a random number."""
    rng = random.Random(1)
    times = (round((start + n / 1000) * SECOND) + EPOCH * SECOND for n in range(count))
    return [Frame(bytes(make(rng.getrandbits(16))), time) for time in times]


def bot(number):
    return str(IPv4Address(BOTS) + number)


def in_order(*parts):
    return sorted((frame for part in parts for frame in part), key=lambda frame: frame.time)


@functools.cache
def model():
    return train(training_set_of([[Batch.of(in_order(visits(90, seed=1)))]])[0])
