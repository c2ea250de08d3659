"""The logs of `nat`, `natlb` and `firewall`, and the export of flows, in replays."""

import json
import random
from collections import Counter

import pytest
from scapy.layers.inet import IP, UDP
from scapy.layers.l2 import GRE
from scapy.utils import wrpcap

import lateen
from lateen import Harness, LateenError
from nf.nat import Nat
from tests.support.collectors import ipfix_columns, ipfix_saved_in, lines_of, nfcapd, rsyslog
from tests.support.daemons import NAT, PUBLIC, eventually, free_port
from tests.support.outside import capture, lateen_json, need_bpf, tshark
from tests.support.packets import ether, source, tcp, udp

HOST, OTHER, SERVER = ("10.0.0.1", 5000), ("10.0.0.2", 5000), ("192.0.2.9", 53)
SIX = ("fd00::1", 5000), ("2001:db8::9", 53)
START, DAY = 1_700_000_000, 86400


def replay(folder, nf, packets, log=None, **settings):
    """A last frame comes when all has expired. Return the lines of a log that is a file."""
    for number, packet in enumerate(packets := [*packets, ether(type=0x88B5)]):
        packet.time = START + number + 6 * DAY * (number == len(packets) - 1)
    wrpcap(str(folder / "in.pcap"), packets)
    result = lateen.replay(nf, folder / "in.pcap", settings | {"log": log or folder / "log"})
    assert result.warnings == []
    return None if log else lines_of(folder / "log")


def test_nat_logs_who_held_a_port_and_when(tmp_path):
    opened, other, *closed = replay(tmp_path, "nat", [udp(HOST, SERVER), udp(OTHER, SERVER)], **NAT)
    assert opened == {
        "time": "2023-11-14T22:13:20.000000Z",
        "event": "open",
        "protocol": "udp",
        "inside_address": HOST[0],
        "inside_port": 5000,
        "public_address": PUBLIC,
        "public_port": 5000,
        "remote_address": SERVER[0],
        "remote_port": 53,
    }
    assert other["inside_address"] == OTHER[0] and other["public_port"] != 5000
    end = {"event": "close", "time": "2023-11-20T22:13:22.000000Z"}
    assert closed == [opened | end, other | end]


def test_a_whole_table_that_expires_at_once_is_logged(tmp_path):
    sample = tmp_path / "many.pcap"
    lateen_json("generate", "-o", sample, "--packets", "150k", "--flows", "100k")
    (late := ether(type=0x88B5)).time = 2 * START
    wrpcap(str(tmp_path / "late.pcap"), late)
    settings = {"public": [f"203.0.113.{n}" for n in range(1, 9)], "log": tmp_path / "log"}
    result = lateen.replay("nat", [sample, tmp_path / "late.pcap"], settings)
    events = Counter(line["event"] for line in lines_of(tmp_path / "log"))
    assert result.warnings == [] and events["open"] == events["close"] > 70_000


def test_nats_ipfix_has_the_events_of_rfc_8158(tmp_path):
    with ipfix_saved_in(tmp_path / "log.ipfix") as collector:
        replay(tmp_path, "nat", [udp(HOST, SERVER)], collector, **NAT)
    fields = "nat_event srcaddr srcport post_natsource_ipv4_address post_naptsource_transport_port"
    assert ipfix_columns(tmp_path / "log.ipfix", *fields.split(), "dstaddr") == [
        ["4", "5"],
        *([value] * 2 for value in (HOST[0], "5000", PUBLIC, "5000", SERVER[0])),
    ]


def test_nfcapd_gets_every_session(tmp_path):
    packets = [udp((HOST[0], port), SERVER) for port in range(2000, 2500)]
    with nfcapd(tmp_path) as (collector, records):
        replay(tmp_path, "nat", packets, collector, **NAT)
    assert Counter((r["src4_addr"], r["src_port"]) for r in records) == {
        (HOST[0], port): 2 for port in range(2000, 2500)
    }


def test_rsyslog_reads_the_messages_over_udp_and_tcp(tmp_path):
    expected = replay(tmp_path, "nat", [udp(HOST, SERVER)], **NAT)
    with rsyslog(tmp_path) as (port, output):
        for count, scheme in (2, "syslog"), (4, "SYSLOG+TCP"):
            replay(tmp_path, "nat", [udp(HOST, SERVER)], f" {scheme}://127.0.0.1:{port}/", **NAT)
            eventually(lambda count=count: output.read_text().count("\n") == count)
    found = [line.split(" ", 5) for line in output.read_text().splitlines()]
    assert [(*head, json.loads(text)) for *head, text in found] == 2 * [
        ("1", "local0.info", "lateen", line["event"], line["time"], line) for line in expected
    ]


@pytest.mark.parametrize(
    ("log", "problem"),
    [
        ("ipfx://localhost:1", "expected a file, ipfix://"),
        ("ipfix:localhost", "expected a file, ipfix://"),
        ("syslog://::1:514", "in brackets"),
        ("ipfix://localhost:99999", "out of range"),
        (True, "expected a file"),
        ("missing/log", "No such file"),
        ("in.pcap", "something other than a log"),
        ("/dev/full", "No space left"),
        ("ipfix://127.0.0.1:{}", "Connection refused"),
        ("syslog+tcp://127.0.0.1:{}", "Connection refused"),
    ],
)
def test_a_log_that_cannot_be_written_ends_a_replay(tmp_path, monkeypatch, log, problem):
    monkeypatch.chdir(tmp_path)
    log = log.format(free_port()) if isinstance(log, str) else log
    with pytest.raises(LateenError, match=problem):
        replay(tmp_path, "nat", [udp(HOST, SERVER)], log, **NAT)


def test_a_line_that_a_crash_cut_short_is_taken_back(tmp_path):
    (tmp_path / "log").write_text('{"time":"earlier"}\n{"time":"2023-')
    assert len(replay(tmp_path, "nat", [udp(HOST, SERVER)], **NAT)) == 3


BLOCKS = NAT | {
    "port_block": 100,
    "blocks_per_host": 3,
    "ports": "1-1523",
    "forwards": {"port": 80, "to": "10.0.0.80"},
}


def test_with_blocks_only_those_and_what_lies_outside_them_are_logged(tmp_path):
    packets = [each((HOST[0], n), SERVER) for n in range(1, 151) for each in (udp, tcp)]
    packets += tcp(SERVER, (PUBLIC, 80), "S"), ether() / IP(src=OTHER[0], dst=SERVER[0]) / GRE()
    lines = replay(tmp_path, "nat", packets, **BLOCKS)
    blocks = [line for line in lines if "first_port" in line]
    assert [line["event"] for line in blocks] == ["open", "open", "close", "close"]
    assert {(b["inside_address"], b["last_port"] - b["first_port"]) for b in blocks} == {
        (HOST[0], 99)
    }
    others = Counter(
        (line["inside_address"], line["protocol"]) for line in lines if line not in blocks
    )
    assert others == {("10.0.0.80", "tcp"): 2, (OTHER[0], "gre"): 2}


def test_every_packet_leaves_from_a_block_that_the_log_gives_its_host(target, tmp_path):
    nat = Harness(Nat, target, **BLOCKS, log=str(tmp_path / "log"))
    chance, holders, outcomes = random.Random(1), {}, Counter()
    for turn in range(3000):
        nat.wait(400 if turn % 1000 == 999 else 0.01)
        host = f"10.0.0.{chance.choice((1, 1, 1, 1, 1, 2, 3, 4 + turn // 1000))}"
        result = nat.send(udp((host, chance.randrange(1, 2000) if turn < 1000 else turn), SERVER))
        for block in nat.nf.blocks.log.records.take():
            for port in range(block.first_port, block.last_port + 1):
                assert (port in holders) == (block.event == 2) and 1024 <= port <= 1523
                holders.pop(port, None) or holders.setdefault(port, block.inside_address)
        outcomes[result.reason] += 1
        assert result.dropped or holders[source(result)[1]] == lateen.ip(host)
    assert outcomes.keys() == {None, "ports exhausted"}
    nat.wait(400)
    fates = Counter(nat.send(udp((HOST[0], port), SERVER)).reason for port in range(1, 302))
    assert fates == {None: 300, "host limit": 1} and nat.nf.log.sessions.records.take() == []


def test_natlb_logs_all_four_ends_in_both_ip_versions(tmp_path):
    backends = {SERVER: "10.1.0.1:8053", SIX[1]: "[fd00:1::1]:8053"}
    services = [
        {"vip": vip, "port": port, "protocol": "udp", "backends": backend}
        for (vip, port), backend in backends.items()
    ]
    packets, settings = [udp(HOST, SERVER), udp(*SIX)], {"source": "10.1.9.9"}
    lines = replay(tmp_path, "natlb", packets, services=services, **settings)
    assert sorted(tuple(line.values())[1:] for line in lines) == [
        (event, "udp", *ends)
        for event in ("close", "open")
        for ends in (
            (*HOST, *SERVER, "10.1.9.9", 5000, "10.1.0.1", 8053),
            (*SIX[0], *SIX[1], SIX[1][0], 5000, "fd00:1::1", 8053),
        )
    ]
    with ipfix_saved_in(tmp_path / "log.ipfix") as collector:
        replay(tmp_path, "natlb", packets, collector, services=services, **settings)
    fields = "post_natdestination_ipv4_address", "post_nat_destination_ipv6_address"
    assert ipfix_columns(tmp_path / "log.ipfix", *fields) == [["10.1.0.1"] * 2, ["fd00:1::1"] * 2]


def test_the_firewall_logs_connections_from_their_openers(tmp_path):
    reset = tcp(HOST, SERVER, "S"), tcp(SERVER, HOST, "R")
    packets = [udp(*SIX), udp(*SIX[::-1]), *reset, udp(SERVER, OTHER)]
    lines = replay(tmp_path, "firewall", packets, log_denied=True)
    assert [tuple(line.values())[1:] for line in sorted(lines, key=lambda x: x["time"])] == [
        ("open", "udp", *SIX[0], *SIX[1]),
        ("open", "tcp", *HOST, *SERVER),
        ("close", "tcp", *HOST, *SERVER),
        ("deny", "udp", *SERVER, *OTHER),
        ("close", "udp", *SIX[0], *SIX[1]),
    ]


def totals_by_tshark(path):
    """Of the outermost IP headers."""
    rows = tshark(path, "frame.protocols", "ip.len", "ipv6.plen", options=["-Eoccurrence=f"])
    sizes = [
        int(four)
        if f"{layers}:ipv6:".find(":ip:") in range(f"{layers}:ipv6:".find(":ipv6:"))
        else 40 + int(six)
        for layers, four, six in rows
        if four or six
    ]
    return len(sizes), sum(sizes)


@pytest.mark.parametrize("name", ["example.pcap", "netflix.pcap"])
def test_an_ipfix_file_has_tsharks_totals(tmp_path, name):
    lateen_json("flows", capture(name), "-o", tmp_path / "flows.IPFIX", "--set", "tunnels=false")
    packets, octets = ipfix_columns(tmp_path / "flows.IPFIX", "packets", "octets")
    assert (sum(map(int, packets)), sum(map(int, octets))) == totals_by_tshark(capture(name))


@pytest.mark.parametrize("name", ["soft", "xdp"])
def test_nfcapd_gets_the_totals_with_those_of_the_nic(tmp_path, name):
    if name == "xdp":
        need_bpf()
    with nfcapd(tmp_path) as (collector, records):
        settings = {"export": collector, "timeout": 5, "idle_timeout": 1}
        result = lateen.replay("flowmeter", capture("netflix.pcap"), settings, target=name)
    totals = (sum(record[key] for record in records) for key in ("in_packets", "in_bytes"))
    assert tuple(totals) == totals_by_tshark(capture("netflix.pcap"))
    assert bool(result.tiers["nic"]) == (name == "xdp")


def test_each_direction_has_its_own_record_until_a_timeout(tmp_path):
    with_option = ether() / IP(src=HOST[0], dst=SERVER[0], options=b"\1" * 8) / UDP(sport=5000)
    packets = [tcp(HOST, SERVER, "S"), tcp(SERVER, HOST, "SA"), tcp(HOST, SERVER), udp(*SIX)]
    packets += tcp(HOST, SERVER, "PA", b"data"), with_option, tcp(HOST, SERVER)
    for packet, time in zip(packets, (0, 0.5, 1, 1, 6, 6, 20), strict=True):
        packet.time = START + time
    wrpcap(str(tmp_path / "in.pcap"), packets)
    lateen.flows(tmp_path / "in.pcap", {"timeout": 5, "idle_timeout": 9}, tmp_path / "out.ipfix")
    columns = ipfix_columns(tmp_path / "out.ipfix", "srcport", "packets", "octets", "tcpflags")
    assert sorted(zip(*columns, strict=True)) == [
        ("5000", "1", "36", "0x0000"),
        ("5000", "1", "40", "0x0010"),
        ("5000", "1", "44", "0x0018"),
        ("5000", "1", "52", "0x0000"),
        ("5000", "2", "80", "0x0012"),
        ("53", "1", "40", "0x0012"),
    ]
