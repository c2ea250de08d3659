"""An inside source on an outside port."""

import pytest

from dataplane import LateenError
from dataplane.testing import Harness
from tests.support.packets import icmp_error, udp

HOST, SERVER, PUBLIC = ("10.0.0.2", 5000), ("198.51.100.2", 53), "203.0.113.1"
SIDES = ["inside", "outside"]


def test_nat_drops_it_but_takes_a_private_routers_error():
    nat = Harness.on_ports(SIDES, "nat", public=PUBLIC)
    for destination in (SERVER, (PUBLIC, 80), ("10.0.0.3", 22)):
        assert nat.send(udp(HOST, destination), port="outside").reason == "spoofed source"
    sent = nat.send(udp(HOST, SERVER), port="inside")
    assert (sent.port, nat.send(udp(SERVER, (PUBLIC, 5000)), port="outside").port) == (2, 1)
    assert nat.send(icmp_error("192.168.1.1", PUBLIC, sent.packet), port="outside").forwarded


def test_other_ports_can_be_the_outside_or_none():
    nat = Harness.on_ports(["lan", "wan"], "nat", public=PUBLIC, outside_ports="wan")
    assert nat.send(udp(HOST, SERVER), port="wan").reason == "spoofed source"
    nat = Harness.on_ports(SIDES, "nat", public=PUBLIC, outside_ports=[])
    assert nat.send(udp(HOST, SERVER), port="outside").forwarded
    with pytest.raises(LateenError, match="no port `wan`"):
        Harness.on_ports(SIDES, "nat", public=PUBLIC, outside_ports="wan")


def test_nat64_translates_nothing_that_comes_from_outside_in_ipv6():
    nat, packet = (
        Harness.on_ports(SIDES, "nat64", public=PUBLIC),
        udp(("fd00::1", 1), ("64:ff9b::8.8.8.8", 53)),
    )
    assert [nat.send(packet, port=side).reason for side in SIDES] == [None, "spoofed source"]


def test_the_firewall_drops_it_once_it_is_told_what_is_inside():
    firewall = Harness.on_ports(SIDES, "firewall", inside="10.0.0.0/8")
    reasons = [firewall.send(udp(HOST, SERVER), port=side).reason for side in SIDES]
    assert reasons == [None, "spoofed source"]
    assert firewall.send(udp(SERVER, HOST), port="outside").forwarded
