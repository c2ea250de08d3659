import datetime

from google.protobuf import timestamp_pb2 as _timestamp_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Place(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    PLACE_UNSPECIFIED: _ClassVar[Place]
    HOST: _ClassVar[Place]
    NIC: _ClassVar[Place]
    PINNED: _ClassVar[Place]
PLACE_UNSPECIFIED: Place
HOST: Place
NIC: Place
PINNED: Place

class Spec(_message.Message):
    __slots__ = ("function", "settings_json", "target", "wiring", "nic_entries", "xdp_mode", "plan_json", "cores", "hardware_meters", "data", "options_json", "workers")
    class DataEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: bytes
        def __init__(self, key: _Optional[str] = ..., value: _Optional[bytes] = ...) -> None: ...
    FUNCTION_FIELD_NUMBER: _ClassVar[int]
    SETTINGS_JSON_FIELD_NUMBER: _ClassVar[int]
    TARGET_FIELD_NUMBER: _ClassVar[int]
    WIRING_FIELD_NUMBER: _ClassVar[int]
    NIC_ENTRIES_FIELD_NUMBER: _ClassVar[int]
    XDP_MODE_FIELD_NUMBER: _ClassVar[int]
    PLAN_JSON_FIELD_NUMBER: _ClassVar[int]
    CORES_FIELD_NUMBER: _ClassVar[int]
    HARDWARE_METERS_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    OPTIONS_JSON_FIELD_NUMBER: _ClassVar[int]
    WORKERS_FIELD_NUMBER: _ClassVar[int]
    function: Function
    settings_json: str
    target: str
    wiring: Wiring
    nic_entries: int
    xdp_mode: str
    plan_json: str
    cores: int
    hardware_meters: bool
    data: _containers.ScalarMap[str, bytes]
    options_json: str
    workers: int
    def __init__(self, function: _Optional[_Union[Function, _Mapping]] = ..., settings_json: _Optional[str] = ..., target: _Optional[str] = ..., wiring: _Optional[_Union[Wiring, _Mapping]] = ..., nic_entries: _Optional[int] = ..., xdp_mode: _Optional[str] = ..., plan_json: _Optional[str] = ..., cores: _Optional[int] = ..., hardware_meters: _Optional[bool] = ..., data: _Optional[_Mapping[str, bytes]] = ..., options_json: _Optional[str] = ..., workers: _Optional[int] = ...) -> None: ...

class Function(_message.Message):
    __slots__ = ("name", "files")
    class FilesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: bytes
        def __init__(self, key: _Optional[str] = ..., value: _Optional[bytes] = ...) -> None: ...
    NAME_FIELD_NUMBER: _ClassVar[int]
    FILES_FIELD_NUMBER: _ClassVar[int]
    name: str
    files: _containers.ScalarMap[str, bytes]
    def __init__(self, name: _Optional[str] = ..., files: _Optional[_Mapping[str, bytes]] = ...) -> None: ...

class Wiring(_message.Message):
    __slots__ = ("ports", "routed")
    PORTS_FIELD_NUMBER: _ClassVar[int]
    ROUTED_FIELD_NUMBER: _ClassVar[int]
    ports: _containers.RepeatedCompositeFieldContainer[Port]
    routed: bool
    def __init__(self, ports: _Optional[_Iterable[_Union[Port, _Mapping]]] = ..., routed: _Optional[bool] = ...) -> None: ...

class Port(_message.Message):
    __slots__ = ("role", "interface")
    ROLE_FIELD_NUMBER: _ClassVar[int]
    INTERFACE_FIELD_NUMBER: _ClassVar[int]
    role: str
    interface: str
    def __init__(self, role: _Optional[str] = ..., interface: _Optional[str] = ...) -> None: ...

class DeployRequest(_message.Message):
    __slots__ = ("name", "spec", "can_attach")
    NAME_FIELD_NUMBER: _ClassVar[int]
    SPEC_FIELD_NUMBER: _ClassVar[int]
    CAN_ATTACH_FIELD_NUMBER: _ClassVar[int]
    name: str
    spec: Spec
    can_attach: bool
    def __init__(self, name: _Optional[str] = ..., spec: _Optional[_Union[Spec, _Mapping]] = ..., can_attach: _Optional[bool] = ...) -> None: ...

class UpdateRequest(_message.Message):
    __slots__ = ("name", "function", "settings_json", "patch_json", "target", "wiring", "discard_state", "nic_entries", "xdp_mode", "plan_json", "cores", "hardware_meters", "data", "options_json", "can_attach", "workers", "if_revision")
    class DataEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: bytes
        def __init__(self, key: _Optional[str] = ..., value: _Optional[bytes] = ...) -> None: ...
    NAME_FIELD_NUMBER: _ClassVar[int]
    FUNCTION_FIELD_NUMBER: _ClassVar[int]
    SETTINGS_JSON_FIELD_NUMBER: _ClassVar[int]
    PATCH_JSON_FIELD_NUMBER: _ClassVar[int]
    TARGET_FIELD_NUMBER: _ClassVar[int]
    WIRING_FIELD_NUMBER: _ClassVar[int]
    DISCARD_STATE_FIELD_NUMBER: _ClassVar[int]
    NIC_ENTRIES_FIELD_NUMBER: _ClassVar[int]
    XDP_MODE_FIELD_NUMBER: _ClassVar[int]
    PLAN_JSON_FIELD_NUMBER: _ClassVar[int]
    CORES_FIELD_NUMBER: _ClassVar[int]
    HARDWARE_METERS_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    OPTIONS_JSON_FIELD_NUMBER: _ClassVar[int]
    CAN_ATTACH_FIELD_NUMBER: _ClassVar[int]
    WORKERS_FIELD_NUMBER: _ClassVar[int]
    IF_REVISION_FIELD_NUMBER: _ClassVar[int]
    name: str
    function: Function
    settings_json: str
    patch_json: str
    target: str
    wiring: Wiring
    discard_state: bool
    nic_entries: int
    xdp_mode: str
    plan_json: str
    cores: int
    hardware_meters: bool
    data: _containers.ScalarMap[str, bytes]
    options_json: str
    can_attach: bool
    workers: int
    if_revision: int
    def __init__(self, name: _Optional[str] = ..., function: _Optional[_Union[Function, _Mapping]] = ..., settings_json: _Optional[str] = ..., patch_json: _Optional[str] = ..., target: _Optional[str] = ..., wiring: _Optional[_Union[Wiring, _Mapping]] = ..., discard_state: _Optional[bool] = ..., nic_entries: _Optional[int] = ..., xdp_mode: _Optional[str] = ..., plan_json: _Optional[str] = ..., cores: _Optional[int] = ..., hardware_meters: _Optional[bool] = ..., data: _Optional[_Mapping[str, bytes]] = ..., options_json: _Optional[str] = ..., can_attach: _Optional[bool] = ..., workers: _Optional[int] = ..., if_revision: _Optional[int] = ...) -> None: ...

class Change(_message.Message):
    __slots__ = ("deployment", "changed", "warnings", "pause_seconds", "wanted_files")
    DEPLOYMENT_FIELD_NUMBER: _ClassVar[int]
    CHANGED_FIELD_NUMBER: _ClassVar[int]
    WARNINGS_FIELD_NUMBER: _ClassVar[int]
    PAUSE_SECONDS_FIELD_NUMBER: _ClassVar[int]
    WANTED_FILES_FIELD_NUMBER: _ClassVar[int]
    deployment: Deployment
    changed: bool
    warnings: _containers.RepeatedScalarFieldContainer[str]
    pause_seconds: float
    wanted_files: _containers.RepeatedCompositeFieldContainer[WantedFile]
    def __init__(self, deployment: _Optional[_Union[Deployment, _Mapping]] = ..., changed: _Optional[bool] = ..., warnings: _Optional[_Iterable[str]] = ..., pause_seconds: _Optional[float] = ..., wanted_files: _Optional[_Iterable[_Union[WantedFile, _Mapping]]] = ...) -> None: ...

class WantedFile(_message.Message):
    __slots__ = ("key", "path", "is_input")
    KEY_FIELD_NUMBER: _ClassVar[int]
    PATH_FIELD_NUMBER: _ClassVar[int]
    IS_INPUT_FIELD_NUMBER: _ClassVar[int]
    key: str
    path: str
    is_input: bool
    def __init__(self, key: _Optional[str] = ..., path: _Optional[str] = ..., is_input: _Optional[bool] = ...) -> None: ...

class CheckRequest(_message.Message):
    __slots__ = ("deploy", "update", "earlier", "earlier_bytes", "removable")
    DEPLOY_FIELD_NUMBER: _ClassVar[int]
    UPDATE_FIELD_NUMBER: _ClassVar[int]
    EARLIER_FIELD_NUMBER: _ClassVar[int]
    EARLIER_BYTES_FIELD_NUMBER: _ClassVar[int]
    REMOVABLE_FIELD_NUMBER: _ClassVar[int]
    deploy: DeployRequest
    update: UpdateRequest
    earlier: _containers.RepeatedScalarFieldContainer[str]
    earlier_bytes: int
    removable: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, deploy: _Optional[_Union[DeployRequest, _Mapping]] = ..., update: _Optional[_Union[UpdateRequest, _Mapping]] = ..., earlier: _Optional[_Iterable[str]] = ..., earlier_bytes: _Optional[int] = ..., removable: _Optional[_Iterable[str]] = ...) -> None: ...

class CheckResponse(_message.Message):
    __slots__ = ("changed", "memory_bytes", "displaced", "wanted_files")
    CHANGED_FIELD_NUMBER: _ClassVar[int]
    MEMORY_BYTES_FIELD_NUMBER: _ClassVar[int]
    DISPLACED_FIELD_NUMBER: _ClassVar[int]
    WANTED_FILES_FIELD_NUMBER: _ClassVar[int]
    changed: bool
    memory_bytes: int
    displaced: _containers.RepeatedScalarFieldContainer[str]
    wanted_files: _containers.RepeatedCompositeFieldContainer[WantedFile]
    def __init__(self, changed: _Optional[bool] = ..., memory_bytes: _Optional[int] = ..., displaced: _Optional[_Iterable[str]] = ..., wanted_files: _Optional[_Iterable[_Union[WantedFile, _Mapping]]] = ...) -> None: ...

class RemoveRequest(_message.Message):
    __slots__ = ("name",)
    NAME_FIELD_NUMBER: _ClassVar[int]
    name: str
    def __init__(self, name: _Optional[str] = ...) -> None: ...

class RemoveResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class ListDeploymentsRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class ListDeploymentsResponse(_message.Message):
    __slots__ = ("deployments",)
    DEPLOYMENTS_FIELD_NUMBER: _ClassVar[int]
    deployments: _containers.RepeatedCompositeFieldContainer[Deployment]
    def __init__(self, deployments: _Optional[_Iterable[_Union[Deployment, _Mapping]]] = ...) -> None: ...

class GetDeploymentRequest(_message.Message):
    __slots__ = ("name",)
    NAME_FIELD_NUMBER: _ClassVar[int]
    name: str
    def __init__(self, name: _Optional[str] = ...) -> None: ...

class Deployment(_message.Message):
    __slots__ = ("name", "nf", "target", "routed", "settings_json", "phase", "problem", "device_id", "revision", "restarts", "pid", "memory_bytes", "resizes", "counters", "tables", "ports", "backends", "residency", "overload", "defence", "controller_json", "metrics", "workers", "standby", "standbys")
    class Phase(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        PHASE_UNSPECIFIED: _ClassVar[Deployment.Phase]
        STARTING: _ClassVar[Deployment.Phase]
        RUNNING: _ClassVar[Deployment.Phase]
        FAILED: _ClassVar[Deployment.Phase]
        STANDBY: _ClassVar[Deployment.Phase]
    PHASE_UNSPECIFIED: Deployment.Phase
    STARTING: Deployment.Phase
    RUNNING: Deployment.Phase
    FAILED: Deployment.Phase
    STANDBY: Deployment.Phase
    NAME_FIELD_NUMBER: _ClassVar[int]
    NF_FIELD_NUMBER: _ClassVar[int]
    TARGET_FIELD_NUMBER: _ClassVar[int]
    ROUTED_FIELD_NUMBER: _ClassVar[int]
    SETTINGS_JSON_FIELD_NUMBER: _ClassVar[int]
    PHASE_FIELD_NUMBER: _ClassVar[int]
    PROBLEM_FIELD_NUMBER: _ClassVar[int]
    DEVICE_ID_FIELD_NUMBER: _ClassVar[int]
    REVISION_FIELD_NUMBER: _ClassVar[int]
    RESTARTS_FIELD_NUMBER: _ClassVar[int]
    PID_FIELD_NUMBER: _ClassVar[int]
    MEMORY_BYTES_FIELD_NUMBER: _ClassVar[int]
    RESIZES_FIELD_NUMBER: _ClassVar[int]
    COUNTERS_FIELD_NUMBER: _ClassVar[int]
    TABLES_FIELD_NUMBER: _ClassVar[int]
    PORTS_FIELD_NUMBER: _ClassVar[int]
    BACKENDS_FIELD_NUMBER: _ClassVar[int]
    RESIDENCY_FIELD_NUMBER: _ClassVar[int]
    OVERLOAD_FIELD_NUMBER: _ClassVar[int]
    DEFENCE_FIELD_NUMBER: _ClassVar[int]
    CONTROLLER_JSON_FIELD_NUMBER: _ClassVar[int]
    METRICS_FIELD_NUMBER: _ClassVar[int]
    WORKERS_FIELD_NUMBER: _ClassVar[int]
    STANDBY_FIELD_NUMBER: _ClassVar[int]
    STANDBYS_FIELD_NUMBER: _ClassVar[int]
    name: str
    nf: str
    target: str
    routed: bool
    settings_json: str
    phase: Deployment.Phase
    problem: str
    device_id: int
    revision: int
    restarts: int
    pid: int
    memory_bytes: int
    resizes: bool
    counters: Counters
    tables: _containers.RepeatedCompositeFieldContainer[Table]
    ports: _containers.RepeatedCompositeFieldContainer[PortStatus]
    backends: _containers.RepeatedCompositeFieldContainer[Backend]
    residency: Residency
    overload: Overload
    defence: Defence
    controller_json: str
    metrics: _containers.RepeatedCompositeFieldContainer[Metric]
    workers: int
    standby: Standby
    standbys: int
    def __init__(self, name: _Optional[str] = ..., nf: _Optional[str] = ..., target: _Optional[str] = ..., routed: _Optional[bool] = ..., settings_json: _Optional[str] = ..., phase: _Optional[_Union[Deployment.Phase, str]] = ..., problem: _Optional[str] = ..., device_id: _Optional[int] = ..., revision: _Optional[int] = ..., restarts: _Optional[int] = ..., pid: _Optional[int] = ..., memory_bytes: _Optional[int] = ..., resizes: _Optional[bool] = ..., counters: _Optional[_Union[Counters, _Mapping]] = ..., tables: _Optional[_Iterable[_Union[Table, _Mapping]]] = ..., ports: _Optional[_Iterable[_Union[PortStatus, _Mapping]]] = ..., backends: _Optional[_Iterable[_Union[Backend, _Mapping]]] = ..., residency: _Optional[_Union[Residency, _Mapping]] = ..., overload: _Optional[_Union[Overload, _Mapping]] = ..., defence: _Optional[_Union[Defence, _Mapping]] = ..., controller_json: _Optional[str] = ..., metrics: _Optional[_Iterable[_Union[Metric, _Mapping]]] = ..., workers: _Optional[int] = ..., standby: _Optional[_Union[Standby, _Mapping]] = ..., standbys: _Optional[int] = ...) -> None: ...

class Standby(_message.Message):
    __slots__ = ("of", "lag_seconds", "is_ready", "problem")
    OF_FIELD_NUMBER: _ClassVar[int]
    LAG_SECONDS_FIELD_NUMBER: _ClassVar[int]
    IS_READY_FIELD_NUMBER: _ClassVar[int]
    PROBLEM_FIELD_NUMBER: _ClassVar[int]
    of: str
    lag_seconds: float
    is_ready: bool
    problem: str
    def __init__(self, of: _Optional[str] = ..., lag_seconds: _Optional[float] = ..., is_ready: _Optional[bool] = ..., problem: _Optional[str] = ...) -> None: ...

class Source(_message.Message):
    __slots__ = ("address", "tls_cert", "tls_key", "tls_ca", "wiring")
    ADDRESS_FIELD_NUMBER: _ClassVar[int]
    TLS_CERT_FIELD_NUMBER: _ClassVar[int]
    TLS_KEY_FIELD_NUMBER: _ClassVar[int]
    TLS_CA_FIELD_NUMBER: _ClassVar[int]
    WIRING_FIELD_NUMBER: _ClassVar[int]
    address: str
    tls_cert: str
    tls_key: str
    tls_ca: str
    wiring: Wiring
    def __init__(self, address: _Optional[str] = ..., tls_cert: _Optional[str] = ..., tls_key: _Optional[str] = ..., tls_ca: _Optional[str] = ..., wiring: _Optional[_Union[Wiring, _Mapping]] = ...) -> None: ...

class StandbyRequest(_message.Message):
    __slots__ = ("name", "source", "force")
    NAME_FIELD_NUMBER: _ClassVar[int]
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    FORCE_FIELD_NUMBER: _ClassVar[int]
    name: str
    source: Source
    force: bool
    def __init__(self, name: _Optional[str] = ..., source: _Optional[_Union[Source, _Mapping]] = ..., force: _Optional[bool] = ...) -> None: ...

class PromoteRequest(_message.Message):
    __slots__ = ("name",)
    NAME_FIELD_NUMBER: _ClassVar[int]
    name: str
    def __init__(self, name: _Optional[str] = ...) -> None: ...

class FollowRequest(_message.Message):
    __slots__ = ("name", "spec_only", "daemon")
    NAME_FIELD_NUMBER: _ClassVar[int]
    SPEC_ONLY_FIELD_NUMBER: _ClassVar[int]
    DAEMON_FIELD_NUMBER: _ClassVar[int]
    name: str
    spec_only: bool
    daemon: str
    def __init__(self, name: _Optional[str] = ..., spec_only: _Optional[bool] = ..., daemon: _Optional[str] = ...) -> None: ...

class Replica(_message.Message):
    __slots__ = ("spec", "revision", "arena_size", "description", "runs", "content", "files", "sent_ns", "complete_as_of_ns")
    class File(_message.Message):
        __slots__ = ("name", "offset", "content", "is_removed")
        NAME_FIELD_NUMBER: _ClassVar[int]
        OFFSET_FIELD_NUMBER: _ClassVar[int]
        CONTENT_FIELD_NUMBER: _ClassVar[int]
        IS_REMOVED_FIELD_NUMBER: _ClassVar[int]
        name: str
        offset: int
        content: bytes
        is_removed: bool
        def __init__(self, name: _Optional[str] = ..., offset: _Optional[int] = ..., content: _Optional[bytes] = ..., is_removed: _Optional[bool] = ...) -> None: ...
    SPEC_FIELD_NUMBER: _ClassVar[int]
    REVISION_FIELD_NUMBER: _ClassVar[int]
    ARENA_SIZE_FIELD_NUMBER: _ClassVar[int]
    DESCRIPTION_FIELD_NUMBER: _ClassVar[int]
    RUNS_FIELD_NUMBER: _ClassVar[int]
    CONTENT_FIELD_NUMBER: _ClassVar[int]
    FILES_FIELD_NUMBER: _ClassVar[int]
    SENT_NS_FIELD_NUMBER: _ClassVar[int]
    COMPLETE_AS_OF_NS_FIELD_NUMBER: _ClassVar[int]
    spec: Spec
    revision: int
    arena_size: int
    description: bytes
    runs: bytes
    content: bytes
    files: _containers.RepeatedCompositeFieldContainer[Replica.File]
    sent_ns: int
    complete_as_of_ns: int
    def __init__(self, spec: _Optional[_Union[Spec, _Mapping]] = ..., revision: _Optional[int] = ..., arena_size: _Optional[int] = ..., description: _Optional[bytes] = ..., runs: _Optional[bytes] = ..., content: _Optional[bytes] = ..., files: _Optional[_Iterable[_Union[Replica.File, _Mapping]]] = ..., sent_ns: _Optional[int] = ..., complete_as_of_ns: _Optional[int] = ...) -> None: ...

class WatchRecordsRequest(_message.Message):
    __slots__ = ("deployment", "queue", "packed")
    DEPLOYMENT_FIELD_NUMBER: _ClassVar[int]
    QUEUE_FIELD_NUMBER: _ClassVar[int]
    PACKED_FIELD_NUMBER: _ClassVar[int]
    deployment: str
    queue: str
    packed: bool
    def __init__(self, deployment: _Optional[str] = ..., queue: _Optional[str] = ..., packed: _Optional[bool] = ...) -> None: ...

class Records(_message.Message):
    __slots__ = ("queue", "fields", "entries", "packed", "missed")
    QUEUE_FIELD_NUMBER: _ClassVar[int]
    FIELDS_FIELD_NUMBER: _ClassVar[int]
    ENTRIES_FIELD_NUMBER: _ClassVar[int]
    PACKED_FIELD_NUMBER: _ClassVar[int]
    MISSED_FIELD_NUMBER: _ClassVar[int]
    queue: str
    fields: _containers.RepeatedCompositeFieldContainer[Field]
    entries: _containers.RepeatedCompositeFieldContainer[Entry]
    packed: bytes
    missed: int
    def __init__(self, queue: _Optional[str] = ..., fields: _Optional[_Iterable[_Union[Field, _Mapping]]] = ..., entries: _Optional[_Iterable[_Union[Entry, _Mapping]]] = ..., packed: _Optional[bytes] = ..., missed: _Optional[int] = ...) -> None: ...

class TracePacketsRequest(_message.Message):
    __slots__ = ("deployment", "host", "port", "protocol", "dropped", "count", "seconds")
    DEPLOYMENT_FIELD_NUMBER: _ClassVar[int]
    HOST_FIELD_NUMBER: _ClassVar[int]
    PORT_FIELD_NUMBER: _ClassVar[int]
    PROTOCOL_FIELD_NUMBER: _ClassVar[int]
    DROPPED_FIELD_NUMBER: _ClassVar[int]
    COUNT_FIELD_NUMBER: _ClassVar[int]
    SECONDS_FIELD_NUMBER: _ClassVar[int]
    deployment: str
    host: str
    port: int
    protocol: int
    dropped: bool
    count: int
    seconds: float
    def __init__(self, deployment: _Optional[str] = ..., host: _Optional[str] = ..., port: _Optional[int] = ..., protocol: _Optional[int] = ..., dropped: _Optional[bool] = ..., count: _Optional[int] = ..., seconds: _Optional[float] = ...) -> None: ...

class TracedPacket(_message.Message):
    __slots__ = ("trace_json",)
    TRACE_JSON_FIELD_NUMBER: _ClassVar[int]
    trace_json: str
    def __init__(self, trace_json: _Optional[str] = ...) -> None: ...

class Metric(_message.Message):
    __slots__ = ("name", "help", "value", "labels")
    class LabelsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    NAME_FIELD_NUMBER: _ClassVar[int]
    HELP_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    LABELS_FIELD_NUMBER: _ClassVar[int]
    name: str
    help: str
    value: float
    labels: _containers.ScalarMap[str, str]
    def __init__(self, name: _Optional[str] = ..., help: _Optional[str] = ..., value: _Optional[float] = ..., labels: _Optional[_Mapping[str, str]] = ...) -> None: ...

class CallControllerRequest(_message.Message):
    __slots__ = ("deployment", "command", "arguments_json")
    DEPLOYMENT_FIELD_NUMBER: _ClassVar[int]
    COMMAND_FIELD_NUMBER: _ClassVar[int]
    ARGUMENTS_JSON_FIELD_NUMBER: _ClassVar[int]
    deployment: str
    command: str
    arguments_json: str
    def __init__(self, deployment: _Optional[str] = ..., command: _Optional[str] = ..., arguments_json: _Optional[str] = ...) -> None: ...

class CallControllerResponse(_message.Message):
    __slots__ = ("result_json",)
    RESULT_JSON_FIELD_NUMBER: _ClassVar[int]
    result_json: str
    def __init__(self, result_json: _Optional[str] = ...) -> None: ...

class GetCountersRequest(_message.Message):
    __slots__ = ("deployment",)
    DEPLOYMENT_FIELD_NUMBER: _ClassVar[int]
    deployment: str
    def __init__(self, deployment: _Optional[str] = ...) -> None: ...

class Counters(_message.Message):
    __slots__ = ("packets", "forwarded", "dropped", "drops", "lost_packet_ins", "on_nic", "lost_digests", "copies", "dropped_copies")
    class DropsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    class DroppedCopiesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    PACKETS_FIELD_NUMBER: _ClassVar[int]
    FORWARDED_FIELD_NUMBER: _ClassVar[int]
    DROPPED_FIELD_NUMBER: _ClassVar[int]
    DROPS_FIELD_NUMBER: _ClassVar[int]
    LOST_PACKET_INS_FIELD_NUMBER: _ClassVar[int]
    ON_NIC_FIELD_NUMBER: _ClassVar[int]
    LOST_DIGESTS_FIELD_NUMBER: _ClassVar[int]
    COPIES_FIELD_NUMBER: _ClassVar[int]
    DROPPED_COPIES_FIELD_NUMBER: _ClassVar[int]
    packets: int
    forwarded: int
    dropped: int
    drops: _containers.ScalarMap[str, int]
    lost_packet_ins: int
    on_nic: int
    lost_digests: int
    copies: int
    dropped_copies: _containers.ScalarMap[str, int]
    def __init__(self, packets: _Optional[int] = ..., forwarded: _Optional[int] = ..., dropped: _Optional[int] = ..., drops: _Optional[_Mapping[str, int]] = ..., lost_packet_ins: _Optional[int] = ..., on_nic: _Optional[int] = ..., lost_digests: _Optional[int] = ..., copies: _Optional[int] = ..., dropped_copies: _Optional[_Mapping[str, int]] = ...) -> None: ...

class PortStatus(_message.Message):
    __slots__ = ("role", "interface", "link", "received", "received_bytes", "sent", "sent_bytes", "left_to_kernel", "number")
    ROLE_FIELD_NUMBER: _ClassVar[int]
    INTERFACE_FIELD_NUMBER: _ClassVar[int]
    LINK_FIELD_NUMBER: _ClassVar[int]
    RECEIVED_FIELD_NUMBER: _ClassVar[int]
    RECEIVED_BYTES_FIELD_NUMBER: _ClassVar[int]
    SENT_FIELD_NUMBER: _ClassVar[int]
    SENT_BYTES_FIELD_NUMBER: _ClassVar[int]
    LEFT_TO_KERNEL_FIELD_NUMBER: _ClassVar[int]
    NUMBER_FIELD_NUMBER: _ClassVar[int]
    role: str
    interface: str
    link: str
    received: int
    received_bytes: int
    sent: int
    sent_bytes: int
    left_to_kernel: int
    number: int
    def __init__(self, role: _Optional[str] = ..., interface: _Optional[str] = ..., link: _Optional[str] = ..., received: _Optional[int] = ..., received_bytes: _Optional[int] = ..., sent: _Optional[int] = ..., sent_bytes: _Optional[int] = ..., left_to_kernel: _Optional[int] = ..., number: _Optional[int] = ...) -> None: ...

class Backend(_message.Message):
    __slots__ = ("service", "address", "status")
    SERVICE_FIELD_NUMBER: _ClassVar[int]
    ADDRESS_FIELD_NUMBER: _ClassVar[int]
    STATUS_FIELD_NUMBER: _ClassVar[int]
    service: str
    address: str
    status: str
    def __init__(self, service: _Optional[str] = ..., address: _Optional[str] = ..., status: _Optional[str] = ...) -> None: ...

class Table(_message.Message):
    __slots__ = ("name", "kind", "entries", "capacity", "fields", "actions", "is_internal")
    NAME_FIELD_NUMBER: _ClassVar[int]
    KIND_FIELD_NUMBER: _ClassVar[int]
    ENTRIES_FIELD_NUMBER: _ClassVar[int]
    CAPACITY_FIELD_NUMBER: _ClassVar[int]
    FIELDS_FIELD_NUMBER: _ClassVar[int]
    ACTIONS_FIELD_NUMBER: _ClassVar[int]
    IS_INTERNAL_FIELD_NUMBER: _ClassVar[int]
    name: str
    kind: str
    entries: int
    capacity: int
    fields: _containers.RepeatedCompositeFieldContainer[Field]
    actions: _containers.RepeatedScalarFieldContainer[str]
    is_internal: bool
    def __init__(self, name: _Optional[str] = ..., kind: _Optional[str] = ..., entries: _Optional[int] = ..., capacity: _Optional[int] = ..., fields: _Optional[_Iterable[_Union[Field, _Mapping]]] = ..., actions: _Optional[_Iterable[str]] = ..., is_internal: _Optional[bool] = ...) -> None: ...

class Field(_message.Message):
    __slots__ = ("name", "bits", "is_key")
    NAME_FIELD_NUMBER: _ClassVar[int]
    BITS_FIELD_NUMBER: _ClassVar[int]
    IS_KEY_FIELD_NUMBER: _ClassVar[int]
    name: str
    bits: int
    is_key: bool
    def __init__(self, name: _Optional[str] = ..., bits: _Optional[int] = ..., is_key: _Optional[bool] = ...) -> None: ...

class Entry(_message.Message):
    __slots__ = ("fields",)
    class FieldsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    FIELDS_FIELD_NUMBER: _ClassVar[int]
    fields: _containers.ScalarMap[str, str]
    def __init__(self, fields: _Optional[_Mapping[str, str]] = ...) -> None: ...

class GetReportRequest(_message.Message):
    __slots__ = ("deployment",)
    DEPLOYMENT_FIELD_NUMBER: _ClassVar[int]
    deployment: str
    def __init__(self, deployment: _Optional[str] = ...) -> None: ...

class Report(_message.Message):
    __slots__ = ("tables_json",)
    TABLES_JSON_FIELD_NUMBER: _ClassVar[int]
    tables_json: str
    def __init__(self, tables_json: _Optional[str] = ...) -> None: ...

class ReadEntriesRequest(_message.Message):
    __slots__ = ("deployment", "table", "page_size", "page_token", "keys", "packed", "with_ages")
    DEPLOYMENT_FIELD_NUMBER: _ClassVar[int]
    TABLE_FIELD_NUMBER: _ClassVar[int]
    PAGE_SIZE_FIELD_NUMBER: _ClassVar[int]
    PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    KEYS_FIELD_NUMBER: _ClassVar[int]
    PACKED_FIELD_NUMBER: _ClassVar[int]
    WITH_AGES_FIELD_NUMBER: _ClassVar[int]
    deployment: str
    table: str
    page_size: int
    page_token: str
    keys: _containers.RepeatedCompositeFieldContainer[Entry]
    packed: bool
    with_ages: bool
    def __init__(self, deployment: _Optional[str] = ..., table: _Optional[str] = ..., page_size: _Optional[int] = ..., page_token: _Optional[str] = ..., keys: _Optional[_Iterable[_Union[Entry, _Mapping]]] = ..., packed: _Optional[bool] = ..., with_ages: _Optional[bool] = ...) -> None: ...

class ReadEntriesResponse(_message.Message):
    __slots__ = ("entries", "packed", "next_page_token", "places", "ages")
    ENTRIES_FIELD_NUMBER: _ClassVar[int]
    PACKED_FIELD_NUMBER: _ClassVar[int]
    NEXT_PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    PLACES_FIELD_NUMBER: _ClassVar[int]
    AGES_FIELD_NUMBER: _ClassVar[int]
    entries: _containers.RepeatedCompositeFieldContainer[Entry]
    packed: bytes
    next_page_token: str
    places: _containers.RepeatedScalarFieldContainer[Place]
    ages: _containers.RepeatedScalarFieldContainer[float]
    def __init__(self, entries: _Optional[_Iterable[_Union[Entry, _Mapping]]] = ..., packed: _Optional[bytes] = ..., next_page_token: _Optional[str] = ..., places: _Optional[_Iterable[_Union[Place, str]]] = ..., ages: _Optional[_Iterable[float]] = ...) -> None: ...

class FlushEntriesRequest(_message.Message):
    __slots__ = ("deployment", "table", "filter")
    class FilterEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    DEPLOYMENT_FIELD_NUMBER: _ClassVar[int]
    TABLE_FIELD_NUMBER: _ClassVar[int]
    FILTER_FIELD_NUMBER: _ClassVar[int]
    deployment: str
    table: str
    filter: _containers.ScalarMap[str, str]
    def __init__(self, deployment: _Optional[str] = ..., table: _Optional[str] = ..., filter: _Optional[_Mapping[str, str]] = ...) -> None: ...

class FlushEntriesResponse(_message.Message):
    __slots__ = ("flushed",)
    class FlushedEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    FLUSHED_FIELD_NUMBER: _ClassVar[int]
    flushed: _containers.ScalarMap[str, int]
    def __init__(self, flushed: _Optional[_Mapping[str, int]] = ...) -> None: ...

class WriteEntriesRequest(_message.Message):
    __slots__ = ("deployment", "table", "operation", "entries", "packed", "list_failures")
    class Operation(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        OPERATION_UNSPECIFIED: _ClassVar[WriteEntriesRequest.Operation]
        INSERT: _ClassVar[WriteEntriesRequest.Operation]
        MODIFY: _ClassVar[WriteEntriesRequest.Operation]
        PUT: _ClassVar[WriteEntriesRequest.Operation]
        DELETE: _ClassVar[WriteEntriesRequest.Operation]
    OPERATION_UNSPECIFIED: WriteEntriesRequest.Operation
    INSERT: WriteEntriesRequest.Operation
    MODIFY: WriteEntriesRequest.Operation
    PUT: WriteEntriesRequest.Operation
    DELETE: WriteEntriesRequest.Operation
    DEPLOYMENT_FIELD_NUMBER: _ClassVar[int]
    TABLE_FIELD_NUMBER: _ClassVar[int]
    OPERATION_FIELD_NUMBER: _ClassVar[int]
    ENTRIES_FIELD_NUMBER: _ClassVar[int]
    PACKED_FIELD_NUMBER: _ClassVar[int]
    LIST_FAILURES_FIELD_NUMBER: _ClassVar[int]
    deployment: str
    table: str
    operation: WriteEntriesRequest.Operation
    entries: _containers.RepeatedCompositeFieldContainer[Entry]
    packed: bytes
    list_failures: bool
    def __init__(self, deployment: _Optional[str] = ..., table: _Optional[str] = ..., operation: _Optional[_Union[WriteEntriesRequest.Operation, str]] = ..., entries: _Optional[_Iterable[_Union[Entry, _Mapping]]] = ..., packed: _Optional[bytes] = ..., list_failures: _Optional[bool] = ...) -> None: ...

class WriteEntriesResponse(_message.Message):
    __slots__ = ("written", "failures")
    class Failure(_message.Message):
        __slots__ = ("code", "message", "indexes")
        CODE_FIELD_NUMBER: _ClassVar[int]
        MESSAGE_FIELD_NUMBER: _ClassVar[int]
        INDEXES_FIELD_NUMBER: _ClassVar[int]
        code: int
        message: str
        indexes: _containers.RepeatedScalarFieldContainer[int]
        def __init__(self, code: _Optional[int] = ..., message: _Optional[str] = ..., indexes: _Optional[_Iterable[int]] = ...) -> None: ...
    WRITTEN_FIELD_NUMBER: _ClassVar[int]
    FAILURES_FIELD_NUMBER: _ClassVar[int]
    written: int
    failures: _containers.RepeatedCompositeFieldContainer[WriteEntriesResponse.Failure]
    def __init__(self, written: _Optional[int] = ..., failures: _Optional[_Iterable[_Union[WriteEntriesResponse.Failure, _Mapping]]] = ...) -> None: ...

class InjectRequest(_message.Message):
    __slots__ = ("deployment", "frames", "times_ns", "previous_time_ns", "link_types", "wire_lengths", "verdicts_only", "trace", "ports")
    DEPLOYMENT_FIELD_NUMBER: _ClassVar[int]
    FRAMES_FIELD_NUMBER: _ClassVar[int]
    TIMES_NS_FIELD_NUMBER: _ClassVar[int]
    PREVIOUS_TIME_NS_FIELD_NUMBER: _ClassVar[int]
    LINK_TYPES_FIELD_NUMBER: _ClassVar[int]
    WIRE_LENGTHS_FIELD_NUMBER: _ClassVar[int]
    VERDICTS_ONLY_FIELD_NUMBER: _ClassVar[int]
    TRACE_FIELD_NUMBER: _ClassVar[int]
    PORTS_FIELD_NUMBER: _ClassVar[int]
    deployment: str
    frames: _containers.RepeatedScalarFieldContainer[bytes]
    times_ns: _containers.RepeatedScalarFieldContainer[int]
    previous_time_ns: int
    link_types: _containers.RepeatedScalarFieldContainer[int]
    wire_lengths: _containers.RepeatedScalarFieldContainer[int]
    verdicts_only: bool
    trace: _containers.RepeatedScalarFieldContainer[int]
    ports: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, deployment: _Optional[str] = ..., frames: _Optional[_Iterable[bytes]] = ..., times_ns: _Optional[_Iterable[int]] = ..., previous_time_ns: _Optional[int] = ..., link_types: _Optional[_Iterable[int]] = ..., wire_lengths: _Optional[_Iterable[int]] = ..., verdicts_only: _Optional[bool] = ..., trace: _Optional[_Iterable[int]] = ..., ports: _Optional[_Iterable[int]] = ...) -> None: ...

class InjectResponse(_message.Message):
    __slots__ = ("verdicts", "reasons", "frames", "wire_lengths", "on_nic", "traces_json", "ways", "copies")
    VERDICTS_FIELD_NUMBER: _ClassVar[int]
    REASONS_FIELD_NUMBER: _ClassVar[int]
    FRAMES_FIELD_NUMBER: _ClassVar[int]
    WIRE_LENGTHS_FIELD_NUMBER: _ClassVar[int]
    ON_NIC_FIELD_NUMBER: _ClassVar[int]
    TRACES_JSON_FIELD_NUMBER: _ClassVar[int]
    WAYS_FIELD_NUMBER: _ClassVar[int]
    COPIES_FIELD_NUMBER: _ClassVar[int]
    verdicts: _containers.RepeatedScalarFieldContainer[int]
    reasons: _containers.RepeatedScalarFieldContainer[str]
    frames: _containers.RepeatedScalarFieldContainer[bytes]
    wire_lengths: _containers.RepeatedScalarFieldContainer[int]
    on_nic: int
    traces_json: _containers.RepeatedScalarFieldContainer[str]
    ways: _containers.RepeatedScalarFieldContainer[int]
    copies: _containers.RepeatedCompositeFieldContainer[InjectedCopy]
    def __init__(self, verdicts: _Optional[_Iterable[int]] = ..., reasons: _Optional[_Iterable[str]] = ..., frames: _Optional[_Iterable[bytes]] = ..., wire_lengths: _Optional[_Iterable[int]] = ..., on_nic: _Optional[int] = ..., traces_json: _Optional[_Iterable[str]] = ..., ways: _Optional[_Iterable[int]] = ..., copies: _Optional[_Iterable[_Union[InjectedCopy, _Mapping]]] = ...) -> None: ...

class InjectedCopy(_message.Message):
    __slots__ = ("of", "frame", "wire_length", "way", "verdict")
    OF_FIELD_NUMBER: _ClassVar[int]
    FRAME_FIELD_NUMBER: _ClassVar[int]
    WIRE_LENGTH_FIELD_NUMBER: _ClassVar[int]
    WAY_FIELD_NUMBER: _ClassVar[int]
    VERDICT_FIELD_NUMBER: _ClassVar[int]
    of: int
    frame: bytes
    wire_length: int
    way: int
    verdict: int
    def __init__(self, of: _Optional[int] = ..., frame: _Optional[bytes] = ..., wire_length: _Optional[int] = ..., way: _Optional[int] = ..., verdict: _Optional[int] = ...) -> None: ...

class WatchEventsRequest(_message.Message):
    __slots__ = ("deployment", "past", "no_wait")
    DEPLOYMENT_FIELD_NUMBER: _ClassVar[int]
    PAST_FIELD_NUMBER: _ClassVar[int]
    NO_WAIT_FIELD_NUMBER: _ClassVar[int]
    deployment: str
    past: bool
    no_wait: bool
    def __init__(self, deployment: _Optional[str] = ..., past: _Optional[bool] = ..., no_wait: _Optional[bool] = ...) -> None: ...

class Event(_message.Message):
    __slots__ = ("sequence", "time", "deployment", "kind", "message", "missed", "caller")
    SEQUENCE_FIELD_NUMBER: _ClassVar[int]
    TIME_FIELD_NUMBER: _ClassVar[int]
    DEPLOYMENT_FIELD_NUMBER: _ClassVar[int]
    KIND_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    MISSED_FIELD_NUMBER: _ClassVar[int]
    CALLER_FIELD_NUMBER: _ClassVar[int]
    sequence: int
    time: _timestamp_pb2.Timestamp
    deployment: str
    kind: str
    message: str
    missed: int
    caller: str
    def __init__(self, sequence: _Optional[int] = ..., time: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., deployment: _Optional[str] = ..., kind: _Optional[str] = ..., message: _Optional[str] = ..., missed: _Optional[int] = ..., caller: _Optional[str] = ...) -> None: ...

class GetResidencyRequest(_message.Message):
    __slots__ = ("deployment",)
    DEPLOYMENT_FIELD_NUMBER: _ClassVar[int]
    deployment: str
    def __init__(self, deployment: _Optional[str] = ...) -> None: ...

class Residency(_message.Message):
    __slots__ = ("policy", "shelves", "xdp_mode", "drift", "emulation", "xdp_mode_reason")
    class Shelf(_message.Message):
        __slots__ = ("table", "capacity", "resident", "pinned", "installs", "evictions", "failed_installs")
        TABLE_FIELD_NUMBER: _ClassVar[int]
        CAPACITY_FIELD_NUMBER: _ClassVar[int]
        RESIDENT_FIELD_NUMBER: _ClassVar[int]
        PINNED_FIELD_NUMBER: _ClassVar[int]
        INSTALLS_FIELD_NUMBER: _ClassVar[int]
        EVICTIONS_FIELD_NUMBER: _ClassVar[int]
        FAILED_INSTALLS_FIELD_NUMBER: _ClassVar[int]
        table: str
        capacity: int
        resident: int
        pinned: int
        installs: int
        evictions: int
        failed_installs: int
        def __init__(self, table: _Optional[str] = ..., capacity: _Optional[int] = ..., resident: _Optional[int] = ..., pinned: _Optional[int] = ..., installs: _Optional[int] = ..., evictions: _Optional[int] = ..., failed_installs: _Optional[int] = ...) -> None: ...
    POLICY_FIELD_NUMBER: _ClassVar[int]
    SHELVES_FIELD_NUMBER: _ClassVar[int]
    XDP_MODE_FIELD_NUMBER: _ClassVar[int]
    DRIFT_FIELD_NUMBER: _ClassVar[int]
    EMULATION_FIELD_NUMBER: _ClassVar[int]
    XDP_MODE_REASON_FIELD_NUMBER: _ClassVar[int]
    policy: str
    shelves: _containers.RepeatedCompositeFieldContainer[Residency.Shelf]
    xdp_mode: str
    drift: str
    emulation: Emulation
    xdp_mode_reason: str
    def __init__(self, policy: _Optional[str] = ..., shelves: _Optional[_Iterable[_Union[Residency.Shelf, _Mapping]]] = ..., xdp_mode: _Optional[str] = ..., drift: _Optional[str] = ..., emulation: _Optional[_Union[Emulation, _Mapping]] = ..., xdp_mode_reason: _Optional[str] = ...) -> None: ...

class Emulation(_message.Message):
    __slots__ = ("packets", "pps", "mean_latency_seconds", "p99_latency_seconds", "utilisation")
    class UtilisationEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    PACKETS_FIELD_NUMBER: _ClassVar[int]
    PPS_FIELD_NUMBER: _ClassVar[int]
    MEAN_LATENCY_SECONDS_FIELD_NUMBER: _ClassVar[int]
    P99_LATENCY_SECONDS_FIELD_NUMBER: _ClassVar[int]
    UTILISATION_FIELD_NUMBER: _ClassVar[int]
    packets: int
    pps: float
    mean_latency_seconds: float
    p99_latency_seconds: float
    utilisation: _containers.ScalarMap[str, float]
    def __init__(self, packets: _Optional[int] = ..., pps: _Optional[float] = ..., mean_latency_seconds: _Optional[float] = ..., p99_latency_seconds: _Optional[float] = ..., utilisation: _Optional[_Mapping[str, float]] = ...) -> None: ...

class SetResidencyPolicyRequest(_message.Message):
    __slots__ = ("deployment", "policy")
    DEPLOYMENT_FIELD_NUMBER: _ClassVar[int]
    POLICY_FIELD_NUMBER: _ClassVar[int]
    deployment: str
    policy: str
    def __init__(self, deployment: _Optional[str] = ..., policy: _Optional[str] = ...) -> None: ...

class MoveEntriesRequest(_message.Message):
    __slots__ = ("deployment", "table", "move", "keys")
    class Move(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        MOVE_UNSPECIFIED: _ClassVar[MoveEntriesRequest.Move]
        PIN: _ClassVar[MoveEntriesRequest.Move]
        UNPIN: _ClassVar[MoveEntriesRequest.Move]
        EVICT: _ClassVar[MoveEntriesRequest.Move]
    MOVE_UNSPECIFIED: MoveEntriesRequest.Move
    PIN: MoveEntriesRequest.Move
    UNPIN: MoveEntriesRequest.Move
    EVICT: MoveEntriesRequest.Move
    DEPLOYMENT_FIELD_NUMBER: _ClassVar[int]
    TABLE_FIELD_NUMBER: _ClassVar[int]
    MOVE_FIELD_NUMBER: _ClassVar[int]
    KEYS_FIELD_NUMBER: _ClassVar[int]
    deployment: str
    table: str
    move: MoveEntriesRequest.Move
    keys: _containers.RepeatedCompositeFieldContainer[Entry]
    def __init__(self, deployment: _Optional[str] = ..., table: _Optional[str] = ..., move: _Optional[_Union[MoveEntriesRequest.Move, str]] = ..., keys: _Optional[_Iterable[_Union[Entry, _Mapping]]] = ...) -> None: ...

class GetOverloadRequest(_message.Message):
    __slots__ = ("deployment",)
    DEPLOYMENT_FIELD_NUMBER: _ClassVar[int]
    deployment: str
    def __init__(self, deployment: _Optional[str] = ...) -> None: ...

class Overload(_message.Message):
    __slots__ = ("level", "queue_delay_seconds", "utilisation", "episode_count", "policy_json", "episodes")
    class Level(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        LEVEL_UNSPECIFIED: _ClassVar[Overload.Level]
        CALM: _ClassVar[Overload.Level]
        SHEDDING_NEW_FLOWS: _ClassVar[Overload.Level]
        SHEDDING_ESTABLISHED_FLOWS: _ClassVar[Overload.Level]
    LEVEL_UNSPECIFIED: Overload.Level
    CALM: Overload.Level
    SHEDDING_NEW_FLOWS: Overload.Level
    SHEDDING_ESTABLISHED_FLOWS: Overload.Level
    class Episode(_message.Message):
        __slots__ = ("start", "end", "worst_level", "peak_delay_seconds", "shed_new", "shed_established")
        START_FIELD_NUMBER: _ClassVar[int]
        END_FIELD_NUMBER: _ClassVar[int]
        WORST_LEVEL_FIELD_NUMBER: _ClassVar[int]
        PEAK_DELAY_SECONDS_FIELD_NUMBER: _ClassVar[int]
        SHED_NEW_FIELD_NUMBER: _ClassVar[int]
        SHED_ESTABLISHED_FIELD_NUMBER: _ClassVar[int]
        start: _timestamp_pb2.Timestamp
        end: _timestamp_pb2.Timestamp
        worst_level: Overload.Level
        peak_delay_seconds: float
        shed_new: int
        shed_established: int
        def __init__(self, start: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., end: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., worst_level: _Optional[_Union[Overload.Level, str]] = ..., peak_delay_seconds: _Optional[float] = ..., shed_new: _Optional[int] = ..., shed_established: _Optional[int] = ...) -> None: ...
    LEVEL_FIELD_NUMBER: _ClassVar[int]
    QUEUE_DELAY_SECONDS_FIELD_NUMBER: _ClassVar[int]
    UTILISATION_FIELD_NUMBER: _ClassVar[int]
    EPISODE_COUNT_FIELD_NUMBER: _ClassVar[int]
    POLICY_JSON_FIELD_NUMBER: _ClassVar[int]
    EPISODES_FIELD_NUMBER: _ClassVar[int]
    level: Overload.Level
    queue_delay_seconds: float
    utilisation: float
    episode_count: int
    policy_json: str
    episodes: _containers.RepeatedCompositeFieldContainer[Overload.Episode]
    def __init__(self, level: _Optional[_Union[Overload.Level, str]] = ..., queue_delay_seconds: _Optional[float] = ..., utilisation: _Optional[float] = ..., episode_count: _Optional[int] = ..., policy_json: _Optional[str] = ..., episodes: _Optional[_Iterable[_Union[Overload.Episode, _Mapping]]] = ...) -> None: ...

class SetOverloadPolicyRequest(_message.Message):
    __slots__ = ("deployment", "policy_json", "patch_json")
    DEPLOYMENT_FIELD_NUMBER: _ClassVar[int]
    POLICY_JSON_FIELD_NUMBER: _ClassVar[int]
    PATCH_JSON_FIELD_NUMBER: _ClassVar[int]
    deployment: str
    policy_json: str
    patch_json: str
    def __init__(self, deployment: _Optional[str] = ..., policy_json: _Optional[str] = ..., patch_json: _Optional[str] = ...) -> None: ...

class GetDefenceRequest(_message.Message):
    __slots__ = ("deployment",)
    DEPLOYMENT_FIELD_NUMBER: _ClassVar[int]
    deployment: str
    def __init__(self, deployment: _Optional[str] = ...) -> None: ...

class Defence(_message.Message):
    __slots__ = ("detector_problem", "attacks_under_way", "rules_in_force", "alert_counts", "alerts", "rules")
    class Alert(_message.Message):
        __slots__ = ("kind", "victim", "start", "last", "is_over", "score", "threshold", "standouts", "sources", "source", "is_blocked", "dropped")
        class Standout(_message.Message):
            __slots__ = ("feature", "value", "usual")
            FEATURE_FIELD_NUMBER: _ClassVar[int]
            VALUE_FIELD_NUMBER: _ClassVar[int]
            USUAL_FIELD_NUMBER: _ClassVar[int]
            feature: str
            value: float
            usual: float
            def __init__(self, feature: _Optional[str] = ..., value: _Optional[float] = ..., usual: _Optional[float] = ...) -> None: ...
        KIND_FIELD_NUMBER: _ClassVar[int]
        VICTIM_FIELD_NUMBER: _ClassVar[int]
        START_FIELD_NUMBER: _ClassVar[int]
        LAST_FIELD_NUMBER: _ClassVar[int]
        IS_OVER_FIELD_NUMBER: _ClassVar[int]
        SCORE_FIELD_NUMBER: _ClassVar[int]
        THRESHOLD_FIELD_NUMBER: _ClassVar[int]
        STANDOUTS_FIELD_NUMBER: _ClassVar[int]
        SOURCES_FIELD_NUMBER: _ClassVar[int]
        SOURCE_FIELD_NUMBER: _ClassVar[int]
        IS_BLOCKED_FIELD_NUMBER: _ClassVar[int]
        DROPPED_FIELD_NUMBER: _ClassVar[int]
        kind: str
        victim: str
        start: _timestamp_pb2.Timestamp
        last: _timestamp_pb2.Timestamp
        is_over: bool
        score: float
        threshold: float
        standouts: _containers.RepeatedCompositeFieldContainer[Defence.Alert.Standout]
        sources: int
        source: str
        is_blocked: bool
        dropped: int
        def __init__(self, kind: _Optional[str] = ..., victim: _Optional[str] = ..., start: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., last: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., is_over: _Optional[bool] = ..., score: _Optional[float] = ..., threshold: _Optional[float] = ..., standouts: _Optional[_Iterable[_Union[Defence.Alert.Standout, _Mapping]]] = ..., sources: _Optional[int] = ..., source: _Optional[str] = ..., is_blocked: _Optional[bool] = ..., dropped: _Optional[int] = ...) -> None: ...
    class Rule(_message.Message):
        __slots__ = ("id", "kind", "victim", "match", "dropped", "seconds_left")
        ID_FIELD_NUMBER: _ClassVar[int]
        KIND_FIELD_NUMBER: _ClassVar[int]
        VICTIM_FIELD_NUMBER: _ClassVar[int]
        MATCH_FIELD_NUMBER: _ClassVar[int]
        DROPPED_FIELD_NUMBER: _ClassVar[int]
        SECONDS_LEFT_FIELD_NUMBER: _ClassVar[int]
        id: int
        kind: str
        victim: str
        match: str
        dropped: int
        seconds_left: float
        def __init__(self, id: _Optional[int] = ..., kind: _Optional[str] = ..., victim: _Optional[str] = ..., match: _Optional[str] = ..., dropped: _Optional[int] = ..., seconds_left: _Optional[float] = ...) -> None: ...
    class AlertCountsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    DETECTOR_PROBLEM_FIELD_NUMBER: _ClassVar[int]
    ATTACKS_UNDER_WAY_FIELD_NUMBER: _ClassVar[int]
    RULES_IN_FORCE_FIELD_NUMBER: _ClassVar[int]
    ALERT_COUNTS_FIELD_NUMBER: _ClassVar[int]
    ALERTS_FIELD_NUMBER: _ClassVar[int]
    RULES_FIELD_NUMBER: _ClassVar[int]
    detector_problem: str
    attacks_under_way: int
    rules_in_force: int
    alert_counts: _containers.ScalarMap[str, int]
    alerts: _containers.RepeatedCompositeFieldContainer[Defence.Alert]
    rules: _containers.RepeatedCompositeFieldContainer[Defence.Rule]
    def __init__(self, detector_problem: _Optional[str] = ..., attacks_under_way: _Optional[int] = ..., rules_in_force: _Optional[int] = ..., alert_counts: _Optional[_Mapping[str, int]] = ..., alerts: _Optional[_Iterable[_Union[Defence.Alert, _Mapping]]] = ..., rules: _Optional[_Iterable[_Union[Defence.Rule, _Mapping]]] = ...) -> None: ...

class LiftRulesRequest(_message.Message):
    __slots__ = ("deployment", "ids", "victims", "all")
    DEPLOYMENT_FIELD_NUMBER: _ClassVar[int]
    IDS_FIELD_NUMBER: _ClassVar[int]
    VICTIMS_FIELD_NUMBER: _ClassVar[int]
    ALL_FIELD_NUMBER: _ClassVar[int]
    deployment: str
    ids: _containers.RepeatedScalarFieldContainer[int]
    victims: _containers.RepeatedScalarFieldContainer[str]
    all: bool
    def __init__(self, deployment: _Optional[str] = ..., ids: _Optional[_Iterable[int]] = ..., victims: _Optional[_Iterable[str]] = ..., all: _Optional[bool] = ...) -> None: ...

class LiftRulesResponse(_message.Message):
    __slots__ = ("lifted",)
    LIFTED_FIELD_NUMBER: _ClassVar[int]
    lifted: _containers.RepeatedCompositeFieldContainer[Defence.Rule]
    def __init__(self, lifted: _Optional[_Iterable[_Union[Defence.Rule, _Mapping]]] = ...) -> None: ...

class HookSpec(_message.Message):
    __slots__ = ("function", "settings_json", "deployment", "interface", "at")
    FUNCTION_FIELD_NUMBER: _ClassVar[int]
    SETTINGS_JSON_FIELD_NUMBER: _ClassVar[int]
    DEPLOYMENT_FIELD_NUMBER: _ClassVar[int]
    INTERFACE_FIELD_NUMBER: _ClassVar[int]
    AT_FIELD_NUMBER: _ClassVar[int]
    function: Function
    settings_json: str
    deployment: str
    interface: str
    at: str
    def __init__(self, function: _Optional[_Union[Function, _Mapping]] = ..., settings_json: _Optional[str] = ..., deployment: _Optional[str] = ..., interface: _Optional[str] = ..., at: _Optional[str] = ...) -> None: ...

class AttachHookRequest(_message.Message):
    __slots__ = ("name", "spec")
    NAME_FIELD_NUMBER: _ClassVar[int]
    SPEC_FIELD_NUMBER: _ClassVar[int]
    name: str
    spec: HookSpec
    def __init__(self, name: _Optional[str] = ..., spec: _Optional[_Union[HookSpec, _Mapping]] = ...) -> None: ...

class Hook(_message.Message):
    __slots__ = ("name", "program", "deployment", "interface", "at", "packets", "lost_entries", "lost_samples")
    NAME_FIELD_NUMBER: _ClassVar[int]
    PROGRAM_FIELD_NUMBER: _ClassVar[int]
    DEPLOYMENT_FIELD_NUMBER: _ClassVar[int]
    INTERFACE_FIELD_NUMBER: _ClassVar[int]
    AT_FIELD_NUMBER: _ClassVar[int]
    PACKETS_FIELD_NUMBER: _ClassVar[int]
    LOST_ENTRIES_FIELD_NUMBER: _ClassVar[int]
    LOST_SAMPLES_FIELD_NUMBER: _ClassVar[int]
    name: str
    program: str
    deployment: str
    interface: str
    at: str
    packets: int
    lost_entries: int
    lost_samples: int
    def __init__(self, name: _Optional[str] = ..., program: _Optional[str] = ..., deployment: _Optional[str] = ..., interface: _Optional[str] = ..., at: _Optional[str] = ..., packets: _Optional[int] = ..., lost_entries: _Optional[int] = ..., lost_samples: _Optional[int] = ...) -> None: ...

class DetachHookRequest(_message.Message):
    __slots__ = ("name",)
    NAME_FIELD_NUMBER: _ClassVar[int]
    name: str
    def __init__(self, name: _Optional[str] = ...) -> None: ...

class DetachHookResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class ListHooksRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class ListHooksResponse(_message.Message):
    __slots__ = ("hooks",)
    HOOKS_FIELD_NUMBER: _ClassVar[int]
    hooks: _containers.RepeatedCompositeFieldContainer[Hook]
    def __init__(self, hooks: _Optional[_Iterable[_Union[Hook, _Mapping]]] = ...) -> None: ...

class ReadHookRequest(_message.Message):
    __slots__ = ("name", "limit")
    NAME_FIELD_NUMBER: _ClassVar[int]
    LIMIT_FIELD_NUMBER: _ClassVar[int]
    name: str
    limit: int
    def __init__(self, name: _Optional[str] = ..., limit: _Optional[int] = ...) -> None: ...

class HookEntries(_message.Message):
    __slots__ = ("table", "columns", "entries", "total")
    TABLE_FIELD_NUMBER: _ClassVar[int]
    COLUMNS_FIELD_NUMBER: _ClassVar[int]
    ENTRIES_FIELD_NUMBER: _ClassVar[int]
    TOTAL_FIELD_NUMBER: _ClassVar[int]
    table: str
    columns: _containers.RepeatedScalarFieldContainer[str]
    entries: _containers.RepeatedCompositeFieldContainer[Entry]
    total: int
    def __init__(self, table: _Optional[str] = ..., columns: _Optional[_Iterable[str]] = ..., entries: _Optional[_Iterable[_Union[Entry, _Mapping]]] = ..., total: _Optional[int] = ...) -> None: ...

class CapturePacketsRequest(_message.Message):
    __slots__ = ("name", "spec")
    NAME_FIELD_NUMBER: _ClassVar[int]
    SPEC_FIELD_NUMBER: _ClassVar[int]
    name: str
    spec: HookSpec
    def __init__(self, name: _Optional[str] = ..., spec: _Optional[_Union[HookSpec, _Mapping]] = ...) -> None: ...

class CapturedPackets(_message.Message):
    __slots__ = ("packets", "lost")
    class Packet(_message.Message):
        __slots__ = ("time_ns", "frame", "wire_length", "outgoing", "reason")
        TIME_NS_FIELD_NUMBER: _ClassVar[int]
        FRAME_FIELD_NUMBER: _ClassVar[int]
        WIRE_LENGTH_FIELD_NUMBER: _ClassVar[int]
        OUTGOING_FIELD_NUMBER: _ClassVar[int]
        REASON_FIELD_NUMBER: _ClassVar[int]
        time_ns: int
        frame: bytes
        wire_length: int
        outgoing: bool
        reason: str
        def __init__(self, time_ns: _Optional[int] = ..., frame: _Optional[bytes] = ..., wire_length: _Optional[int] = ..., outgoing: _Optional[bool] = ..., reason: _Optional[str] = ...) -> None: ...
    PACKETS_FIELD_NUMBER: _ClassVar[int]
    LOST_FIELD_NUMBER: _ClassVar[int]
    packets: _containers.RepeatedCompositeFieldContainer[CapturedPackets.Packet]
    lost: int
    def __init__(self, packets: _Optional[_Iterable[_Union[CapturedPackets.Packet, _Mapping]]] = ..., lost: _Optional[int] = ...) -> None: ...

class PredictorSpec(_message.Message):
    __slots__ = ("channels", "share", "staleness", "history_bytes")
    class Channel(_message.Message):
        __slots__ = ("rows", "width")
        ROWS_FIELD_NUMBER: _ClassVar[int]
        WIDTH_FIELD_NUMBER: _ClassVar[int]
        rows: int
        width: int
        def __init__(self, rows: _Optional[int] = ..., width: _Optional[int] = ...) -> None: ...
    CHANNELS_FIELD_NUMBER: _ClassVar[int]
    SHARE_FIELD_NUMBER: _ClassVar[int]
    STALENESS_FIELD_NUMBER: _ClassVar[int]
    HISTORY_BYTES_FIELD_NUMBER: _ClassVar[int]
    channels: _containers.RepeatedCompositeFieldContainer[PredictorSpec.Channel]
    share: float
    staleness: int
    history_bytes: int
    def __init__(self, channels: _Optional[_Iterable[_Union[PredictorSpec.Channel, _Mapping]]] = ..., share: _Optional[float] = ..., staleness: _Optional[int] = ..., history_bytes: _Optional[int] = ...) -> None: ...

class DeployPredictorRequest(_message.Message):
    __slots__ = ("name", "spec")
    NAME_FIELD_NUMBER: _ClassVar[int]
    SPEC_FIELD_NUMBER: _ClassVar[int]
    name: str
    spec: PredictorSpec
    def __init__(self, name: _Optional[str] = ..., spec: _Optional[_Union[PredictorSpec, _Mapping]] = ...) -> None: ...

class Predictor(_message.Message):
    __slots__ = ("name", "socket", "pid", "memory_bytes", "rounds", "received_rows", "predicted_rows", "resident", "capacity", "evictions", "cpu_nanoseconds")
    NAME_FIELD_NUMBER: _ClassVar[int]
    SOCKET_FIELD_NUMBER: _ClassVar[int]
    PID_FIELD_NUMBER: _ClassVar[int]
    MEMORY_BYTES_FIELD_NUMBER: _ClassVar[int]
    ROUNDS_FIELD_NUMBER: _ClassVar[int]
    RECEIVED_ROWS_FIELD_NUMBER: _ClassVar[int]
    PREDICTED_ROWS_FIELD_NUMBER: _ClassVar[int]
    RESIDENT_FIELD_NUMBER: _ClassVar[int]
    CAPACITY_FIELD_NUMBER: _ClassVar[int]
    EVICTIONS_FIELD_NUMBER: _ClassVar[int]
    CPU_NANOSECONDS_FIELD_NUMBER: _ClassVar[int]
    name: str
    socket: str
    pid: int
    memory_bytes: int
    rounds: int
    received_rows: int
    predicted_rows: int
    resident: int
    capacity: int
    evictions: int
    cpu_nanoseconds: int
    def __init__(self, name: _Optional[str] = ..., socket: _Optional[str] = ..., pid: _Optional[int] = ..., memory_bytes: _Optional[int] = ..., rounds: _Optional[int] = ..., received_rows: _Optional[int] = ..., predicted_rows: _Optional[int] = ..., resident: _Optional[int] = ..., capacity: _Optional[int] = ..., evictions: _Optional[int] = ..., cpu_nanoseconds: _Optional[int] = ...) -> None: ...

class ListPredictorsRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class ListPredictorsResponse(_message.Message):
    __slots__ = ("predictors",)
    PREDICTORS_FIELD_NUMBER: _ClassVar[int]
    predictors: _containers.RepeatedCompositeFieldContainer[Predictor]
    def __init__(self, predictors: _Optional[_Iterable[_Union[Predictor, _Mapping]]] = ...) -> None: ...
