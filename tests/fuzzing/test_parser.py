"""The compiled parser and rewriter do as Python's on damaged frames."""

from dataplane import Link, NetworkFunction, drop, forward, targets
from dataplane.ports.batch import Batch, Frame
from tests.support import random_packets
from tests.support.fuzzing import damaged, rounds


class Meddler(NetworkFunction):
    """What the parser found decides what is changed, so a difference shows in the bytes."""

    def process(self, packet):
        ip, inner = packet.ip, packet.inner.ip
        found = ip.payload + 3 * ip.end + 5 * ip.protocol + 7 * inner.end + 11 * packet.malformed
        packet.src_port = found + packet.dst_port + packet.tcp_flags + ip.fragment_id
        packet.inner.dst_port = found
        packet.ip.src = ip.dst
        if packet.time % 4 == 1:
            packet.encapsulate_ipv6(1, 2, udp=(3, 4))
        elif packet.time % 4 == 2:
            packet.pop_vlan()
            if inner.valid:
                packet.decapsulate()
        return drop("malformed") if packet.malformed and packet.time & 4 else forward()


def test_damaged_frames():
    engines = [targets.start(Meddler(None), name) for name in ("python", "soft")]
    originals, time = random_packets.frames(5, 4000), 0
    for chance in rounds(20):
        frames = []
        for frame in chance.sample(originals, 150):
            data, time = damaged(chance, frame.data), time + 1
            link = chance.choice(list(Link)) if chance.random() < 0.05 else frame.link
            frames.append(
                Frame(data, time, link, chance.choice([None, None, len(frame.data), 9000]))
            )
        batches = [Batch.of(frames) for _ in engines]
        for engine, batch in zip(engines, batches, strict=True):
            engine.process(batch)
        for frame, *both in zip(frames, *batches, strict=True):
            expected, found = (each.verdict or (each.data, each.wire) for each in both)
            assert found == expected, frame
    assert "malformed" in engines[1].drops()
