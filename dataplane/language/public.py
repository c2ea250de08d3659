"""The names that Lateen offers to network functions."""

from dataplane.errors import LateenError, NoRoomError, NotFoundError
from dataplane.language.bits import (
    MILLISECOND,
    SECOND,
    Address,
    Time,
    address,
    bits,
    index,
    ip,
    join128,
    u1,
    u2,
    u3,
    u4,
    u6,
    u8,
    u12,
    u13,
    u16,
    u20,
    u24,
    u32,
    u48,
    u64,
    u128,
)
from dataplane.language.controller import Controller, Metric, Report, Runtime, command
from dataplane.language.function import NetworkFunction, egress
from dataplane.language.hooks import Hook, reason_number
from dataplane.language.layout import dtype_of
from dataplane.language.likelihood import mask_if, rarely
from dataplane.language.live import Live
from dataplane.language.packets.datagram import Datagram
from dataplane.language.packets.flows import FiveTuple, Flow, Flow4
from dataplane.language.packets.header import Header
from dataplane.language.packets.numbers import EtherType, Link, Protocol, TcpFlag
from dataplane.language.packets.packet import Packet
from dataplane.language.packets.protocols import Ethernet, Vlan
from dataplane.language.packets.stack import Stack
from dataplane.language.port_map import Role
from dataplane.language.records import Record
from dataplane.language.settings import (
    Duration,
    HostFile,
    InputFile,
    IpAddress,
    IpPrefix,
    Port,
    PortName,
    PortRange,
    ProtocolNumber,
    Settings,
)
from dataplane.language.state.actions import Action
from dataplane.language.state.base import room_for
from dataplane.language.state.counters import Counter
from dataplane.language.state.crc import Crc, CrcModel
from dataplane.language.state.fragments import Fragmented, FragmentIds, Fragments
from dataplane.language.state.hashing import Hash
from dataplane.language.state.maglev import Maglev
from dataplane.language.state.meters import Color, Meter, Rate, TokenBucket
from dataplane.language.state.multicast import MulticastGroups
from dataplane.language.state.patterns import Patterns
from dataplane.language.state.port_pool import PortPool
from dataplane.language.state.prefixes import PrefixSet, PrefixTable
from dataplane.language.state.record_queue import RecordQueue
from dataplane.language.state.register import Register
from dataplane.language.state.siphash import SipHash
from dataplane.language.state.table import Table, TwoWayTable
from dataplane.language.state.tcp import TcpPhase, Timeouts
from dataplane.language.state.ternary import Masked, TernaryTable
from dataplane.language.state.ternary_search import TernaryRule
from dataplane.language.verdicts import Verdict, drop, flood, forward, recirculate, reply

__all__ = [
    "MILLISECOND",
    "SECOND",
    "Action",
    "Address",
    "Color",
    "Controller",
    "Counter",
    "Crc",
    "CrcModel",
    "Datagram",
    "Duration",
    "EtherType",
    "Ethernet",
    "FiveTuple",
    "Flow",
    "Flow4",
    "FragmentIds",
    "Fragmented",
    "Fragments",
    "Hash",
    "Header",
    "Hook",
    "HostFile",
    "InputFile",
    "IpAddress",
    "IpPrefix",
    "LateenError",
    "Link",
    "Live",
    "Maglev",
    "Masked",
    "Meter",
    "Metric",
    "MulticastGroups",
    "NetworkFunction",
    "NoRoomError",
    "NotFoundError",
    "Packet",
    "Patterns",
    "Port",
    "PortName",
    "PortPool",
    "PortRange",
    "PrefixSet",
    "PrefixTable",
    "Protocol",
    "ProtocolNumber",
    "Rate",
    "Record",
    "RecordQueue",
    "Register",
    "Report",
    "Role",
    "Runtime",
    "Settings",
    "SipHash",
    "Stack",
    "Table",
    "TcpFlag",
    "TcpPhase",
    "TernaryRule",
    "TernaryTable",
    "Time",
    "Timeouts",
    "TokenBucket",
    "TwoWayTable",
    "Verdict",
    "Vlan",
    "address",
    "bits",
    "command",
    "drop",
    "dtype_of",
    "egress",
    "flood",
    "forward",
    "index",
    "ip",
    "join128",
    "mask_if",
    "rarely",
    "reason_number",
    "recirculate",
    "reply",
    "room_for",
    "u1",
    "u2",
    "u3",
    "u4",
    "u6",
    "u8",
    "u12",
    "u13",
    "u16",
    "u20",
    "u24",
    "u32",
    "u48",
    "u64",
    "u128",
]
