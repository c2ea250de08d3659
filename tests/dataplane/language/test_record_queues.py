"""Records that packets and expiries emit."""

import pytest

import lateen
from lateen import (
    Controller,
    Flow4,
    Harness,
    LateenError,
    NetworkFunction,
    Record,
    RecordQueue,
    Table,
    forward,
    u16,
    u32,
    u128,
)
from tests.support.captures import pcap
from tests.support.outside import need_bpf
from tests.support.packets import udp

SERVER = ("192.0.2.1", 53)


class Seen(Record):
    src: u32
    port: u16
    has_ended: bool
    wide: u128


class Learner(NetworkFunction):
    size = 64

    def __init__(self, config):
        self.flows = Table(Flow4, size=4096, idle=10, on_expiry=self.end)
        self.seen = RecordQueue(Seen, self.size)

    def process(self, packet):
        flow = packet.flow4
        if packet.udp.valid and self.flows.lookup(flow) is None:
            self.flows.insert(flow)
            self.seen.emit(Seen(flow.src, flow.src_port, False, packet.ip.dst))
        return forward()

    def end(self, entry):
        flow = self.flows.key(entry)
        self.seen.emit(Seen(flow.src, flow.src_port, True, 0))


class Listening(Learner):
    size = 8192

    def make_controller(self):
        return Listener(self)


class Listener(Controller):
    def start(self, state):
        self.rows = []
        self.runtime.subscribe(self.nf.seen, self.receive)

    def receive(self, records):
        self.rows += records[["time", "port", "has_ended"]].tolist()

    def report(self):
        rows = sorted(self.rows, key=lambda row: (row[2], row[1]))
        return {"seen": [{"time": t, "port": port, "ended": int(e)} for t, port, e in rows]}


def test_a_full_queue_refuses_records_and_the_packets_pass(target):
    nf = Harness(Learner, target)
    assert all(nf.send(udp(("10.0.0.1", port), SERVER)).forwarded for port in range(1, 71))
    wide = lateen.address(SERVER[0])
    assert nf.nf.seen.take() == [Seen(0x0A000001, port, False, wide) for port in range(1, 65)]
    nf.wait(11)
    nf.send(bytes(60))
    assert [each.port for each in nf.nf.seen.take() if each.has_ended] == list(range(1, 65))
    assert nf.nf.seen.take() == []


def capture_of(folder, count):
    """Each flow sends three times, and a last packet comes when all have ended."""
    frames = [bytearray(bytes(udp(("10.0.0.1", 1), SERVER))) for _ in range(count)]
    for port, frame in enumerate(frames, 1):
        frame[34:36] = port.to_bytes(2)
    records = [(1 + turn, 0, bytes(frame), len(frame)) for turn in range(3) for frame in frames]
    (folder / "in.pcap").write_bytes(pcap([*records, (100, 0, bytes(60), 60)]))
    return folder / "in.pcap"


@pytest.mark.parametrize(
    ("name", "workers"),
    [("python", 1), ("soft", 1), ("soft", 3), ("xdp", 1), ("nfp", 1), ("doca", 1)],
)
def test_the_controller_gets_every_record_on_every_target(tmp_path, name, workers):
    if name == "xdp":
        need_bpf()
    count = 300 if name == "python" else 3000
    result = lateen.replay(Listening, capture_of(tmp_path, count), target=name, workers=workers)
    assert (result.workers, result.warnings, result.dropped) == (workers, [], 0)
    assert result.report["seen"] == [
        {"time": time * lateen.SECOND, "port": port, "ended": ended}
        for ended, time in enumerate((1, 100))
        for port in range(1, count + 1)
    ]


def test_a_replay_says_what_its_queue_lost(tmp_path):
    (warning,) = lateen.replay(Learner, capture_of(tmp_path, 100)).warnings
    assert warning.startswith("36 records of `seen` are lost")


def test_a_record_cannot_have_its_own_time():
    class Late(Record):
        time: u32

    with pytest.raises(LateenError, match="adds the field `time`"):
        RecordQueue(Late)
