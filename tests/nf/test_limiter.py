import pytest

from dataplane.testing import Harness
from nf.limiter import Limiter
from tests.support.packets import udp

SERVER, SERVER6 = ("192.0.2.1", 53), ("2001:db8::1", 53)


def passed(limiter, packet, count=20):
    return sum(limiter.send(packet).forwarded for _ in range(count))


def test_a_source_gets_its_burst_and_then_its_rate(target):
    limiter, packet = Harness(Limiter, target, rate=10, burst=3), udp(("10.0.0.1", 1), SERVER)
    assert passed(limiter, packet) == 3
    assert limiter.send(udp(("10.0.0.1", 2), SERVER)).reason == "over rate"
    assert passed(limiter, udp(("10.0.0.2", 1), SERVER)) == 3
    assert passed(limiter, udp(("fd00::1", 1), SERVER6)) == 3
    total = 0
    for _ in range(100):
        limiter.wait(0.03)
        total += passed(limiter, packet, 2)
    assert total == 30


def test_a_slow_bucket_is_not_refilled_by_expiring():
    limiter, packet = Harness(Limiter, rate=1, burst=100), udp(("10.0.0.1", 1), SERVER)
    assert passed(limiter, packet, 101) == 100
    limiter.wait(99)
    assert passed(limiter, packet, 101) == 99


def test_each_flow_can_have_its_own_bucket():
    limiter = Harness(Limiter, rate=2, per="Flow")
    assert [passed(limiter, udp(("10.0.0.1", port), SERVER)) for port in (1, 2, 1)] == [2, 2, 0]


def test_a_prefix_counts_as_one_source():
    limiter = Harness(Limiter, rate=1, ipv4_prefix=24, ipv6_prefix=64)
    hosts = ["10.0.0.1", "10.0.0.255", "10.0.1.1", "fd00::1", "fd00::ffff:0:0:1", "fd00:0:0:1::1"]
    results = [limiter.send(udp((host, 1), SERVER6 if ":" in host else SERVER)) for host in hosts]
    assert [result.forwarded for result in results] == [True, False, True] * 2


def test_bytes_are_the_datagrams():
    limiter = Harness(Limiter, rate="1k", burst=1000, unit="bytes")
    assert passed(limiter, udp(("10.0.0.1", 1), SERVER, bytes(72))) == 10


@pytest.mark.parametrize(("when_full", "reason"), [("drop", "table full"), ("forward", None)])
def test_a_full_table(when_full, reason):
    limiter = Harness(Limiter, buckets=1, when_full=when_full)
    assert [limiter.send(udp((f"10.0.0.{n}", 1), SERVER)).reason for n in (1, 2)] == [None, reason]
