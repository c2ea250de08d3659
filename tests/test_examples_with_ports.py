"""The router and the SYN-cookie proxy, between the kernel's hosts."""

import socket

import pytest

from dataplane.testing import Harness
from testbed.lab import topologies
from testbed.lab.daemon import Daemon
from tests.support.daemons import new_lab
from tests.support.live import connected, transferring
from tests.support.outside import ROOT, need_program
from tests.support.packets import tcp

ROUTER, PROXY = (ROOT / "examples" / name for name in ("router.py", "syn_proxy.py"))
CLIENT, SERVER = ("10.0.0.1", 5000), ("192.0.2.9", 443)


@pytest.fixture
def lab():
    with new_lab() as lab:
        yield lab


def test_the_router_finds_its_neighbours_and_is_found(lab):
    need_program("ping")
    network = topologies.star(lab, ["wan", "lan"])
    far, near = network.ends.values()
    for number, host in enumerate((near, far), 1):
        host.add_address("eth0", f"10.0.{number}.2/24")
        host.add_address("eth0", f"2001:db8:{number}::2/64")
        host.add_route("0.0.0.0/0", "eth0", via=f"10.0.{number}.1")
        host.add_route("::/0", "eth0", via=f"2001:db8:{number}::1")
    far.add_address("lo", "192.0.2.9/32")
    client = Daemon(lab.cleanup, network.middle).client
    client.deploy(str(ROUTER), "nf", {"gateways": "10.0.2.2"}, ports=network.ports)
    for address in ("192.0.2.9", "2001:db8:2::2"):
        assert "ttl=63" in near.run(["ping", "-n", "-c1", "-i0.5", "-w20", address])
        with transferring(*connected(lab, near, far, address)):
            pass


def test_only_a_valid_cookie_makes_state(target):
    nf = Harness(PROXY, target)
    answer = nf.send(tcp(CLIENT, SERVER, "S", seq=100, options=[("MSS", 1300), ("WScale", 7)]))
    cookie = answer.packet.seq
    expected = tcp(SERVER, CLIENT, "SA", seq=cookie, ack=101, window=0, options=[("MSS", 1220)])
    assert (answer.port, answer.data[12:]) == (1, bytes(expected)[12:])
    assert nf.send(tcp(CLIENT, SERVER, seq=101, ack=cookie)).reason == "no valid cookie"
    assert len(nf.nf.connections) == 0
    nf.wait(61)
    opening = nf.send(tcp(CLIENT, SERVER, seq=101, ack=cookie + 1))
    assert opening.data == bytes(tcp(CLIENT, SERVER, "S", seq=100, options=[("MSS", 1220)]))


def test_the_kernel_connects_through_the_proxy(lab):
    network = topologies.wire(lab, {"clients": CLIENT[0], "servers": SERVER[0]})
    near, far = network.ends.values()
    Daemon(lab.cleanup, network.middle).client.deploy(str(PROXY), "nf", ports=network.ports)
    client, server = connected(lab, near, far, SERVER[0])
    assert client.getsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG) == 1460
    with transferring(client, server), transferring(server, client):
        pass
