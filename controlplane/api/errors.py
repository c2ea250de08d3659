"""The control plane's errors, which keep their status code from the NF's process to the client."""

from errno import EDQUOT, EFBIG, EMFILE, ENOMEM, ENOSPC
from typing import TYPE_CHECKING, Any

from grpc import StatusCode

from dataplane.errors import LateenError, NotFoundError, UnsupportedError

if TYPE_CHECKING:
    from controlplane.api import control_pb2 as pb

CODES: dict[int, StatusCode] = {code.value[0]: code for code in StatusCode}


class ControlError(LateenError):
    """A request that was refused, or a daemon that could not be reached."""

    def __init__(self, code: StatusCode, message: str) -> None:
        super().__init__(message)
        self.code = code

    @classmethod
    def of_system(cls, error: OSError) -> "ControlError":
        is_full = error.errno in (ENOSPC, EDQUOT, ENOMEM, EMFILE, EFBIG)
        code = StatusCode.RESOURCE_EXHAUSTED if is_full else StatusCode.FAILED_PRECONDITION
        subject = error.filename or "the daemon's machine"
        return cls(code, f"{subject}: {error.strerror}")

    def __reduce__(self) -> tuple[Any, ...]:
        return ControlError, (self.code, str(self))


class FilesWantedError(LateenError):
    """The settings name files that only the client can supply."""

    def __init__(self, files: list["pb.WantedFile"]) -> None:
        super().__init__(f"the daemon opens `{files[0].key}` itself, so give it an absolute path")
        self.files = files

    def __reduce__(self) -> tuple[Any, ...]:
        return FilesWantedError, (self.files,)


def code_of(error: LateenError) -> StatusCode:
    """Any other mistake is in what was asked for."""
    if isinstance(error, NotFoundError):
        return StatusCode.NOT_FOUND
    if isinstance(error, UnsupportedError):
        return StatusCode.FAILED_PRECONDITION
    return error.code if isinstance(error, ControlError) else StatusCode.INVALID_ARGUMENT
