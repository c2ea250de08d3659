"""Shedding, in virtual time."""

import numpy as np
import pytest

from dataplane import MILLISECOND, SECOND
from dataplane.admission.policy import OverloadPolicy
from dataplane.admission.state import Level
from dataplane.native.library import call_directly
from dataplane.ports.counts import FORWARDED
from nf.firewall import Firewall
from testbed import frames
from testbed.bench import overload
from testbed.traffic import START
from testbed.virtual import VirtualNode
from tests.support.outside import SHARED, need, need_bpf

CAPACITY = 10_000


@pytest.fixture(params=["soft", "xdp"])
def target(request):
    if request.param == "xdp":
        need_bpf()
    return request.param


def play(target, streams, policy=None, nic_entries=overload.FLOWS // 100):
    """Each stream is frames, and the seconds that they begin and end. Return each one's fates."""
    nf = Firewall(Firewall.Config(**overload.FIREWALL))
    node = VirtualNode(
        nf, CAPACITY, OverloadPolicy(**policy or {}), nic_entries if target == "xdp" else None
    )
    random, parts = np.random.default_rng(0), [rows for rows, _, _ in streams]
    times = [
        START + (SECOND * random.uniform(a, b, len(rows))).astype(int) for rows, a, b in streams
    ]
    batch, order = overload.merged(parts, times)
    node.play(batch)
    assert len(node.forwarded) + sum(node.drops().values()) == batch.count
    passed = np.isin(np.arange(batch.count), order[node.forwarded])
    return node, np.split(passed, np.cumsum([*map(len, parts)])[:-1])


def steady(share, start, end, flows=500):
    return (
        overload.established(np.arange(int(share * CAPACITY * (end - start))) % flows),
        start,
        end,
    )


def opening(share, start, end, source=None, skip=0):
    rows = overload.new_flows(int(share * CAPACITY * (end - start)) + skip)[skip:]
    if source:
        frames.field(rows, 34, 4)[:] = np.arange(len(rows)) + (1 << 16)
        frames.field(rows, 26, 4)[:] = source
    return rows, start, end


def test_new_flows_are_shed_once_and_soon_and_the_host_stays_busy(target):
    node, (old, new) = play(target, [steady(0.8, 0, 3), opening(5, 0.5, 1.5)])
    assert old.all()
    assert 0.15 < new.sum() / CAPACITY < 0.3
    (_, _), (began, level), (ended, calm) = node.levels
    assert (level, calm) == (Level.NEW_FLOWS, Level.CALM)
    assert began - START < 0.6 * SECOND and ended - START < 2.7 * SECOND
    if target == "xdp":
        assert node.nic_counts()["drops", "overload: new flow"] > 0.95 * (~new).sum()


def test_a_burst_that_the_queue_absorbs_is_no_overload(target):
    node, fates = play(target, [steady(0.5, 0, 0.5), opening(15, 0.2, 0.201)])
    assert all(part.all() for part in fates) and len(node.levels) == 1


def test_a_sudden_backlog_is_shed_rather_than_established_flows(target):
    streams = [steady(0.5, 0, 1), opening(100, 0.4, 0.41), opening(5, 0.41, 1, skip=20_000)]
    assert play(target, streams)[1][0].all()


def test_sources_share_what_is_left_and_priority_comes_first(target):
    policy = {"classes": [{"priority": "high", "src": "10.9.9.0/24"}]}
    streams = [
        opening(4, 0, 1, 0x0A010101),
        opening(0.1, 0.2, 1, 0x0A020202),
        opening(0.4, 0.2, 1, 0x0A090909),
    ]
    _, (greedy, modest, important) = play(target, streams, policy)
    assert important.all() and modest.mean() > 0.95 and greedy.mean() < 0.2


def test_established_flows_go_last_and_by_priority(target):
    policy = {"classes": [{"priority": "low", "protocol": "udp"}]}
    rows = steady(1.5, 0.5, 2)[0]
    node, (_, old, new) = play(
        target, [steady(0.5, 0, 0.5), (rows, 0.5, 2), opening(1, 1, 2)], policy
    )
    is_udp = rows[:, 23] == 17
    assert old[~is_udp].mean() > 0.99 and 0.2 < old[is_udp].mean() < 0.6 and 0 < new.mean() < 0.01
    assert [level for _, level in node.levels] == [0, 1, 2]


def test_work_moves_to_a_nic_that_has_room():
    need_bpf()
    node, (_, old) = play("xdp", [steady(0.1, 0, 0.01, 5), steady(5, 0.01, 1, 5)])
    assert old[len(old) // 2 :].all()
    assert node.nic_counts()[FORWARDED] > len(old) / 2


@pytest.mark.parametrize("name", ["cic-syn.pcap", "amp.dns.RRSIG.fragmented.pcap"])
def test_established_flows_outlast_a_real_flood_which_tail_drop_lets_in(target, name):
    need((SHARED / "ddos" / name).exists(), name)
    streams = [steady(0.5, 0, 1.2), (overload.looped(SHARED / "ddos" / name, 80_000), 0.4, 1.2)]
    assert play(target, streams)[1][0].mean() >= 0.99
    if target == "soft":
        assert play(target, streams, {"shed": False})[1][0].mean() < 0.9


def test_the_next_version_knows_which_flows_are_established():
    old, new = (play("soft", [steady(0.5, 0, 0.5, flows)])[0] for flows in (500, 5))
    new.admission.state.salt[0] = 2
    new.admission.take_in(old.admission.established())
    assert new.admission.state.salt[0] == 1
    assert (new.admission.state._known.array() == old.admission.state._known.array()).all()
    assert np.count_nonzero(new.admission.state._known.array()) > 900


def test_the_flows_that_fill_the_queue_pay_for_it(target):
    heavy, light = steady(1.5, 0.2, 2, 8), overload.established(np.arange(2000) % 200 + 8)
    streams = [steady(0.5, 0, 0.2, 208), heavy, (light, 0.2, 2), opening(0.01, 0.5, 2)]
    node, (_, heavy, light, new) = play(target, streams, nic_entries=0)
    assert light.all() and new.all() and 0.5 < heavy.mean() < 0.7
    assert node.admission.state.level[0] == Level.ESTABLISHED_FLOWS
    assert node.longest_recent_wait < 0.012 * SECOND


@pytest.mark.parametrize("first_packets", [3, 64])
def test_a_host_that_stalls_before_a_short_queue_is_not_overloaded(first_packets):
    """The first stall must not pass for the cost of a packet, nor the next for work."""
    admission = VirtualNode(Firewall(Firewall.Config()), CAPACITY, OverloadPolicy(), None).admission
    admission.context.drag = 0
    # The time and the oldest frame's wait, in milliseconds, and the frames just taken.
    turns = [(0, 0, 0), (10, 0, first_packets), (100, 30, 0), (122, 40, 64), (123, 0, 56)]
    for now, oldest, taken in turns:
        admission.context.work_count += taken
        times = START + now * MILLISECOND, oldest * MILLISECOND
        call_directly(admission.review, admission.address, *times, taken, 0, 0)
        assert admission.level == Level.CALM
