"""Counters, meters, hashes and port pools."""

import random
from collections import Counter as Tally

import pytest

from dataplane import (
    Color,
    Counter,
    Flow4,
    Hash,
    Meter,
    NetworkFunction,
    PortPool,
    Rate,
    Table,
    TokenBucket,
    drop,
    forward,
    u8,
    u32,
)
from dataplane.language.state.base import find_state
from dataplane.testing import Harness
from tests.support.packets import udp


class Externs(NetworkFunction):
    def __init__(self, config):
        self.meter = Meter(Rate(1000, burst=200), Rate(2000, burst=400))
        self.colors = Counter(3)
        self.rate = Rate(3, burst=2)
        self.buckets = Table(u8, TokenBucket, size=1)
        self.hashes = [Hash(u32), Hash(u32), Hash(u32, seed=5)]

    def process(self, packet):
        self.colors.count(packet, self.meter.mark(packet))
        for number, digest in enumerate(self.hashes):
            packet.write(42 + 4 * number, u32, digest(packet.ipv4.src))
        bucket = self.buckets.get_or_insert(0)
        return forward() if bucket and bucket.take(self.rate, packet.time) else drop("over rate")


PACKET = udp(("10.0.0.1", 1), ("10.0.0.2", 2), bytes(100 - 28))


def test_a_meter_colours_by_its_two_rates(target):
    harness = Harness(Externs, target)
    for _ in range(5):
        harness.send(PACKET)
    assert [harness.nf.colors[color].packets for color in Color] == [2, 2, 1]
    # 40 packets of 100 bytes in a second: twice the peak rate.
    for _ in range(400):
        harness.wait(0.025)
        harness.send(PACKET)
    assert [harness.nf.colors[color].packets for color in Color] == [102, 102, 201]
    assert harness.nf.colors[Color.RED].bytes == 201 * 114


def test_a_token_bucket_loses_no_fractions_and_saves_only_its_burst(target):
    harness = Harness(Externs, target)
    for _ in range(1001):
        harness.send(PACKET)
        harness.wait(0.01)
    assert 1001 - harness.drops["over rate"] == 2 + 30
    harness.wait(10**8)
    assert [harness.send(PACKET).forwarded for _ in range(3)] == [True, True, False]


def test_hashes_depend_on_the_seed_and_not_on_the_target():
    def digests(target, seed):
        data = Harness(Externs, target, seed).send(PACKET).data
        return [data[start : start + 4] for start in (42, 46, 50)]

    first, second = digests("python", 1), digests("python", 2)
    assert first == digests("soft", 1)
    assert len({*first[:2], *second[:2]}) == 4
    assert first[2] == second[2]


@pytest.mark.parametrize("field", ["src", "dst", "src_port"])
@pytest.mark.parametrize("shift", [0, 26])
def test_a_hash_spreads_consecutive_keys(field, shift):
    digest = Hash(Flow4, seed=0)
    counts = Tally(digest(Flow4(**{field: number})) >> shift & 63 for number in range(12_800))
    chi_squared = sum((counts[bucket] - 200) ** 2 / 200 for bucket in range(64))
    assert chi_squared < 110


@pytest.mark.parametrize("ports", [range(1, 5), range(1000, 1100), range(65000, 65536)])
def test_a_pool_hands_out_each_port_once(ports):
    rng, pool, held = random.Random(1), PortPool(ports, groups=2), set()
    find_state([pool])
    for _ in range(8 * len(ports)):
        if held and rng.random() < 0.3:
            pool.release(1, held.pop())
            continue
        wanted = rng.choice([0, 80, rng.choice(ports), rng.randrange(65536)])
        allowed = {
            p for p in ports if p not in held and (p >= 1024 or wanted < 1024 or ports[-1] < 1024)
        }
        port = pool.take(1, wanted)
        assert port == wanted if wanted in allowed else port in (allowed or {None})
        held |= {port} - {None}
    assert pool.take(0, ports[0]) == ports[0]
