"""The VXLAN endpoint beside the kernel's own, and the blocklist against OpenSSL's ClientHello."""

import ssl
from contextlib import suppress

import pytest
from scapy.layers.dns import DNS, DNSQR
from scapy.layers.inet import IP, UDP
from scapy.layers.l2 import ARP, Ether
from scapy.layers.vxlan import VXLAN

from testbed.lab import programs, topologies
from testbed.lab.daemon import Daemon
from tests.support.daemons import new_lab
from tests.support.harnesses import rested
from tests.support.live import connected, transferring
from tests.support.outside import ROOT, need_program
from tests.support.packets import tcp, udp

VXLAN_ENDPOINT, BLOCKLIST = (ROOT / "examples" / name for name in ("vxlan.py", "blocklist.py"))
LOCAL_MAC, GATEWAY_MAC = "02:00:00:00:01:01", "02:00:00:00:01:02"
CLIENT, SERVER = ("10.0.0.1", 5000), ("192.0.2.9", 443)
DOMAINS = ["Blocked.example.", "bücher.example"]
NAMES = {
    "blocked.example": True,
    "www.BLOCKED.example": True,
    "xn--bcher-kva.example": True,
    "unblocked.example": False,
    "blocked.example.org": False,
    "example": False,
}


def test_the_endpoint_learns_where_addresses_are(target):
    nf = rested(VXLAN_ENDPOINT, target)
    near, far = "02:00:00:00:00:01", "02:00:00:00:00:02"
    request, answer = (
        bytes(Ether(src=src, dst=dst) / ARP(hwsrc=src, psrc="10.0.0.1"))
        for src, dst in ((near, far), (far, near))
    )
    sent = nf.send(Ether(request)).packet
    assert (sent.dst, sent[IP].dst, sent.vni) == (GATEWAY_MAC, "192.0.2.2", 1)
    assert bytes(sent[VXLAN].payload) == request
    outer = Ether(src=GATEWAY_MAC, dst=LOCAL_MAC) / IP(src="192.0.2.7", dst="192.0.2.1") / UDP()
    assert nf.send(outer / VXLAN(flags=8, vni=2) / answer).reason == "another segment"
    assert nf.send(outer / VXLAN(flags=8, vni=1) / answer).data == answer
    assert nf.send(Ether(request)).packet[IP].dst == "192.0.2.7"


def test_the_endpoint_talks_to_the_kernels():
    need_program("ping")
    with new_lab() as lab:
        network = topologies.star(lab, ["segment", "underlay"])
        near, far = network.ends.values()
        for host, name in ((network.middle, "underlay"), (far, "eth0")):
            host.set_link(name, mtu=1550)
        far.set_link("eth0", address=GATEWAY_MAC)
        far.add_address("eth0", "192.0.2.2/24")
        far.add_neighbour("eth0", "192.0.2.1", bytes.fromhex(LOCAL_MAC.replace(":", "")))
        with far.netlink() as netlink:
            tunnel = {"vxlan_id": 1, "vxlan_group": "192.0.2.1", "vxlan_port": 4789}
            netlink.link("add", ifname="vxlan", kind="vxlan", **tunnel)
        far.set_link("vxlan", state="up")
        far.add_address("vxlan", "10.0.0.2/24")
        near.add_address("eth0", "10.0.0.1/24")
        control = Daemon(lab.cleanup, network.middle).client
        control.deploy(str(VXLAN_ENDPOINT), "nf", {}, ports=network.ports)
        assert programs.ping(near, "10.0.0.2", 1)["answered"] == 1
        client, server = connected(lab, near, far, "10.0.0.2")
        with transferring(client, server), transferring(server, client):
            pass


def client_hello(name):
    outgoing, context = ssl.MemoryBIO(), ssl.create_default_context()
    context.check_hostname = False
    with suppress(ssl.SSLWantReadError):
        context.wrap_bio(ssl.MemoryBIO(), outgoing, server_hostname=name).do_handshake()
    return outgoing.read()


def test_listed_domains_and_those_under_them_are_blocked(target):
    nf = rested(BLOCKLIST, target, domains=DOMAINS)
    for name, is_blocked in NAMES.items():
        query = udp(CLIENT, (SERVER[0], 53), bytes(DNS(qd=DNSQR(qname=name))))
        assert nf.send(query).reason == ("blocked in DNS" if is_blocked else None), name
        hello = tcp(CLIENT, SERVER, payload=client_hello(name))
        assert nf.send(hello).reason == ("blocked in TLS" if is_blocked else None), name


@pytest.mark.parametrize("drop_unread", [False, True])
def test_a_name_that_spans_two_segments(drop_unread):
    nf, hello = (
        rested(BLOCKLIST, "python", drop_unread=drop_unread),
        client_hello("blocked.example"),
    )
    for end in (20, hello.index(b"blocked.example") + 7):
        reason = nf.send(tcp(CLIENT, SERVER, payload=hello[:end])).reason
        assert reason == ("name not in the first segment" if drop_unread else None)
    assert nf.send(tcp(CLIENT, SERVER, payload=client_hello(None))).forwarded
