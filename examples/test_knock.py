from knock import Knock
from scapy.layers.inet import IP, TCP, UDP

from lateen import Harness

HOST = IP(src="192.0.2.1", dst="198.51.100.1")
SSH = HOST / TCP(dport=22)


def test_the_port_opens_after_the_knocks_and_closes_when_idle() -> None:
    nf = Harness(Knock, sequence=[1111, 2222])
    assert nf.send(SSH).reason == "has not knocked"
    nf.send(HOST / UDP(dport=1111))
    nf.send(HOST / UDP(dport=2222))
    assert nf.send(SSH).forwarded
    nf.wait(30)
    assert nf.send(SSH).dropped
