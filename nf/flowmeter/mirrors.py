"""Finding the conversations in a capture of mirrored traffic, or of several networks at once."""

from lateen import EtherType, Flow, Packet, Protocol, u8, u16, u32, u64

_VXLAN, _VXLAN_LINUX, _GENEVE, _TZSP, _GTP_U = 4789, 8472, 6081, 37008, 2152
_BRIDGED, _ERSPAN, _ERSPAN_3 = 0x6558, 0x88BE, 0x22EB
_TAGS = (EtherType.VLAN, EtherType.QINQ, EtherType.QINQ_LEGACY)
#: ARP, RARP, slow protocols, PPPoE's discovery, 802.1X, LLDP, PTP, CFM and loopback.
_WITHOUT_IP = (0x0806, 0x8035, 0x8808, 0x8809, 0x8863, 0x888E, 0x88CC, 0x88F7, 0x8902, 0x9000)
_LONGEST_802_3 = 1500


class Mirrored(Packet):
    #: Tells the networks apart: by their VLANs, and their tunnel's VNI or key.
    network: u64


class NetworkFlow(Flow):
    network: u64


def vlans_of(packet: Packet) -> int:
    return packet.vlan.id << 12 | packet.inner_vlan.id


def find_inner(packet: Mirrored, *, by_vlan: bool) -> bool:
    """Parse the IP datagram in a tunnelled Ethernet frame as `inner`, and note its network."""
    start, tenant = _frame_in_udp(packet) if packet.udp.complete else _frame_in_gre(packet)
    if start == 0 or packet.ip.is_fragment:
        return False
    start, vlans = start + 12, 0
    for _ in range(2):
        if packet.read(start, u16) in _TAGS:
            start, vlans = start + 4, u32(vlans << 12 | packet.read(start + 2, u16) & 0xFFF)
    if packet.read(start, u16) not in (EtherType.IPV4, EtherType.IPV6):
        return False
    if not packet.inner.extract(start + 2):
        return False
    packet.network = tenant << 32 | (vlans if by_vlan else 0)
    return True


def hides_conversations(packet: Packet) -> bool:
    """Whether it is a tunnel of IP datagrams, or one that `find_inner` could not open."""
    is_tunnel = packet.udp.dst_port in (_VXLAN, _VXLAN_LINUX, _GENEVE, _TZSP, _GTP_U)
    return is_tunnel or packet.ip.protocol in (Protocol.GRE, Protocol.IPIP, Protocol.IPV6)


def may_hide_ip(packet: Packet) -> bool:
    """Of a frame in which the parser found none."""
    is_known = packet.ethertype in _WITHOUT_IP or packet.ethertype == EtherType.PPPOE
    return bool(packet.malformed) or (packet.ethertype > _LONGEST_802_3 and not is_known)


def _frame_in_udp(packet: Packet) -> tuple[int, int]:
    """Where the frame begins, or 0, and its VNI."""
    start, port = packet.udp.end, packet.udp.dst_port
    first, vni = packet.read(start, u8), packet.read(start + 4, u32) >> 8
    if port in (_VXLAN, _VXLAN_LINUX) and first & 0x08:
        return start + 8, vni
    if port == _GENEVE and first >> 6 == 0 and packet.read(start + 2, u16) == _BRIDGED:
        return start + 8 + 4 * (first & 0x3F), vni
    return 0, 0


def _frame_in_gre(packet: Packet) -> tuple[int, int]:
    start = packet.ip.payload
    flags, kind = packet.read(start, u16), packet.read(start + 2, u16)
    has_checksum, has_key, has_sequence = flags >> 15, flags >> 13 & 1, flags >> 12 & 1
    end = start + 4 * (1 + has_checksum + has_key + has_sequence)
    if packet.ip.protocol != Protocol.GRE or flags & 0x4007:
        return 0, 0
    if kind == _BRIDGED:
        # NVGRE varies the key's last byte by flow.
        return end, packet.read(start + 4 + 4 * has_checksum, u32) >> 8 if has_key else 0
    if kind == _ERSPAN:
        # Type I has neither a sequence number nor a header of its own.
        return end + 8 * has_sequence, 0
    if kind == _ERSPAN_3:
        return end + 12 + 8 * (packet.read(end + 11, u8) & 1), 0
    return 0, 0
