"""Names for link types, from tcpdump.org's list."""

from dataplane.language.packets.numbers import Link

_OTHER_NETWORKS = {
    9: "PPP",
    10: "FDDI",
    50: "PPP in HDLC",
    104: "Cisco HDLC",
    105: "802.11",
    127: "802.11 with radiotap",
    192: "PPI",
    195: "802.15.4",
    197: "ERF",
    239: "NFLOG",
}
_NOT_NETWORKS = {
    187: "Bluetooth HCI",
    189: "USB",
    201: "Bluetooth HCI",
    220: "USB",
    227: "CAN bus",
    231: "D-Bus",
    249: "USB",
    253: "Netlink",
}


def link_name(link: int) -> str:
    known = {int(member): member.name for member in Link} | _OTHER_NETWORKS | _NOT_NETWORKS
    return f"{known[link]} ({link})" if link in known else str(link)


def unparsed_warning(link: int, packets: int) -> str | None:
    """What to tell the user about packets of this link type, if the parser does not know it."""
    if link in tuple(Link) or not packets:
        return None
    why = "is not network traffic" if link in _NOT_NETWORKS else "is not supported"
    return f"link type {link_name(link)} {why}: {packets:,} packets passed unchanged"
