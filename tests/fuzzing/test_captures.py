"""A damaged capture gives packets or a message. What is written from it reads back the same."""

import gzip
from contextlib import suppress

import pytest

from controlplane.runtime.playback import play
from dataplane import LateenError, NetworkFunction, drop, forward, targets
from dataplane.ports.capture.reader import CaptureReader
from nf.passthrough import Passthrough
from tests.support.captures import FRAME, block, interface, option, packet, pcap, section
from tests.support.fuzzing import damaged, rounds

RECORDS = [(5, 1, FRAME, len(FRAME)), (4, 9, FRAME[:20], 1500), (6, 0, FRAME, 10), (6, 0, b"", 0)]


class Tagging(NetworkFunction):
    def process(self, packet):
        packet.push_vlan(5)
        return drop("odd") if packet.time & 1 else forward()


def pcapng(order):
    clock = option(9, b"\x09", order) + option(14, bytes(8), order) + option(13, b"\0", order)
    length = len(FRAME).to_bytes(4, "little" if order == "<" else "big")
    return b"".join(
        [
            section(order),
            interface(1, clock, order),
            interface(1, order=order, snap_length=30),
            packet(ticks=2, options=option(1, b"a comment", order), order=order),
            packet(FRAME[:21], 7, 1, order=order),
            block(3, length + FRAME, order),
            block(2, bytes(12) + 2 * length + FRAME, order),
            block(4, bytes(4), order),
        ]
    )


ORIGINALS = [
    pcap(RECORDS),
    pcap(RECORDS, ">", 0xA1B23C4D),
    pcap(RECORDS, magic=0xA1B2CD34, extra=bytes(8)),
    gzip.compress(pcap(RECORDS), mtime=0),
    pcapng("<"),
    pcapng(">") + pcapng("<"),
]


def read(path):
    with CaptureReader(path) as reader:
        return [(p.time, p.data, p.wire) for batch in reader.batches() for p in batch]


def test_a_fraction_that_carries_past_the_last_second(tmp_path):
    (source := tmp_path / "in").write_bytes(pcap([((1 << 32) - 1, 1 << 24, FRAME, len(FRAME))]))
    play(targets.start(Passthrough(None)), [str(source)], str(tmp_path / "out.pcapng"))
    last = [((1 << 32) * 10**9 - 1, FRAME, len(FRAME))]
    assert read(source) == read(tmp_path / "out.pcapng") == last


@pytest.mark.parametrize("function", [Passthrough, Tagging])
def test_a_damaged_capture(function, tmp_path):
    engine, source, outcomes = targets.start(function(None)), tmp_path / "in", set()
    for chance in rounds(300):
        source.write_bytes(damaged(chance, chance.choice(ORIGINALS)))
        output, result = tmp_path / chance.choice(["out.pcap", "out.pcapng"]), None
        with suppress(LateenError):
            result = play(engine, [str(source)], str(output))
        outcomes.add(result is None)
        if result is not None:
            written, given = read(output), read(source)
            assert written == given if function is Passthrough else len(written) <= len(given)
    assert outcomes == {False, True}
