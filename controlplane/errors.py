"""The control plane's errors, which keep their status code from the NF's process to the client."""

from errno import EDQUOT, EFBIG, EMFILE, ENOMEM, ENOSPC
from typing import Any

from grpc import StatusCode

from dataplane.errors import LateenError, UnsupportedError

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


def code_of(error: LateenError) -> StatusCode:
    """Any other mistake is in what was asked for."""
    if isinstance(error, UnsupportedError):
        return StatusCode.FAILED_PRECONDITION
    return error.code if isinstance(error, ControlError) else StatusCode.INVALID_ARGUMENT
