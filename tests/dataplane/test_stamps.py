"""Admission control learns from a flow until it is known, and then leaves its packets alone."""

import numpy as np
import pytest

from dataplane import SECOND, Flow, Flow4, Record, Table, forward
from dataplane.language.bits import IPV4_MAPPED
from dataplane.language.function import NetworkFunction
from dataplane.ports.columns import descriptor_array
from testbed import frames
from testbed.bench.deployed import Deployed
from testbed.traffic import START, Traffic


class ByFlow(NetworkFunction):
    def __init__(self):
        self.flows = Table(Flow4, Record, size=1 << 19, idle=3600)

    def process(self, packet):
        self.flows.get_or_insert(packet.flow4)
        return forward()


class ByServer(ByFlow):
    def process(self, packet):
        self.flows.get_or_insert(Flow4(0, 0, 0, 0, packet.ip.protocol))
        return forward()


def flows(count):
    return Traffic(packets=count, flows=count, protocol="udp").numbered_flows(np.arange(count))


def send(deployed, flows, time):
    """Return how many of the last burst's packets were learnt from."""
    batch = frames.build(flows, np.full(len(flows), 64), np.full(len(flows), time), 0)
    deployed.process(batch)
    assert not descriptor_array(batch)["verdict"].any()
    return deployed.admission.context.arrivals.count


def known(deployed, flows, time):
    state, columns = deployed.admission.state, (column.tolist() for column in vars(flows).values())
    each = (
        Flow(IPV4_MAPPED | src, IPV4_MAPPED | dst, *rest)
        for src, dst, *rest in zip(*columns, strict=True)
    )
    return sum(state.is_known(state.mark_of(flow), time) for flow in each)


def test_a_known_flow_costs_nothing_and_stays_known():
    deployed, some = Deployed(ByFlow()), flows(64)
    assert (send(deployed, some, START), known(deployed, some, START)) == (64, 0)
    assert (send(deployed, some, START), known(deployed, some, START)) == (64, 64)
    assert send(deployed, some, START) <= 1
    for time in range(START, START + 3000 * SECOND, 30 * SECOND):
        assert known(deployed, some, time) == 64
        send(deployed, some, time)


@pytest.mark.parametrize(("nf", "count"), [(ByServer, 640), (ByFlow, 400_000)])
def test_flows_are_learnt_that_share_an_entry_or_outnumber_the_notes(nf, count):
    deployed, many = Deployed(nf()), flows(count)
    for _ in range(3):
        send(deployed, many, START)
    assert known(deployed, many[:640], START) >= 630
