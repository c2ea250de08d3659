from collections import Counter

import pytest

from tests.support.outside import lateen_json, tshark

FLOW = ("ip.src", "ip.dst", "tcp.srcport", "udp.srcport")


@pytest.fixture
def generate(tmp_path):
    def generate(options, *fields):
        lateen_json("generate", "-o", tmp_path / "out.pcap", *options.split())
        return tshark(tmp_path / "out.pcap", *fields)

    return generate


def test_uniform_traffic_has_every_flow_and_right_checksums(generate):
    statuses = (f"{layer}.checksum.status" for layer in ("ip", "tcp", "udp"))
    rows = generate("--packets 3k --flows 2000 --size 65", "frame.len", *statuses, *FLOW)
    assert len(rows) == 3000
    assert len({row[4:] for row in rows}) == 2000
    assert {row[:4] for row in rows} == {("65", "1", "1", ""), ("65", "1", "", "1")}


def test_zipf_popularity(generate):
    counts = Counter(generate("--packets 20000 --flows 100 --zipf 1", *FLOW)).most_common(4)
    harmonic = sum(1 / rank for rank in range(1, 101))
    expected = [20000 / harmonic / rank for rank in range(1, 5)]
    assert [count for _, count in counts] == pytest.approx(expected, rel=0.1)


def test_imix(generate):
    counts = Counter(generate("--packets 12000 --size IMIX", "frame.len", "ip.checksum.status"))
    assert counts == pytest.approx(
        {("60", "1"): 7000, ("590", "1"): 4000, ("1514", "1"): 1000}, rel=0.1
    )


def test_churn_replaces_flows_at_its_rate(generate):
    rows = generate("--packets 20000 --flows 50 --rate 1000 --churn 10", *FLOW)
    assert len(set(rows)) == pytest.approx(50 + 200, abs=5)
    assert not set(rows[:1000]) & set(rows[-1000:])


def test_a_flood_is_spoofed_syns_at_one_victim(generate):
    rows = generate("--packets 4000 --flood syn --flood-share 0.25", "tcp.flags", *FLOW)
    flood = [row for row in rows if row[0] == "0x0002"]
    assert len({row[1] for row in flood}) == pytest.approx(1000, rel=0.1)
    assert len({row[2] for row in flood}) == 1


def test_the_seed_alone_decides_the_file(generate):
    first, again, other = (
        generate(f"--packets 200 --flows 9 --seed {n}", *FLOW) for n in (1, 1, 2)
    )
    assert first == again != other


def test_no_packets_is_an_empty_capture(generate):
    assert generate("--packets 0", "frame.len") == []
