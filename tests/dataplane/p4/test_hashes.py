"""Hashes and checksums, against zlib, scapy and the catalogue of CRCs."""

import zlib

from scapy.layers.inet import IP, TCP, IPOption_NOP
from scapy.layers.l2 import Ether
from scapy.utils import checksum

from dataplane.testing import Harness
from tests.support import p4_programs

TEXT = b"123456789"
#: The check value of CRC-16/ARC is the catalogue's.
EXPECTED = {
    "crc32": zlib.crc32(TEXT),
    "crc16": 0xBB3D,
    "csum16": checksum(TEXT),
    "xor16": 0x3132 ^ 0x3334 ^ 0x3536 ^ 0x3738 ^ 0x3900,
    "identity": int.from_bytes(TEXT[:8]),
}


def test_each_algorithm_takes_fields_as_their_bits(tmp_path, target):
    data = "{hdr.h.a, hdr.h.b, hdr.h.rest, hdr.h.last}"
    steps = [
        f"hash(hdr.found.{name}_, HashAlgorithm.{name}, 64w3, {data}, ~64w0);" for name in EXPECTED
    ]
    path = p4_programs.write(
        tmp_path,
        types="header h_t { bit<3> a; bit<21> b; varbit<80> rest; bit<8> last; }"
        f"header found_t {{ {' '.join(f'bit<64> {name}_;' for name in EXPECTED)} bit<8> drawn; }}",
        headers="h_t h; found_t found;",
        parser="state start { p.extract(hdr.h, 40); transition accept; }",
        ingress=f"hdr.found.setValid(); {' '.join(steps)} random(hdr.found.drawn, 8w5, 8w7);",
    )
    nf = Harness(path, target)
    results = [nf.send(TEXT).data for _ in range(50)]
    assert {each[:-1] for each in results} == {
        TEXT + b"".join((3 + n).to_bytes(8) for n in EXPECTED.values())
    }
    assert {each[-1] for each in results} == {5, 6, 7}


def test_checksums_are_verified_and_updated_with_the_payload(tmp_path, target):
    ip = "{hdr.ip.start, hdr.ip.size, hdr.ip.middle, hdr.ip.proto, hdr.ip.hosts, hdr.ip.options}"
    segment = "{hdr.ip.hosts, 8w0, hdr.ip.proto, hdr.ip.size - 24, hdr.tcp.start, hdr.tcp.urgent}"
    path = p4_programs.write(
        tmp_path,
        types="header link_t { bit<112> all; }"
        "header ip_t { bit<16> start; bit<16> size; bit<40> middle; bit<8> proto;"
        " bit<16> sum; bit<64> hosts; varbit<320> options; }"
        "header tcp_t { bit<128> start; bit<16> sum; bit<16> urgent; }",
        headers="link_t link; ip_t ip; tcp_t tcp;",
        parser="state start { p.extract(hdr.link); p.extract(hdr.ip, 32);"
        "p.extract(hdr.tcp); transition accept; }",
        check=f"verify_checksum(true, {ip}, hdr.ip.sum, HashAlgorithm.csum16);",
        ingress="hdr.ip.hosts[31:0] = 0xc0000209; hdr.tcp.start[111:96] = 8080;"
        "if (std.checksum_error == 1) { mark_to_drop(std); }",
        checksum=f"update_checksum(true, {ip}, hdr.ip.sum, HashAlgorithm.csum16);"
        f"update_checksum_with_payload(true, {segment}, hdr.tcp.sum, HashAlgorithm.csum16);",
    )

    def frame(dst, port, **fields):
        link, options = (
            Ether(src="02:00:00:00:00:01", dst="02:00:00:00:00:02"),
            [IPOption_NOP()] * 4,
        )
        return bytes(
            link / IP(src="10.0.0.1", dst=dst, options=options, **fields) / TCP(dport=port) / b"odd"
        )

    nf = Harness(path, target)
    assert nf.send(frame("10.0.0.2", 80)).data == frame("192.0.2.9", 8080)
    assert nf.send(frame("10.0.0.2", 80, chksum=1)).reason == "dropped in ingress"
