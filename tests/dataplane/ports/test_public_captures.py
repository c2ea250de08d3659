"""Every public capture, read and written, with tshark as the oracle."""

from ipaddress import ip_address

import pytest

from dataplane import LateenError
from nf.nat import PRIVATE, Nat
from testbed.two_way import TwoWay
from tests.support.captures import play
from tests.support.outside import capture, every_capture, tshark

FRAME = ("frame.md5_hash", "frame.len", "frame.cap_len", "frame.encap_type", "frame.time_epoch")
CHECKSUMS = tuple(f"{layer}.checksum.status" for layer in ("ip", "tcp", "udp", "icmp", "sctp"))
PUBLIC = "203.0.113.1"


@pytest.mark.parametrize("name", every_capture())
def test_passthrough_keeps_every_packet_in_either_format(name, tmp_path):
    path = capture(name)
    expected = tshark(path, *FRAME)
    assert play([path], tmp_path / "out.pcapng").packets == len(expected)
    assert tshark(tmp_path / "out.pcapng", *FRAME) == expected
    if len({row[3] for row in expected}) > 1:
        with pytest.raises(LateenError, match=r"one link type.*\.pcapng"):
            play([path], tmp_path / "out.pcap")
        assert not (tmp_path / "out.pcap").exists()
        return
    play([path], tmp_path / "out.pcap")
    # pcap has no way to leave a timestamp out.
    assert tshark(tmp_path / "out.pcap", *FRAME) == [
        (*r[:4], r[4] or "0.000000000") for r in expected
    ]


def leaves(src, dst):
    if not src or not dst:
        return False
    src, dst = (ip_address(text.split(",")[0]) for text in (src, dst))
    inside_src, inside_dst = (any(host in network for network in PRIVATE) for host in (src, dst))
    return inside_src and not inside_dst and not dst.is_multicast and str(dst) != "255.255.255.255"


@pytest.mark.parametrize("name", every_capture())
def test_nat_translates_what_leaves_and_returns_replies_as_captured(name, tmp_path):
    path, output = capture(name), tmp_path / "out.pcapng"
    summary = play([path], output, TwoWay(Nat(Nat.Config(public=PUBLIC))))
    fields = ("ip.src", "ip.dst", *FRAME, *CHECKSUMS, "tcp.payload", "udp.payload")
    before, after = tshark(path, *fields), tshark(output, *fields)
    assert summary.drops == {}
    for old, new in zip(before, after, strict=True):
        if leaves(*old[:2]):
            assert new[0].split(",")[0] == PUBLIC
            assert (new[1].split(",")[0], new[3:]) == (old[1].split(",")[0], old[3:])
        else:
            assert new == old


def test_a_capture_that_is_not_network_traffic_is_named_as_such():
    (warning,) = play([capture("microsecs_big_endian.pcap")]).warnings
    assert "Netlink (253) is not network traffic" in warning
