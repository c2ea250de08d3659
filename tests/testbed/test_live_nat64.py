"""`nat64` beside tayga, and between the kernel's IPv6 and its IPv4."""

import socket
from contextlib import suppress

import pytest
from scapy.layers.inet import ICMP, IP, IPOption_NOP
from scapy.layers.inet6 import (
    ICMPv6DestUnreach,
    ICMPv6EchoRequest,
    ICMPv6PacketTooBig,
    ICMPv6ParamProblem,
    ICMPv6TimeExceeded,
    IPv46,
)

from dataplane.testing import Harness
from testbed.lab import programs, topologies
from testbed.lab.daemon import Daemon
from tests.support.daemons import eventually, new_lab
from tests.support.live import socket_in, transferring
from tests.support.outside import need_program
from tests.support.packets import echo, fragments, ip, tcp, udp
from tests.support.thorough import IS_THOROUGH

PUBLIC, PREFIX = "203.0.113.1", "2001:db8:64::"
HOST, MAPPED = ("2001:db8:1::2", 5000), (PUBLIC, 5000)
SERVER, SEEN_SERVER = ("198.51.100.2", 80), (PREFIX + "198.51.100.2", 80)
SETTINGS = {"public": PUBLIC, "prefix": PREFIX + "/96", "sessions": 1000}
_ETH_P_ALL, _SOL_PACKET, _IGNORE_OUTGOING = 3, 263, 23


@pytest.fixture
def lab():
    with new_lab() as lab:
        yield lab


@pytest.fixture
def tayga(lab, tmp_path):
    """It maps the one host to the public address, and so keeps every port."""
    need_program("tayga")
    host, configuration = lab.host("tayga"), tmp_path / "tayga.conf"
    configuration.write_text(
        f"tun-device tun\nipv4-addr 192.0.2.255\nprefix {PREFIX}/96\nmap {PUBLIC} {HOST[0]}\n"
    )
    host.sysctl("ipv6/conf/default/disable_ipv6", 1)
    host.run(["tayga", "-c", configuration, "--mktun"])
    host.set_link("tun", state="up", mtu=1500)
    host.start(["tayga", "-c", configuration, "--nodetach"])
    eventually(lambda: host.link("tun").get_attr("IFLA_CARRIER"))
    link = socket_in(lab, host, socket.AF_PACKET, socket.SOCK_DGRAM, 0)
    link.setsockopt(_SOL_PACKET, _IGNORE_OUTGOING, 1)
    link.bind(("tun", _ETH_P_ALL))
    link.settimeout(5)

    def translate(datagram):
        link.sendto(datagram, ("tun", 0x0800 if datagram[0] >> 4 == 4 else 0x86DD))
        with suppress(TimeoutError):
            return link.recv(2000)
        pytest.fail(f"tayga dropped {IPv46(datagram)!r:.600}")

    # The kernel drops what is sent before the link's queue has started.
    eventually(lambda: host.link("tun").get_attr("IFLA_OPERSTATE") != "DOWN")
    return translate


def comparable(datagram):
    """tayga is a router, and sets DF and the id by RFC 6145, which RFC 7915 changed."""
    packet = IPv46(datagram)
    if packet.version == 6:
        packet.hlim = 0
    else:
        packet.ttl, packet.chksum = 0, 0
        if not (packet.frag or packet.flags.MF):
            packet.id = packet.flags = 0
    return bytes(packet)


def datagrams():
    out, back = tcp(HOST, SEEN_SERVER, "S"), tcp(SERVER, MAPPED, "SA", options=[("MSS", 1400)])
    with_options = udp(SERVER, MAPPED)
    with_options[IP].options, with_options[IP].tos = [IPOption_NOP()] * 4, 0xB8
    frames = [
        *(out, back, udp(HOST, SEEN_SERVER, b"odd"), udp(HOST, SEEN_SERVER, bytes(1400))),
        *(udp(SERVER, MAPPED), with_options, *fragments(udp(HOST, SEEN_SERVER, bytes(200)))),
        *fragments(udp(SERVER, MAPPED, bytes(200))),
    ]
    yield from (bytes(frame)[14:] for frame in frames)
    yield bytes(ip(HOST[0], SEEN_SERVER[0]) / ICMPv6EchoRequest(id=7, seq=1, data=b"ping"))
    yield bytes(echo(SERVER[0], PUBLIC, 7, reply=True))[14:]
    errors = [
        *(ICMP(type=3, code=code) for code in (0, 1, 3, 5, 6, 7, 8, 9, 10, 11, 12, 13, 15)),
        *(ICMP(type=3, code=4, nexthopmtu=1400), ICMP(type=11), ICMP(type=11, code=1)),
    ]
    for error in errors:
        yield bytes(ip("192.0.2.1", PUBLIC) / error / bytes(tcp(MAPPED, SERVER))[14:])
    errors = [
        # tayga drops code 3, against RFC 7915.
        *(ICMPv6DestUnreach(code=code) for code in (0, 1, 2, 4)),
        *(ICMPv6PacketTooBig(mtu=1400), ICMPv6TimeExceeded(), ICMPv6ParamProblem(code=1, ptr=6)),
    ]
    # Over 1,280 bytes, so that both RFCs give the quote the same DF and id.
    quote = bytes(tcp(SEEN_SERVER, HOST, payload=bytes(1300)))[14:214]
    for error in errors:
        yield bytes(ip(HOST[0], SEEN_SERVER[0]) / error / quote)


def test_its_packets_are_taygas(tayga):
    nat = Harness("nat64", **SETTINGS)
    for datagram in datagrams():
        result, shown = nat.send(IPv46(datagram)), repr(IPv46(datagram))[:600]
        assert result.forwarded, shown
        assert comparable(result.data) == comparable(tayga(datagram)), shown


@pytest.mark.thorough
def test_an_ipv6_only_host_reaches_an_ipv4_server_through_an_update(lab):
    need_program("curl")
    need_program("ping")
    network = topologies.routed(lab, {"server": "198.51.100"})
    middle, server, client = network.middle, network.ends["server"], lab.host("client")
    lab.connect(middle, "client", client, "eth0")
    middle.add_address("client", "2001:db8:1::1/64")
    client.add_address("eth0", f"{HOST[0]}/64")
    client.add_route("::/0", "eth0", via="2001:db8:1::1")
    # Only the gateway knows it, so the server must learn it from translated errors.
    middle.set_link("client", mtu=1300)
    control = Daemon(lab.cleanup, middle).client
    ports = {"inside": "client", "outside": "server"}
    control.deploy("nat64", "nf", SETTINGS, ports=ports, routed=True, workers=2)

    programs.serve_http(server, 80, lab.cleanup)
    assert programs.curl(client, f"http://[{SEEN_SERVER[0]}]/") == ("server", PUBLIC)
    assert "ttl=63" in client.run(["ping", "-n", "-c1", SEEN_SERVER[0]])
    asker = socket_in(lab, client, socket.AF_INET6, socket.SOCK_DGRAM)
    answerer = socket_in(lab, server, socket.AF_INET, socket.SOCK_DGRAM)
    answerer.bind(("", 53))
    asker.sendto(b"?", (SEEN_SERVER[0], 53))
    answerer.sendto(large := bytes(range(250)) * 16, answerer.recvfrom(1)[1])
    assert asker.recv(9000) == large
    with socket_in(lab, server, socket.AF_INET) as listener:
        listener.bind(("", 9000))
        listener.listen()
        near = socket_in(lab, client, socket.AF_INET6)
        near.connect((SEEN_SERVER[0], 9000))
        far = lab.cleanup.enter_context(listener.accept()[0])
    with transferring(far, near):
        # A new timeout compiles it again, which is long.
        control.update("nf", {"udp_timeout": "2m"} if IS_THOROUGH else {}, workers=1)
    assert far.getpeername()[0] == PUBLIC
