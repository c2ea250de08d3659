"""The flow meter, and `lateen flows`."""

import csv
import io
import json
import re
from collections import defaultdict
from decimal import Decimal

import numpy as np
import pytest
from scapy.layers.inet import UDP
from scapy.layers.l2 import GRE, Dot1Q

from dataplane import SECOND
from dataplane.ports.batch import Batch, Frame
from dataplane.targets.choice import TargetChoice
from nf.flowmeter.export import NAMES, ExportingMeter
from testbed.flows import flows
from testbed.replay import Session
from tests.support import floods
from tests.support.captures import pcap
from tests.support.outside import capture, lateen, lateen_json, tshark
from tests.support.packets import ether, fragments, ip, tcp, udp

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
    meter = ExportingMeter(ExportingMeter.Config(**{"flows": 64} | settings), file, "jsonl")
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


@pytest.mark.thorough
def test_flows_needs_no_setting_for_more_flows_than_a_deployment_holds(tmp_path):
    path, load = tmp_path / "in.pcap", "--packets 700k --flows 330k --protocol udp --rate 1M"
    lateen("generate", "-o", path, *load.split())
    tuples = np.fromfile(path, np.uint8)[24:].reshape(700_000, -1)[:, 42:54].copy().view("V12")
    done = lateen_json("flows", path, "-o", tmp_path / "out.csv")
    assert done["flows"] == len(np.unique_counts(tuples).counts) > ExportingMeter.Config().flows
    assert done["warnings"] == []


OUTER, INNER = ether() / ip("198.51.100.1", "198.51.100.2"), bytes(tcp(A, B, "S", bytes(7)))
MIRRORS = {
    "VXLAN": OUTER / UDP(dport=4789) / (bytes.fromhex("0800000000000700") + INNER),
    "Geneve": OUTER / UDP(dport=6081) / (bytes.fromhex("0100655800000700 01020300") + INNER),
    "bridged GRE": OUTER / GRE(proto=0x6558, key_present=1, key=0x700) / INNER,
    "ERSPAN I": OUTER / GRE(proto=0x88BE) / INNER,
    "ERSPAN II": OUTER / GRE(proto=0x88BE, seqnum_present=1) / (b"\x10" + bytes(7) + INNER),
    "ERSPAN III": OUTER / GRE(proto=0x22EB, seqnum_present=1) / (b"\x20" + bytes(11) + INNER),
}


@pytest.mark.parametrize("name", MIRRORS)
def test_a_mirrored_conversation_has_its_own_row(name):
    (flow,) = flows_of(timed((0, MIRRORS[name])))
    assert (flow["Src IP"], flow["Dst Port"], flow["Total Length of Fwd Packet"]) == (A[0], 80, 7)
    assert flows_of(timed((0, MIRRORS[name])), tunnels=False)[0]["Src IP"] == "198.51.100.1"


def test_equal_flows_of_two_vlans_or_two_tenants_have_two_rows():
    tagged = [(n, ether() / Dot1Q(vlan=10 + n % 2) / tcp(A, B)[1]) for n in range(4)]
    assert [flow["Total Fwd Packet"] for flow in flows_of(timed(*tagged))] == [2, 2]
    assert len(flows_of(timed(*tagged), vlans=False)) == 1
    other = bytes(MIRRORS["VXLAN"]).replace(b"\0\0\7\0", b"\0\0\x08\0")
    assert len(flows_of(timed((0, MIRRORS["VXLAN"]), (1, other)))) == 2


@pytest.mark.parametrize(
    ("packets", "warning"),
    [
        ([(5, tcp(B, A, "SA")), (4.5, tcp(A, B, "S"))], "1 packets are stored after .* 0.5 s"),
        ([(0, OUTER / tcp(A, B)[1])], "1 packets are in tunnels"),
        ([(0, ether(type=0x88B5) / INNER)], "1 frames of unknown kinds"),
        ([(0, tcp(A, B)), (0, ether(type=0x88CC) / bytes(9))], None),
    ],
)
def test_what_may_be_misread_gets_a_warning(packets, warning, tmp_path):
    records = [(int(t), int(t % 1 * 1e6), bytes(p), len(p)) for t, p in packets]
    (tmp_path / "in.pcap").write_bytes(pcap(records))
    found = flows(tmp_path / "in.pcap", {"flows": 64}).warnings
    assert [bool(re.match(warning, each)) for each in found] == [True] * bool(warning)
