"""examples/gtpu.py, on every target, against scapy's idea of GTP-U."""

import runpy
from contextlib import chdir

import pytest
from scapy.contrib.gtp import GTP_U_Header, GTPEchoRequest, GTPPDUSessionContainer
from scapy.layers.inet import IP, UDP
from scapy.utils import RawPcapReader

from dataplane import LateenError
from dataplane.loading import catalog
from dataplane.targets import choice
from dataplane.testing import Harness
from tests.support.outside import ROOT, lateen_json, need_bpf
from tests.support.packets import ether, fragments

EXAMPLE = ROOT / "examples/gtpu.py"
OUTER = ether() / IP(src="192.0.2.1", dst="192.0.2.2") / UDP(sport=2152, dport=2152)
USER = IP(src="10.45.0.7", dst="198.51.100.7") / UDP() / bytes(200)
SETTINGS = {"bytes_per_second": 20_000}


@pytest.mark.parametrize("name", choice.installed())
def test_each_target_gives_the_users_own_packets(name, tmp_path):
    if name == "xdp":
        need_bpf()
    with chdir(tmp_path):
        sent = runpy.run_path(ROOT / "examples/gtpu_traffic.py")["packets"]
        options = "--set", "bytes_per_second=20k", "--target", name, "-o", "out.pcap"
        result = lateen_json("replay", EXAMPLE, "gtpu.pcap", *options)
    with RawPcapReader(str(tmp_path / "out.pcap")) as reader:
        came = {round((at.sec + at.usec / 1e6) * 500): data for data, at in reader}
    for number, packet in enumerate(sent):
        user = packet.getlayer(UDP, 2).underlayer
        if number in came or packet.teid != 1:
            assert came[number] == bytes(ether() / user)
    # A second's burst and two seconds' rate, in datagrams of 428 bytes.
    assert result["drops"] == {"over rate": 500 - 3 * 20_000 // 428}
    assert result["report"]["busiest"][0]["teid"] == 1


def test_odd_tunnels(target):
    nf = Harness(catalog.find(str(EXAMPLE)), target, **SETTINGS)
    for flags in ({"S": 1, "seq": 9, "next_ex": 0x85}, {"PN": 1, "npdu": 3}):
        header = bytes(GTP_U_Header(gtp_type=255, length=232, **flags))
        assert nf.send(OUTER / header / bytes(USER)).data == bytes(ether() / USER)
    echo = OUTER / GTP_U_Header(gtp_type=1) / GTPEchoRequest()
    assert nf.send(echo).data == bytes(echo)
    endless = GTP_U_Header(gtp_type=255) / GTPPDUSessionContainer(ExtHdrLen=0)
    assert nf.send(OUTER / endless / USER).reason == "no IP inside"
    first = fragments(OUTER / GTP_U_Header(gtp_type=255) / USER)[0]
    assert nf.send(first).reason == "fragmented tunnel"


def test_python_outside_process_sees_the_live_table(target):
    nf = Harness(catalog.find(str(EXAMPLE)), target, **SETTINGS)
    nf.send(OUTER / GTP_U_Header(gtp_type=255, teid=7) / USER)
    table = nf.nf.subscribers
    assert 7 in table and 8 not in table
    assert (table.lookup(7).bytes, table.key(table.peek(7))) == (228, 7)
    if target != "python":
        with pytest.raises(LateenError, match="only `add`"):
            table.insert(8)
