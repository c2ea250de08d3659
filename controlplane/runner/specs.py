"""From a deployment's spec to its target, its NF and its files."""

import json
import os
from contextlib import suppress
from pathlib import Path

from controlplane.api import control_pb2 as pb
from controlplane.api.errors import FilesWantedError
from dataplane.errors import LateenError
from dataplane.language.port_map import PortMap
from dataplane.language.settings import FileSetting
from dataplane.loading.configuration import parse_object
from dataplane.loading.configured import ConfiguredNf
from dataplane.ports.port import INTERFACE
from dataplane.targets.choice import TargetChoice, find

#: The options of targets that a spec has fields for.
OPTION_FIELDS = ("nic_entries", "cores", "xdp_mode", "hardware_meters")


def options_of(given: pb.Spec | pb.UpdateRequest) -> dict[str, object]:
    """One that is set to "" or false is None."""
    own = {field.name: value for field, value in given.ListFields() if field.name in OPTION_FIELDS}
    unset = {key: None for key, value in own.items() if value == "" or value is False}
    return parse_object("options_json", given.options_json) | own | unset


def choice_of(spec: pb.Spec) -> TargetChoice:
    options, is_routed = options_of(spec), spec.wiring.routed
    return TargetChoice.of(spec.target, options, spec.plan_json, is_routed=is_routed)


def wiring_of(spec: pb.Spec) -> pb.Wiring:
    """With each port's kind spelt out, if its target has its own."""
    wiring = pb.Wiring(routed=spec.wiring.routed, ports=spec.wiring.ports)
    with suppress(LateenError):  # The target's package may have been uninstalled.
        for port in wiring.ports:
            if ":" not in port.interface and (kind := find(spec.target).port_kind) != INTERFACE:
                port.interface = f"{kind}:{port.interface}"
    return wiring


def unpack(function: pb.Function, scratch: Path) -> None:
    """The folder becomes the current one."""
    os.chdir(scratch)
    for name, content in function.files.items():
        _write(Path(name), content)


def configured(spec: pb.Spec, *, can_attach: bool) -> ConfiguredNf:
    """With `can_attach`, the client is asked for each input that it has not sent."""

    def locate(file: FileSetting) -> str:
        if not (file.is_input and file.path in spec.data):
            return file.path
        copy = Path("copies", str(sorted(spec.data).index(file.path)), Path(file.path).name)
        _write(copy, spec.data[file.path])
        return str(copy)

    roles = [port.role for port in spec.wiring.ports]
    ports = PortMap(roles, is_live=bool(roles), is_routed=spec.wiring.routed)
    nf = ConfiguredNf(
        spec.function.name, json.loads(spec.settings_json), locate=locate, ports=ports
    )
    wanted = [
        pb.WantedFile(**file._asdict())
        for file in nf.files
        if not (file.is_input and file.path in spec.data)
        if (file.is_input and can_attach) or not Path(file.path).is_absolute()
    ]
    if wanted:
        raise FilesWantedError(wanted)
    return nf


def _write(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
