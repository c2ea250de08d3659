"""Comparing, hashing and searching a packet's bytes, judged by zlib, OpenSSL and `re`."""

import random
import re
import subprocess
import zlib

import pytest
from scapy.layers.inet import IP, TCP

from dataplane import (
    Crc,
    CrcModel,
    Flow4,
    LateenError,
    NetworkFunction,
    Patterns,
    Register,
    SipHash,
    forward,
    u64,
    u128,
)
from dataplane.testing import Harness
from tests.support.harnesses import rested
from tests.support.outside import need_program
from tests.support.packets import ether, tcp, udp

CLIENT, SERVER = ("10.0.0.1", 1000), ("10.0.0.2", 80)
#: Each one's value for "123456789", from the catalogue of parametrised CRC algorithms.
CHECKS = {
    "crc8": 0xF4,
    "crc16": 0xBB3D,
    "crc16-ccitt": 0x29B1,
    "crc16-xmodem": 0x31C3,
    "crc16-x25": 0x906E,
    "CRC16_Modbus": 0x4B37,
    "crc32": 0xCBF43926,
    "crc32c": 0xE3069283,
    CrcModel(24, 0x864CFB, 0xB704CE): 0x21CF02,
    CrcModel(64, 0x42F0E1EBA9EA3693, 2**64 - 1, True, 2**64 - 1): 0x995DC9BBDF1939FA,
}
SECRET = bytes(range(16))
WORDS = [b"abab", b"bab", b"aac", b"c\0", b"Abcabd", b"dddd"]
CRC, CRC_OF_FLOW, KEYED, KEYED_OF_WIDE, SEEDED, FOUND, FOUND_IN_ANY_CASE, MATCHED = range(8)


class Examine(NetworkFunction):
    def __init__(self, config):
        self.crcs, self.crc32 = [Crc(model) for model in CHECKS], Crc()
        self.keyed, self.seeded = SipHash(SECRET), SipHash()
        self.words, self.any_case = Patterns(WORDS), Patterns(WORDS, ignore_case=True)
        self.checks, self.results = Register(u64, len(CHECKS)), Register(u64, 8)

    def process(self, packet):
        start, end, results = packet.payload_start, packet.payload_end, self.results
        if end - start == 9:
            for place, crc in enumerate(self.crcs):
                self.checks[place] = crc.scan(packet, start, end)
        results[CRC] = self.crc32.scan(packet, start, end)
        results[CRC_OF_FLOW] = self.crc32.of(Flow4, packet.flow4)
        results[KEYED] = self.keyed.scan(packet, start, end)
        results[KEYED_OF_WIDE] = self.keyed.of(u128, packet.ip.src)
        results[SEEDED] = self.seeded.of(Flow4, packet.flow4)
        results[FOUND] = self.counted(self.words.scan(packet, start, end))
        results[FOUND_IN_ANY_CASE] = self.counted(self.any_case.scan(packet, start, end))
        is_get = packet.matches(start, b"GET /a[b\0\0")
        results[MATCHED] = is_get + 2 * packet.matches(start, b"GET /a[b\0\0", ignore_case=True)
        return forward()

    def counted(self, number):
        return 0 if number is None else number + 1


@pytest.fixture
def examine(target):
    def results(packet):
        harness = rested(Examine, target)
        assert harness.send(packet).forwarded
        return harness.nf.results.array().tolist()

    return results


def siphash(data):
    need_program("openssl")
    command = "openssl", "mac", "-macopt", f"hexkey:{SECRET.hex()}", "-macopt", "size:8", "SIPHASH"
    digest = subprocess.run(command, input=data, capture_output=True, check=True).stdout
    return int.from_bytes(bytes.fromhex(digest.decode()), "little")


def test_each_crc_has_its_published_check_value(target):
    harness = rested(Examine, target)
    harness.send(udp(CLIENT, SERVER, b"123456789"))
    assert harness.nf.checks.array().tolist() == list(CHECKS.values())


@pytest.mark.parametrize("size", [0, 1, 7, 8, 15, 4096, 4097, 40_001])
def test_a_range_is_hashed_without_its_padding(examine, size):
    payload = random.Random(size).randbytes(size)
    results = examine(bytes(tcp(CLIENT, SERVER, payload=payload)) + b"padding")
    assert (results[CRC], results[KEYED]) == (zlib.crc32(payload), siphash(payload))


def test_values_are_hashed(examine):
    results = examine(udp(CLIENT, SERVER))
    flow = bytes([10, 0, 0, 1, 10, 0, 0, 2]) + (1000 << 24 | 80 << 8 | 17).to_bytes(5)
    assert results[CRC_OF_FLOW] == zlib.crc32(flow)
    assert results[KEYED_OF_WIDE] == siphash(bytes(8) + (0xFFFF_0A00_0001).to_bytes(8, "little"))


def test_a_keyed_hash_without_a_secret_follows_the_seed():
    def value(seed):
        harness = Harness(Examine, seed=seed)
        harness.send(udp(CLIENT, SERVER))
        return harness.nf.results[SEEDED]

    assert value(1) == value(1) != value(2)


def first_to_end(payload, flags):
    matches = [(re.search(re.escape(word), payload, flags), n) for n, word in enumerate(WORDS, 1)]
    return min(((m.end(), m.start(), n) for m, n in matches if m), default=(0,))[-1]


def test_the_pattern_that_ends_first_is_found(examine):
    rng, found = random.Random(1), set()
    payloads = [bytes(rng.choices(b"aabbcdA\0x", k=rng.randrange(30))) for _ in range(300)]
    for payload in (*payloads, b"abcAbcabd", b"x" * 4094 + b"dddd"):
        results = examine(udp(CLIENT, SERVER, payload))
        assert results[FOUND] == first_to_end(payload, 0), payload
        assert results[FOUND_IN_ANY_CASE] == first_to_end(payload, re.IGNORECASE), payload
        found.add(results[FOUND])
    assert found == set(range(len(WORDS) + 1))


@pytest.mark.parametrize(
    ("payload", "matched"),
    [(b"GET /a[b\0\0", 3), (b"get /A[b\0\0!", 2), (b"GET /a{b\0\0", 0), (b"GET /a[b\0", 0)],
)
def test_bytes_are_compared_within_the_datagram(examine, payload, matched):
    frame = ether() / IP(src=CLIENT[0], dst=SERVER[0]) / TCP(options=[("MSS", 9)]) / payload
    assert examine(bytes(frame) + bytes(4))[MATCHED] == matched


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Crc("crc23"), "there is no CRC `crc23`"),
        (lambda: Crc(CrcModel(8, 0x107)), "must fit"),
        (lambda: SipHash(b"short"), "16 bytes"),
        (lambda: Patterns(["text"]), "one or more bytes"),
        (lambda: Patterns([random.Random(1).randbytes(300_000)]), "at most 261,123 bytes"),
    ],
)
def test_a_mistake_is_named(make, message):
    with pytest.raises(LateenError, match=message):
        make()
