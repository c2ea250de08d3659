"""Block domains, and all names under them, in DNS queries and in TLS's server name (RFC 6066)."""

from functools import reduce

from lateen import (
    NetworkFunction,
    Packet,
    Patterns,
    Settings,
    Table,
    Verdict,
    drop,
    forward,
    u8,
    u16,
    u32,
    u64,
)

DNS_PORT, DNS_HEADER, SERVER_NAME = 53, 12, 0


def mixed(digest: int, byte: int) -> int:
    """One more byte of a name, from its end, in either letter case."""
    return u64((digest ^ (byte | 0x20)) * 0x100000001B3)


class Blocklist(NetworkFunction):
    """Drop DNS queries over UDP, and TLS connections, for the listed domains."""

    class Config(Settings):
        domains: list[str] = ["blocked.example"]
        #: An NF sees one segment at a time, and a large ClientHello's name may not be in the first.
        drop_unread: bool = False

    def __init__(self, config: Config) -> None:
        names = [domain.strip(".").encode("idna") for domain in config.domains]
        in_dns = (b"".join(bytes([len(part)]) + part for part in n.split(b".")) for n in names)
        self.in_dns = Patterns([name + b"\0" for name in in_dns], ignore_case=True)
        self.in_tls = Table(u64, size=len(names) + 1)
        for name in names:
            self.in_tls.put(reduce(mixed, reversed(name), 0))
        self.drop_unread = config.drop_unread

    def process(self, packet: Packet) -> Verdict:
        start = packet.payload_start
        if packet.udp.dst_port == DNS_PORT:
            found = self.in_dns.scan(packet, start + DNS_HEADER, packet.payload_end)
            return forward() if found is None else drop("blocked in DNS")
        # A handshake record, which begins with a ClientHello.
        is_hello = packet.matches(start, b"\x16\x03") and packet.matches(start + 5, b"\x01")
        return self.judge_hello(packet, start) if packet.tcp.valid and is_hello else forward()

    def judge_hello(self, packet: Packet, start: int) -> Verdict:
        at = start + 43  # Past the headers, the version and the random bytes.
        at += 1 + packet.read(at, u8)  # The session id
        at += 2 + packet.read(at, u16)  # Cipher suites
        at += 1 + packet.read(at, u8)  # Compression methods
        end, at = at + 2 + packet.read(at, u16), at + 2
        for _ in range(64):
            following = u32(at + 4 + packet.read(at + 2, u16))
            if at >= end and end <= packet.payload_end:
                return forward()
            if following > packet.payload_end:
                break
            if packet.read(at, u16) == SERVER_NAME:
                is_listed = self.is_listed(packet, at + 9, following)
                return drop("blocked in TLS") if is_listed else forward()
            at = following
        return drop("name not in the first segment") if self.drop_unread else forward()

    def is_listed(self, packet: Packet, start: int, end: int) -> bool:
        """Whether the name, or what follows one of its dots, is a listed domain."""
        digest = 0
        for place in range(1, 256):
            if end - place < start:
                break
            digest = mixed(digest, packet.read(end - place, u8))
            is_label = end - place == start or packet.matches(end - place - 1, b".")
            if is_label and digest in self.in_tls:
                return True
        return False
