"""The flow meter, and `lateen flows`."""

import csv
import io
import json
from collections import defaultdict
from decimal import Decimal

import numpy as np
import pytest

from dataplane import SECOND
from dataplane.ports.batch import Batch, Frame
from dataplane.targets.choice import TargetChoice
from nf.flowmeter import FlowMeter
from nf.flowmeter.export import NAMES, ExportingMeter
from testbed.replay import Session
from tests.support import floods
from tests.support.outside import capture, lateen, tshark
from tests.support.packets import fragments, tcp, udp

A, B = ("10.0.0.1", 5000), ("192.0.2.1", 80)
FLAGS = "FIN SYN RST PSH ACK URG ECE CWR".split()


def by_tshark(path):
    """Each of tshark's streams, as (microseconds, source, payload, header, flags, window)."""
    ends = "ip.src", "ipv6.src", "tcp.srcport", "udp.srcport", "tcp.stream", "udp.stream"
    sizes = "tcp.len", "udp.length", "tcp.hdr_len", "tcp.flags", "tcp.window_size_value"
    streams = defaultdict(list)
    for time, icmp, *row in tshark(path, "frame.time_epoch", "icmp.type", *ends, *sizes):
        v4, v6, tcp_port, udp_port, tcp_stream, udp_stream, length, udp_length, *rest = row
        if not icmp and (tcp_port or udp_port):
            source = v4 or v6, int(tcp_port or udp_port)
            own = (length, *rest) if tcp_port else (str(int(udp_length) - 8), "8", "0", "0")
            numbers = (int(number, 0) for number in own)
            streams[tcp_stream, udp_stream].append((int(Decimal(time) * 10**6), source, *numbers))
    return streams.values()


def statistics_of(title, numbers, names="Max Min Mean Std"):
    numbers = np.array(numbers if len(numbers) else [0])
    found = {"Max": numbers.max(), "Min": numbers.min(), "Mean": numbers.mean()}
    found |= {"Std": numbers.std(ddof=len(numbers) > 1), "Total": numbers.sum()}
    return {f"{title} {name}": found[name] for name in names.split()}


def features_of(packets):
    times, _, payloads, _, flags, _ = zip(*packets, strict=True)
    duration = times[-1] - times[0]
    found = {"Flow Duration": duration, "Flow Bytes/s": duration and sum(payloads) * 1e6 / duration}
    found |= statistics_of("Flow IAT", np.diff(times)) | statistics_of("Packet Length", payloads)
    found |= {f"{name} Flag Count": sum(f >> n & 1 for f in flags) for n, name in enumerate(FLAGS)}
    for side, count, window in (("Fwd", "Packet", "FWD"), ("Bwd", "packets", "Bwd")):
        own = [packet for packet in packets if (packet[1] == packets[0][1]) == (side == "Fwd")]
        times, _, payloads, headers, flags, windows = zip(*own, strict=True) if own else [()] * 6
        found |= statistics_of(f"{side} Packet Length", payloads)
        found |= statistics_of(f"{side} IAT", np.diff(times), "Total Max Min Mean Std")
        found[f"Total {side} {count}"] = len(own)
        found[f"Total Length of {side} Packet"] = sum(payloads)
        found[f"{side} Header Length"] = sum(headers)
        found[f"{side} PSH Flags"] = sum(f >> 3 & 1 for f in flags)
        found[f"{window} Init Win Bytes"] = sum(windows[:1])
    return found


@pytest.mark.parametrize(
    "name", ["example.pcap", "http-packets.pcap", "four_ipv6_http_streams.pcap"]
)
def test_features_agree_with_tshark(name):
    rows = {
        (row["Src IP"], int(row["Src Port"]), np.datetime64(row["Timestamp"][:-1]).astype(int)): row
        for row in csv.DictReader(io.StringIO(lateen("flows", capture(name)).stdout.decode()))
        if row["Protocol"] in ("6", "17")
    }
    streams = by_tshark(capture(name))
    assert len(rows) == len(streams) > 0
    for packets in streams:
        row, expected = rows[*packets[0][1], packets[0][0]], features_of(packets)
        assert {key: float(row[key]) for key in expected} == pytest.approx(expected, abs=1e-5)


def test_json_lines_have_what_the_csv_has(tmp_path):
    for name in ("out.csv", "out.jsonl"):
        assert lateen("flows", capture("DnsPackets.pcap"), "-o", tmp_path / name).returncode == 0
    lines = (tmp_path / "out.jsonl").read_text().splitlines()
    rows = [json.loads(line, parse_int=str, parse_float=str) for line in lines]
    assert rows == list(csv.DictReader((tmp_path / "out.csv").read_text().splitlines()))
    assert (tuple(rows[0]), len(NAMES)) == (NAMES, 84)


def flows_of(frames, **settings):
    file = io.BytesIO()
    meter = ExportingMeter(FlowMeter.Config(**{"flows": 64} | settings), file, as_json=True)
    Session(lambda: meter, TargetChoice.of("python")).play("", [[Batch.of(frames)]])
    assert len(meter.flows) <= meter.size
    return list(map(json.loads, file.getvalue().splitlines()))


def timed(*packets):
    return [Frame(bytes(packet), round(seconds * SECOND)) for seconds, packet in packets]


def test_four_packets_in_a_row_make_a_bulk():
    out, back = udp(A, B, bytes(100)), udp(B, A, bytes(10))
    first, too_few = [(n / 10, out) for n in range(5)], [(0.5 + n / 10, back) for n in range(3)]
    (flow,) = flows_of(timed(*first, *too_few, *((3 + n / 5, out) for n in range(4))))
    names = "Fwd Packet/Bulk Avg", "Fwd Bytes/Bulk Avg", "Fwd Bulk Rate Avg", "Bwd Packet/Bulk Avg"
    assert [flow[name] for name in names] == [4.5, 450, 900, 0]
    assert flow["Subflow Fwd Packets"] == 4.5


def test_a_long_gap_is_an_idle_period():
    (flow,) = flows_of(timed(*((seconds, udp(A, B)) for seconds in (0, 1, 7, 10, 20, 22))))
    names = "Active Min", "Active Mean", "Active Max", "Idle Min", "Idle Max"
    assert [flow[name] / 1e6 for name in names] == [1, 2, 3, 6, 10]


def test_a_flow_ends_at_its_timeout_and_when_its_connection_is_opened_again():
    long = timed((0, udp(A, B)), (100, udp(B, A)), (121, udp(B, A)))
    assert [(f["Src IP"], f["Total Bwd packets"]) for f in flows_of(long)] == [(A[0], 1)] * 2
    steps = tcp(A, B, "S"), tcp(A, B, "FA"), tcp(B, A, "FA"), tcp(A, B, "A"), tcp(A, B, "S")
    assert [f["Total Fwd Packet"] for f in flows_of(timed(*enumerate(steps)))] == [3, 1]


def test_fragments_belong_to_their_flow():
    parts = fragments(udp(A, B, bytes(200)))
    (flow,) = flows_of(timed(*((0, part) for part in parts)))
    assert (flow["Total Fwd Packet"], flow["Total Length of Fwd Packet"]) == (len(parts), 200)


def test_a_flood_loses_no_packet_and_leaves_room_for_other_hosts():
    late = [Frame(bytes(udp(A, B)), (floods.EPOCH + 11) * SECOND)] * 3
    flows = flows_of(floods.flood(seconds=0.1) + late)
    assert sorted(flow["Total Fwd Packet"] for flow in flows) == [1] * 200 + [3]
