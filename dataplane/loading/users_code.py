"""Running an NF author's own Python."""

import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

from pydantic import TypeAdapter, ValidationError

from dataplane import LateenError, NetworkFunction, Report
from dataplane.compiler.sources import CompileError, Location
from dataplane.language.controller import Controller


@contextmanager
def users_code(
    owner: type | ModuleType, passing: tuple[type[Exception], ...] = ()
) -> Iterator[None]:
    """Report an exception at the innermost line of the user's file, instead of a traceback."""
    module = owner if isinstance(owner, ModuleType) else sys.modules.get(owner.__module__)
    file = getattr(module, "__file__", None) or ""
    try:
        yield
    except CompileError:
        raise
    except passing:
        raise
    except SyntaxError as error:
        at = Location(error.filename or file, error.lineno or 1, max((error.offset or 1) - 1, 0))
        raise CompileError(at, error.msg) from None
    except Exception as error:
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == file]
        problem = (
            str(error) if isinstance(error, LateenError) else f"{type(error).__name__}: {error}"
        )
        if not frames:
            raise LateenError(f"{Path(file).name}: {problem}") from None
        raise CompileError(Location(file, frames[-1].lineno or 1), problem) from None


def report_of(owner: NetworkFunction | Controller[Any]) -> Report:
    with users_code(type(owner)):
        report = owner.report()
    try:
        return TypeAdapter(Report).validate_python(report)
    except ValidationError:
        raise LateenError(
            f"{type(owner).__name__}: `report` must return {{title: [{{column: number or text}}]}}"
        ) from None
