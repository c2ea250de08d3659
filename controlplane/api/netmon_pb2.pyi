from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Report(_message.Message):
    __slots__ = ("node", "run", "number", "age_seconds", "probes", "traffic", "dropped_reports", "failures")
    NODE_FIELD_NUMBER: _ClassVar[int]
    RUN_FIELD_NUMBER: _ClassVar[int]
    NUMBER_FIELD_NUMBER: _ClassVar[int]
    AGE_SECONDS_FIELD_NUMBER: _ClassVar[int]
    PROBES_FIELD_NUMBER: _ClassVar[int]
    TRAFFIC_FIELD_NUMBER: _ClassVar[int]
    DROPPED_REPORTS_FIELD_NUMBER: _ClassVar[int]
    FAILURES_FIELD_NUMBER: _ClassVar[int]
    node: str
    run: int
    number: int
    age_seconds: float
    probes: _containers.RepeatedCompositeFieldContainer[Probes]
    traffic: _containers.RepeatedCompositeFieldContainer[Traffic]
    dropped_reports: int
    failures: _containers.RepeatedCompositeFieldContainer[Failure]
    def __init__(self, node: _Optional[str] = ..., run: _Optional[int] = ..., number: _Optional[int] = ..., age_seconds: _Optional[float] = ..., probes: _Optional[_Iterable[_Union[Probes, _Mapping]]] = ..., traffic: _Optional[_Iterable[_Union[Traffic, _Mapping]]] = ..., dropped_reports: _Optional[int] = ..., failures: _Optional[_Iterable[_Union[Failure, _Mapping]]] = ...) -> None: ...

class Failure(_message.Message):
    __slots__ = ("kind", "target", "address", "full_size", "sent", "failed", "is_down", "interface", "is_tunnelled")
    KIND_FIELD_NUMBER: _ClassVar[int]
    TARGET_FIELD_NUMBER: _ClassVar[int]
    ADDRESS_FIELD_NUMBER: _ClassVar[int]
    FULL_SIZE_FIELD_NUMBER: _ClassVar[int]
    SENT_FIELD_NUMBER: _ClassVar[int]
    FAILED_FIELD_NUMBER: _ClassVar[int]
    IS_DOWN_FIELD_NUMBER: _ClassVar[int]
    INTERFACE_FIELD_NUMBER: _ClassVar[int]
    IS_TUNNELLED_FIELD_NUMBER: _ClassVar[int]
    kind: Check.Kind
    target: str
    address: str
    full_size: int
    sent: int
    failed: int
    is_down: bool
    interface: str
    is_tunnelled: bool
    def __init__(self, kind: _Optional[_Union[Check.Kind, str]] = ..., target: _Optional[str] = ..., address: _Optional[str] = ..., full_size: _Optional[int] = ..., sent: _Optional[int] = ..., failed: _Optional[int] = ..., is_down: _Optional[bool] = ..., interface: _Optional[str] = ..., is_tunnelled: _Optional[bool] = ...) -> None: ...

class Probes(_message.Message):
    __slots__ = ("target", "is_udp", "answered", "lost", "bursts", "unanswered", "least_seconds")
    TARGET_FIELD_NUMBER: _ClassVar[int]
    IS_UDP_FIELD_NUMBER: _ClassVar[int]
    ANSWERED_FIELD_NUMBER: _ClassVar[int]
    LOST_FIELD_NUMBER: _ClassVar[int]
    BURSTS_FIELD_NUMBER: _ClassVar[int]
    UNANSWERED_FIELD_NUMBER: _ClassVar[int]
    LEAST_SECONDS_FIELD_NUMBER: _ClassVar[int]
    target: str
    is_udp: bool
    answered: int
    lost: int
    bursts: int
    unanswered: int
    least_seconds: float
    def __init__(self, target: _Optional[str] = ..., is_udp: _Optional[bool] = ..., answered: _Optional[int] = ..., lost: _Optional[int] = ..., bursts: _Optional[int] = ..., unanswered: _Optional[int] = ..., least_seconds: _Optional[float] = ...) -> None: ...

class Traffic(_message.Message):
    __slots__ = ("pod", "peer", "sent_packets", "sent_bytes", "received_packets", "received_bytes", "retransmissions", "resets", "round_trips", "round_trip_ns")
    POD_FIELD_NUMBER: _ClassVar[int]
    PEER_FIELD_NUMBER: _ClassVar[int]
    SENT_PACKETS_FIELD_NUMBER: _ClassVar[int]
    SENT_BYTES_FIELD_NUMBER: _ClassVar[int]
    RECEIVED_PACKETS_FIELD_NUMBER: _ClassVar[int]
    RECEIVED_BYTES_FIELD_NUMBER: _ClassVar[int]
    RETRANSMISSIONS_FIELD_NUMBER: _ClassVar[int]
    RESETS_FIELD_NUMBER: _ClassVar[int]
    ROUND_TRIPS_FIELD_NUMBER: _ClassVar[int]
    ROUND_TRIP_NS_FIELD_NUMBER: _ClassVar[int]
    pod: bytes
    peer: bytes
    sent_packets: int
    sent_bytes: int
    received_packets: int
    received_bytes: int
    retransmissions: int
    resets: int
    round_trips: int
    round_trip_ns: int
    def __init__(self, pod: _Optional[bytes] = ..., peer: _Optional[bytes] = ..., sent_packets: _Optional[int] = ..., sent_bytes: _Optional[int] = ..., received_packets: _Optional[int] = ..., received_bytes: _Optional[int] = ..., retransmissions: _Optional[int] = ..., resets: _Optional[int] = ..., round_trips: _Optional[int] = ..., round_trip_ns: _Optional[int] = ...) -> None: ...

class Plan(_message.Message):
    __slots__ = ("received", "targets", "direct_address")
    RECEIVED_FIELD_NUMBER: _ClassVar[int]
    TARGETS_FIELD_NUMBER: _ClassVar[int]
    DIRECT_ADDRESS_FIELD_NUMBER: _ClassVar[int]
    received: int
    targets: Targets
    direct_address: str
    def __init__(self, received: _Optional[int] = ..., targets: _Optional[_Union[Targets, _Mapping]] = ..., direct_address: _Optional[str] = ...) -> None: ...

class Targets(_message.Message):
    __slots__ = ("targets", "checks")
    class Target(_message.Message):
        __slots__ = ("id", "address", "is_node")
        ID_FIELD_NUMBER: _ClassVar[int]
        ADDRESS_FIELD_NUMBER: _ClassVar[int]
        IS_NODE_FIELD_NUMBER: _ClassVar[int]
        id: str
        address: str
        is_node: bool
        def __init__(self, id: _Optional[str] = ..., address: _Optional[str] = ..., is_node: _Optional[bool] = ...) -> None: ...
    TARGETS_FIELD_NUMBER: _ClassVar[int]
    CHECKS_FIELD_NUMBER: _ClassVar[int]
    targets: _containers.RepeatedCompositeFieldContainer[Targets.Target]
    checks: _containers.RepeatedCompositeFieldContainer[Check]
    def __init__(self, targets: _Optional[_Iterable[_Union[Targets.Target, _Mapping]]] = ..., checks: _Optional[_Iterable[_Union[Check, _Mapping]]] = ...) -> None: ...

class Check(_message.Message):
    __slots__ = ("kind", "target", "addresses", "port", "node_address")
    class Kind(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        POD: _ClassVar[Check.Kind]
        SERVICE: _ClassVar[Check.Kind]
        DNS: _ClassVar[Check.Kind]
    POD: Check.Kind
    SERVICE: Check.Kind
    DNS: Check.Kind
    KIND_FIELD_NUMBER: _ClassVar[int]
    TARGET_FIELD_NUMBER: _ClassVar[int]
    ADDRESSES_FIELD_NUMBER: _ClassVar[int]
    PORT_FIELD_NUMBER: _ClassVar[int]
    NODE_ADDRESS_FIELD_NUMBER: _ClassVar[int]
    kind: Check.Kind
    target: str
    addresses: _containers.RepeatedScalarFieldContainer[str]
    port: int
    node_address: str
    def __init__(self, kind: _Optional[_Union[Check.Kind, str]] = ..., target: _Optional[str] = ..., addresses: _Optional[_Iterable[str]] = ..., port: _Optional[int] = ..., node_address: _Optional[str] = ...) -> None: ...
