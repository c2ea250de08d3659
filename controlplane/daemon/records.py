"""The state directory: a lock, and a folder for each deployment with its record and its state."""

import fcntl
import json
import os
import shutil
import time
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from google.protobuf import json_format

from controlplane.api import control_pb2 as pb
from dataplane import LateenError
from dataplane.state import files

#: Format 2 adds `options_json`, 3 `workers`, and 4 `source`. The first that fits is written.
RECORD_FILE, VERSION = "deployment.json", 4
#: The start of the name of a folder that lasts as long as one runner.
SCRATCH = "run-"
# The runners of a daemon that was killed share its lock, and take a moment to follow it.
_LOCK_TIMEOUT = 3


@dataclass(frozen=True)
class Record:
    spec: pb.Spec
    device_id: int
    revision: int = 1
    #: Whom it follows, if it is a standby.
    source: pb.Source | None = None

    def encoded(self) -> bytes:
        spec = json_format.MessageToDict(self.spec, preserving_proto_field_name=True)
        fields = {"device_id": self.device_id, "revision": self.revision, "spec": spec}
        version = 3 if self.spec.workers else 2 if self.spec.options_json else 1
        if self.source is not None:
            source = json_format.MessageToDict(self.source, preserving_proto_field_name=True)
            version, fields["source"] = 4, source
        return json.dumps({"lateen": version, "crc32": _crc(fields), **fields}, indent=2).encode()


class StateDirectory:
    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self.homes = self.path / "deployments"
        try:
            self.homes.mkdir(mode=0o700, parents=True, exist_ok=True)
            #: Held for as long as the daemon or any of its runners lives.
            self.lock = os.open(self.path / "lock", os.O_RDWR | os.O_CREAT, 0o600)
        except OSError as error:
            raise LateenError(f"cannot keep state in {path}: {error.strerror}") from None
        status = self.homes.stat()
        if status.st_uid != os.geteuid() or status.st_mode & 0o022:
            raise LateenError(
                f"{self.homes} holds code that the daemon runs, so it must be the daemon's user's, "
                "and writable by no one else"
            )
        self._take_lock()

    def records(self, on_damage: Callable[[str, str], None]) -> Iterator[tuple[Path, Record]]:
        for home in sorted(filter(Path.is_dir, self.homes.iterdir())):
            for scratch in filter(Path.is_dir, home.glob(f"{SCRATCH}*")):
                shutil.rmtree(scratch)
            if not (home / RECORD_FILE).exists():
                # Its deployment was never acknowledged, or it was being removed.
                shutil.rmtree(home)
            elif record := _read(home / RECORD_FILE):
                yield home, record
            else:
                kept = files.set_aside(home, self.path)
                on_damage(
                    home.name, f"{RECORD_FILE} is damaged, so the deployment is now in {kept}"
                )

    def _take_lock(self) -> None:
        deadline = time.monotonic() + _LOCK_TIMEOUT
        while True:
            try:
                return fcntl.flock(self.lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                if time.monotonic() > deadline:
                    raise LateenError(f"another daemon is using {self.path}") from None
                time.sleep(0.02)


def erase(home: Path) -> None:
    (home / RECORD_FILE).unlink(missing_ok=True)
    files.sync(home)
    shutil.rmtree(home)


def _read(path: Path) -> Record | None:
    try:
        fields = json.loads(path.read_bytes())
        version, crc = fields.pop("lateen"), fields.pop("crc32")
        if version > VERSION:
            raise LateenError(f"{path} has format {version}, and this Lateen reads {VERSION}")
        if crc != _crc(fields):
            return None
        if "source" in fields:
            fields["source"] = json_format.ParseDict(fields["source"], pb.Source())
        return Record(**fields | {"spec": json_format.ParseDict(fields["spec"], pb.Spec())})
    except (ValueError, LookupError, TypeError, AttributeError):
        return None


def _crc(fields: dict[str, Any]) -> int:
    return zlib.crc32(json.dumps(fields, sort_keys=True).encode())
