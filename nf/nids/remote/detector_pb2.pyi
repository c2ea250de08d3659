from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Window(_message.Message):
    __slots__ = ("version", "method", "destinations", "flows", "owners", "weights", "id", "blocks")
    VERSION_FIELD_NUMBER: _ClassVar[int]
    METHOD_FIELD_NUMBER: _ClassVar[int]
    DESTINATIONS_FIELD_NUMBER: _ClassVar[int]
    FLOWS_FIELD_NUMBER: _ClassVar[int]
    OWNERS_FIELD_NUMBER: _ClassVar[int]
    WEIGHTS_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    BLOCKS_FIELD_NUMBER: _ClassVar[int]
    version: int
    method: str
    destinations: bytes
    flows: bytes
    owners: bytes
    weights: bytes
    id: int
    blocks: bytes
    def __init__(self, version: _Optional[int] = ..., method: _Optional[str] = ..., destinations: _Optional[bytes] = ..., flows: _Optional[bytes] = ..., owners: _Optional[bytes] = ..., weights: _Optional[bytes] = ..., id: _Optional[int] = ..., blocks: _Optional[bytes] = ...) -> None: ...

class Findings(_message.Message):
    __slots__ = ("findings", "id")
    class Finding(_message.Message):
        __slots__ = ("row", "score", "threshold", "standouts")
        ROW_FIELD_NUMBER: _ClassVar[int]
        SCORE_FIELD_NUMBER: _ClassVar[int]
        THRESHOLD_FIELD_NUMBER: _ClassVar[int]
        STANDOUTS_FIELD_NUMBER: _ClassVar[int]
        row: int
        score: float
        threshold: float
        standouts: _containers.RepeatedCompositeFieldContainer[Standout]
        def __init__(self, row: _Optional[int] = ..., score: _Optional[float] = ..., threshold: _Optional[float] = ..., standouts: _Optional[_Iterable[_Union[Standout, _Mapping]]] = ...) -> None: ...
    FINDINGS_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    findings: _containers.RepeatedCompositeFieldContainer[Findings.Finding]
    id: int
    def __init__(self, findings: _Optional[_Iterable[_Union[Findings.Finding, _Mapping]]] = ..., id: _Optional[int] = ...) -> None: ...

class Standout(_message.Message):
    __slots__ = ("feature", "value", "usual")
    FEATURE_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    USUAL_FIELD_NUMBER: _ClassVar[int]
    feature: str
    value: float
    usual: float
    def __init__(self, feature: _Optional[str] = ..., value: _Optional[float] = ..., usual: _Optional[float] = ...) -> None: ...
