"""Unusual and damaged captures."""

import gzip
import random
import struct

import pytest

from dataplane import LateenError, NetworkFunction, Register, Time, drop, forward
from dataplane.ports.capture.reader import CHUNK, CaptureReader
from tests.support.captures import FRAME, block, interface, option, packet, pcap, play, section
from tests.support.outside import tshark

RECORDS = [
    (5, 1, FRAME, len(FRAME)),
    (4, 999_999, FRAME[:20], 1500),
    (6, 0, FRAME, 10),
    (6, 0, b"", 0),
]
NG = section() + interface()


@pytest.fixture
def stored(tmp_path):
    def store(content, name="in"):
        (tmp_path / name).write_bytes(content)
        return tmp_path / name

    return store


def read(path):
    with CaptureReader(path) as reader:
        return [(p.time, p.data, p.wire) for batch in reader.batches() for p in batch]


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize(
    ("magic", "tick", "extra"),
    [(0xA1B2C3D4, 1000, b""), (0xA1B23C4D, 1, b""), (0xA1B2CD34, 1000, bytes(8))],
)
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_every_kind_of_pcap_comes_out_byte_for_byte(
    stored, tmp_path, order, magic, tick, extra, pack
):
    content = pcap(RECORDS, order, magic, extra=extra)
    path = stored(pack(content))
    assert read(path) == [(s * 10**9 + f * tick, data, wire) for s, f, data, wire in RECORDS]
    play([path], tmp_path / "out.pcap.gz")
    assert gzip.decompress((tmp_path / "out.pcap.gz").read_bytes()) == content


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize(
    ("resolution", "ticks", "nanoseconds"),
    [
        (0, 7, 7 * 10**9),
        (9, 1_700_000_000_123_456_789, 1_700_000_000_123_456_789),
        (12, 5_123_456_789_999, 5_123_456_789),
        (0x80 | 10, 1024 * 3 + 256, 3_250_000_000),
        (0x80 | 50, 7 << 49, 3_500_000_000),
    ],
)
def test_pcapng_clocks(stored, order, resolution, ticks, nanoseconds):
    clock = option(9, bytes([resolution]), order) + option(14, struct.pack(f"{order}q", 100), order)
    content = section(order) + interface(1, clock, order) + packet(FRAME, ticks, order=order)
    assert read(stored(content)) == [(nanoseconds + 100 * 10**9, FRAME, len(FRAME))]


class TagOrDrop(NetworkFunction):
    def process(self, packet):
        packet.push_vlan(9)
        return forward() if packet.udp.valid else drop("not UDP")


def test_pcapng_keeps_its_comments_and_interfaces_when_packets_change(stored, tmp_path, target):
    content = b""
    for order in "<>":
        content += section(order) + interface(1, option(2, b"eth7", order), order, len(FRAME))
        content += packet(FRAME, 5, 0, option(1, b"a note", order), order) + packet(
            bytes(40), order=order
        )
        content += block(3, struct.pack(f"{order}I", len(FRAME)) + FRAME, order)
        content += block(
            2, struct.pack(f"{order}HH4I", 0, 3, 0, 9, len(FRAME), len(FRAME)) + FRAME, order
        )
    assert play([stored(content)], tmp_path / "out.pcapng", TagOrDrop(None), target).dropped == 2
    fields = (
        "frame.interface_name",
        "frame.comment",
        "vlan.id",
        "frame.len",
        "udp.checksum.status",
    )
    rows = [("eth7", note, "9", str(len(FRAME) + 4), "1") for note in ("a note", "", "")]
    assert tshark(tmp_path / "out.pcapng", *fields) == rows * 2


def test_grown_packets_fit_a_pcaps_snap_length(stored, tmp_path):
    play([stored(pcap(RECORDS[:2], ">"))], tmp_path / "out.pcap", TagOrDrop(None))
    assert tshark(tmp_path / "out.pcap", "vlan.id", "frame.cap_len") == [("9", str(len(FRAME) + 4))]


def test_records_may_straddle_or_exceed_the_readers_buffer(stored, tmp_path):
    frames = [bytes([n % 256]) * (n * 37 % 3000) for n in range(2500)] + [bytes(300_000)] * 4
    big = block(0xBAD, bytes(3 * CHUNK))
    for content, name in (
        (pcap([(0, 0, data, len(data)) for data in frames]), "out.pcap"),
        (NG + big + b"".join(map(packet, frames)) + big + big, "out.pcapng"),
    ):
        assert [data for _, data, _ in read(stored(content))] == frames
        play([stored(content)], tmp_path / name)
        assert (tmp_path / name).read_bytes() == content


def test_captures_of_different_kinds_are_joined(stored, tmp_path):
    sources = [stored(pcap(RECORDS[:1], ">"), "a"), stored(NG + packet(FRAME, 7), "b")]
    for name in ("out.pcap", "out.pcapng"):
        play([*sources, sources[0]], tmp_path / name)
        times = [row[0] for row in tshark(tmp_path / name, "frame.time_epoch")]
        assert times == ["5.000001000", "0.000007000", "5.000001000"]


class Clock(NetworkFunction):
    def __init__(self, config):
        self.times = Register(Time, 8)

    def process(self, packet):
        self.times[packet.length % 8] = packet.time
        return forward()


def test_the_nfs_clock_never_runs_backwards(stored, target):
    def capture(name, *seconds_and_sizes):
        return stored(pcap([(s, 0, bytes(size), size) for s, size in seconds_and_sizes]), name)

    nf = Clock(None)
    play([capture("a", (50, 0), (20, 1), (60, 2)), capture("b", (7, 3), (9, 4))], None, nf, target)
    assert [time // 10**9 for time in nf.times][:5] == [50, 50, 60, 60, 62]


@pytest.mark.parametrize("whole", [pcap(RECORDS[:1] * 3), NG + packet() * 3])
@pytest.mark.parametrize("missing", [1, len(FRAME), len(FRAME) + 10])
def test_a_cut_off_file_gives_its_whole_packets_and_a_warning(stored, tmp_path, whole, missing):
    summary = play([stored(whole[:-missing])], tmp_path / "out.pcapng")
    assert len(tshark(tmp_path / "out.pcapng", "frame.len")) == summary.packets == 2
    assert "cut off" in summary.warnings[0]


def test_a_cut_off_gzip_file_does_too(stored):
    records = [(0, 0, random.Random(n).randbytes(100), 100) for n in range(1000)]
    summary = play([stored(gzip.compress(pcap(records))[:-20_000])])
    assert 700 < summary.packets < 1000
    assert "cut off" in summary.warnings[0]


def test_an_unknown_link_type_passes_unchanged_with_a_warning(stored, tmp_path):
    content = NG + interface(127) + packet(FRAME, number=1) * 2
    summary = play([stored(content)], tmp_path / "out.pcapng", TagOrDrop(None))
    assert "radiotap (127) is not supported: 2 packets passed unchanged" in summary.warnings[0]
    assert (tmp_path / "out.pcapng").read_bytes() == content


GOOD = pcap(RECORDS[:1])


@pytest.mark.parametrize(
    ("content", "offset", "problem"),
    [
        (b"", 0, "empty"),
        (b"time,source\n1,2\n", 0, "neither pcap nor pcapng"),
        (b"\x28\xb5\x2f\xfd" + bytes(30), 0, "zstd"),
        (GOOD[:20], 0, "ends inside its header"),
        (NG[:20], 0, "ends inside its header"),
        (GOOD[:4] + b"\x09" + GOOD[5:], 0, "version 9.4"),
        (GOOD + struct.pack("<4I", 0, 0, 2**31, 60), len(GOOD), "longer than the limit"),
        (NG + packet(number=1), len(NG), "interface that the file has not described"),
        (NG + packet()[:-1] + b"\x07", len(NG), "two lengths differ"),
        (NG + struct.pack("<3I", 6, 0, 0), len(NG), "block's length"),
        (NG + struct.pack("<3I", 6, 2**31, 0), len(NG), "block's length"),
        (NG + block(6, struct.pack("<5I", 0, 0, 0, 99, 99)), len(NG), "longer than its block"),
        (section() + interface(1, option(9, b"\x7f")), 28, "ticks too finely"),
        (section() + interface() * 4097, 28 + 20 * 4096, "more than 4096 interfaces"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_located_and_leaves_the_output_alone(
    stored, tmp_path, content, offset, problem
):
    path, output = stored(content), stored(b"precious", "out.pcapng")
    with pytest.raises(LateenError) as caught:
        play([path], output)
    assert str(caught.value).startswith(f"{path}: at byte {offset}: ")
    assert problem in str(caught.value)
    assert output.read_bytes() == b"precious"
    assert sorted(tmp_path.iterdir()) == [path, output]
