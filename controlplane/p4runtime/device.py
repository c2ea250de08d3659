"""What every P4Runtime device does. Messages come and go serialised."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

from finsy import P4Schema
from finsy.proto import p4i, p4r
from grpc import StatusCode

from controlplane.api.errors import ControlError
from controlplane.p4runtime import NOTES_FILE
from controlplane.p4runtime.digests import Digests
from controlplane.p4runtime.notes import Notes
from dataplane import LateenError

Outcome = tuple[StatusCode, str]
#: Where a read goes on, or nothing for the start.
Place = tuple[int, str] | tuple[()]

OK = (StatusCode.OK, "")
_Get, _Set = p4r.GetForwardingPipelineConfigRequest, p4r.SetForwardingPipelineConfigRequest
_PIPELINE = "pipeline"


class Device(ABC):
    info: p4i.P4Info
    digests: Digests

    def __init__(self, home: Path) -> None:
        self.notes = Notes(home / NOTES_FILE)

    def pipeline(self, response_type: int) -> bytes:
        """What a controller last committed, if that still matches."""
        config = p4r.ForwardingPipelineConfig.FromString(self.notes.get(_PIPELINE, ""))
        if not config.HasField("p4info") or self._difference(config.p4info):
            # finsy's own cookie, so that a controller which holds this P4Info sees nothing to load.
            cookie = p4r.ForwardingPipelineConfig.Cookie(cookie=P4Schema(self.info).p4cookie)
            config = p4r.ForwardingPipelineConfig(p4info=self.info, cookie=cookie)
        if response_type not in (_Get.ALL, _Get.P4INFO_AND_COOKIE):
            config.ClearField("p4info")
        return p4r.GetForwardingPipelineConfigResponse(config=config).SerializeToString()

    def set_pipeline(self, action: int, given: bytes) -> None:
        config = p4r.ForwardingPipelineConfig.FromString(given)
        if difference := self._difference(config.p4info):
            advice = "`lateen update` changes the NF."
            raise LateenError(f"this is not the deployed NF's P4Info: {difference}. {advice}")
        if action == _Set.VERIFY_AND_COMMIT:
            self._clear()
        elif action not in (_Set.VERIFY, _Set.RECONCILE_AND_COMMIT):
            raise ControlError(StatusCode.UNIMPLEMENTED, "a pipeline cannot be saved for later")
        if action != _Set.VERIFY:
            self.notes.put(_PIPELINE, "", given)
            self.notes.commit()

    def acknowledge(self, list_id: int) -> None:
        self.digests.acknowledge(list_id)

    def notifications(self) -> list[bytes]:
        """Messages for the controllers' streams. It is asked a few times a second."""
        return []

    @abstractmethod
    def write(self, request: bytes) -> list[Outcome] | None:
        """Each update's outcome, unless they all succeeded."""

    @abstractmethod
    def read(self, query: bytes, place: Place) -> tuple[bytes, Place | None]:
        """A response, and the place to go on from, or None."""

    @abstractmethod
    def packet_out(self, message: bytes) -> tuple[int, bytes]:
        """A port, and the frame."""

    @abstractmethod
    def _difference(self, given: p4i.P4Info) -> str:
        """Empty if it matches."""

    @abstractmethod
    def _clear(self) -> None: ...


def part_of(entity: p4r.Entity) -> tuple[str, Any]:
    part = entity.WhichOneof("entity")
    if part is None:
        raise LateenError("the entity is empty")
    return part, getattr(entity, part)
