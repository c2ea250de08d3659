"""Assigned numbers, from IANA's registries and tcpdump.org's list of link types."""

from enum import IntEnum


class Link(IntEnum):
    """The link types that the parser knows."""

    NULL = 0
    ETHERNET = 1
    # Two values that systems used for raw IP before 101 was assigned.
    RAW_12 = 12
    RAW_14 = 14
    RAW = 101
    LOOP = 108
    LINUX_SLL = 113
    IPV4 = 228
    IPV6 = 229
    LINUX_SLL2 = 276


class EtherType(IntEnum):
    IPV4 = 0x0800
    ARP = 0x0806
    VLAN = 0x8100
    IPV6 = 0x86DD
    MPLS = 0x8847
    PPPOE = 0x8864
    QINQ = 0x88A8
    QINQ_LEGACY = 0x9100


class Protocol(IntEnum):
    ICMP = 1
    IPIP = 4
    TCP = 6
    UDP = 17
    IPV6 = 41
    GRE = 47
    ESP = 50
    AH = 51
    ICMPV6 = 58
    SCTP = 132


class TcpFlag(IntEnum):
    FIN = 0x01
    SYN = 0x02
    RST = 0x04
    PSH = 0x08
    ACK = 0x10
    URG = 0x20
    ECE = 0x40
    CWR = 0x80
