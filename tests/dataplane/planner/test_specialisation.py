"""A NIC's code for some paths: it is run here as it stands, beside the whole NF."""

from functools import cache
from random import Random

import numpy as np
import pytest

from dataplane import (
    Flow4,
    NetworkFunction,
    Record,
    Register,
    Table,
    TcpFlag,
    drop,
    forward,
    u8,
    u16,
)
from dataplane.compiler.footprint import ADD, UPDATE
from dataplane.compiler.pipeline import compile_nf
from dataplane.compiler.specialisation import values
from dataplane.compiler.specialisation.binding_times import BindingTimes
from dataplane.compiler.specialisation.residual import Residual, specialise
from dataplane.compiler.specialisation.straightening import straighten
from dataplane.compiler.specialisation.values import Values
from dataplane.language.layout import layout_of
from dataplane.language.packets.numbers import Link
from dataplane.planner import paths
from dataplane.planner.workload import Workload
from dataplane.ports.batch import Batch, Frame
from dataplane.targets.soft.profiling.engine import ProbedEngine
from dataplane.targets.soft.profiling.profiler import Profiler
from testbed import frames
from testbed.bench.planning.loads import FUNCTIONS, Load
from testbed.bench.planning.rig import DEVICE
from testbed.profiling import workload_of
from testbed.traffic import START
from tests.support import random_nfs, random_packets, sources
from tests.support.thorough import thorough

FLOWS = 12


class Marks(Record):
    count: u8
    colour: u16


class Marker(NetworkFunction):
    """It has what must not be precomputed: a field and a register that packets write."""

    def __init__(self):
        self.flows = Table(Flow4, Marks, size=64, idle=60)
        self.last = Register(u8)

    def process(self, packet):
        marks = self.flows.lookup(packet.flow4)
        if marks is None:
            self.flows.insert(packet.flow4, Marks(0, u16(packet.flow4.src_port * 3)))
            return forward()
        marks.count += 1
        packet.ipv4.id = u16((marks.colour * marks.colour ^ packet.ipv4.src) + marks.count)
        packet.ipv4.ttl = u8(self.last[0] + packet.ipv4.ttl) | 1
        self.last[0] = marks.count
        return drop("odd") if packet.length & 1 and marks.colour & 1 else forward()


class Nic:
    """What a specialised NIC does with a packet. It reads the host's state, and changes none."""

    def __init__(self, footprint, traces):
        made = Values()
        self.paths = [straighten(footprint, trace, made) for trace in traces]
        times = BindingTimes(footprint, self.paths)
        self.residuals = [Residual(path, times) for path in self.paths]
        self.installed = {}

    def install(self, flow, frame):
        """From any one packet of the flow: its paths, and for each what is stored."""
        self.installed[flow] = {}
        for each in self.residuals:
            known = Evaluation(frame)
            decided = [guard for guard in each.path.guards if guard not in each.guards]
            if known[each.lookup[1]] and known.passes(decided):
                self.installed[flow][each] = {value: known[value] for value in each.stored}

    def process(self, flow, frame):
        """The verdict's code and the frame, or None if it is for the host."""
        for each, stored in self.installed[flow].items():
            known = Evaluation(frame, stored, allowed=each.computed)
            if known.passes(each.guards):
                *writes, verdict = each.path.effects
                return known[verdict], known.written(writes)
        return None


class Evaluation(dict):
    def __init__(self, frame, stored=(), allowed=None):
        super().__init__(stored)
        self.frame, self.allowed = frame, allowed

    def passes(self, guards):
        return all(bool(self[guard.condition]) == guard.holds for guard in guards)

    def written(self, writes):
        data = bytearray(self.frame.data)
        for write in (each for each in writes if each.op == values.SET_HEADER):
            position, is_inside, value = (self[each] for each in write.operands)
            if is_inside:
                data[position : position + write.detail] = value.to_bytes(write.detail)
        return bytes(data)

    def __missing__(self, value):
        assert value.number is not None or self.allowed is None or value in self.allowed
        self[value] = self.work_out(value)
        return self[value]

    def work_out(self, value):
        op, detail = value.op, value.detail
        if op == values.CONSTANT:
            return detail
        if op == values.HEADER:
            position, is_inside = (self[each] for each in value.operands[:2])
            data = self.written(value.operands[2:])[position : position + detail]
            return int.from_bytes(data) if is_inside else 0
        operands = [self[each] for each in value.operands]
        if op in values.PURE:
            return int(values.PURE[op](*operands))
        if op == values.INPUT:
            inputs = {"packet.link_type": Link.ETHERNET, "packet.time": self.frame.time}
            return inputs.get(detail, len(self.frame.data))
        state = detail[0]
        if op == values.COUNT:
            return len(state)
        if op == values.REGISTER:
            return leaf_of(state._layout, state[operands[0]], detail[1])
        if op == values.LOOKUP:
            found = state._find(detail[1], layout_of(state._key).join(operands), False)
            return 0 if found is None else Handle(found)
        if op == values.KEY:
            key = state._key_of(detail[1], operands[0].entry)
            return leaf_of(layout_of(state._key), key, detail[2])
        assert op == values.FIELD and len(operands) == 1
        return leaf_of(layout_of(state._value), operands[0].entry, detail[1])


class Handle(int):
    def __new__(cls, entry):
        handle = super().__new__(cls, 1)
        handle.entry = entry
        return handle


def leaf_of(layout, value, leaf):
    return int(layout.split(value)[layout.leaves.index(leaf)])


def frame_of(flows, random):
    """Packets of one flow differ in their length, flags and checksums."""
    flags = TcpFlag.ACK | random.choice((0, TcpFlag.PSH))
    batch = frames.build(flows, np.array([random.randrange(64, 200)]), np.array([START]), flags)
    return Frame(next(iter(batch)).data, START)


def through(engine, frame):
    engine.process(batch := Batch.of([frame]))
    return batch.forwarded()


@cache
def opened(name):
    """An engine with open flows, those flows in both directions, and the paths that they take."""
    nf = Marker() if name == "marker" else FUNCTIONS[name]()
    engine, random = ProbedEngine(nf, compile_nf(nf), 0), Random(0)
    flows = [Load(FLOWS).numbered(np.array([number])) for number in range(FLOWS)]
    for flow in flows[:FLOWS]:
        (sent,) = through(engine, frame_of(flow, random))
        there = frames.flows_of(np.frombuffer(sent, np.uint8)[None])
        flows.append(there.reversed())
    for flow in flows[::-1] * 2:
        through(engine, frame_of(flow, random))
    profiler = Profiler(engine, engine.footprint)
    profiler.begin()
    for flow in flows * 8:
        through(engine, frame_of(flow, random))
    profiler.end()
    workload = Workload(engine.footprint, profiler.profile())
    return engine, flows, [trace for _, trace in workload.profile.paths]


@pytest.mark.parametrize("name", ["natlb", "nat", "firewall", "limiter", "marker"])
def test_what_is_precomputed_from_one_packet_serves_the_flows_others(name):
    (engine, flows, traces), random, completed = opened(name), Random(1), 0
    nic = Nic(engine.footprint, traces)
    for number, flow in enumerate(flows):
        nic.install(number, frame_of(flow, random))
    for number, flow in [*enumerate(flows)] * 5:
        frame = frame_of(flow, random)
        result, sent = nic.process(number, frame), through(engine, frame)
        if result:
            assert sent == ([] if result[0] > 0 else [result[1]])
            completed += 1
    assert completed >= 0.95 * 5 * len(flows)


def test_a_nats_checksum_changes_and_service_checks_are_done_at_install():
    engine, _, traces = opened("natlb")
    nic = Nic(engine.footprint, traces)
    for each in nic.residuals:
        assert not any(value.op == values.REGISTER for value in each.computed)
        assert len(each.computed) < len(Residual(each.path, None).computed) - 30


def test_an_entry_on_the_nic_has_only_what_its_paths_need():
    """An IPv4 flow's key has 13 of the 37 bytes that any flow's has."""
    engine, _, traces = opened("limiter")
    code = specialise(engine.footprint, Nic(engine.footprint, traces).paths, precomputes=False)
    assert (engine.footprint.items[0].stride, code.strides) == (64, {0: 40})


@pytest.mark.parametrize("seed", [1, *thorough(2, 3, 4, 5)])
def test_a_random_nfs_paths_keep_their_writes_and_cost_no_more(seed, tmp_path):
    function = sources.load(tmp_path, random_nfs.source(seed))
    packets = Batch.of(random_packets.frames(seed, 700))
    workload = workload_of(function(function.Config()), [[packets]])
    code = paths.candidates(workload, DEVICE)[2]
    for trace, own in code.paths.items():
        general = [workload.footprint.steps[number] for number in trace]
        assert sum(sum(step.work) for step in own) <= sum(sum(step.work) for step in general)
        assert [step for step in own if ADD <= step.kind <= UPDATE] == [
            step for step in general if ADD <= step.kind <= UPDATE
        ]
