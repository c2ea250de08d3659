"""What can be checked about a deployment before any of its code runs."""

import json
import re
from pathlib import PurePosixPath
from typing import Any

from controlplane.api import control_pb2 as pb
from controlplane.configuration import parse_object, patched
from controlplane.planning.nic import NicChoice
from dataplane import LateenError
from dataplane.errors import did_you_mean
from dataplane.ports.live.layout import MAX_PORTS
from dataplane.targets.tier import DEFAULT_NIC_ENTRIES
from dataplane.targets.xdp.attachment import MODES

NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,62}")
MAX_FILES = 256
TARGETS = ("soft", "xdp", "nfp", "doca")
#: They go with the target that they were for.
_OF_THE_NIC = ("nic_entries", "cores", "xdp_mode", "plan_json", "hardware_meters")


def check_name(name: str, what: str = "a deployment's name") -> None:
    if not NAME.fullmatch(name):
        raise LateenError(
            f"{what} is up to 63 letters, digits, dots, hyphens and underscores, "
            f"starting with a letter or digit, unlike {name[:80]!r}"
        )


def checked(given: pb.Spec) -> pb.Spec:
    """In one form, so that the same deployment always has the same spec."""
    spec = pb.Spec(function=given.function, wiring=given.wiring, data=given.data)
    spec.target = given.target.strip().lower()
    spec.settings_json = json.dumps(parse_object("settings_json", given.settings_json))
    if spec.target == "python":
        raise LateenError("the python target is for replays and tests. Deploy on `soft`.")
    if spec.target not in ("", *TARGETS):
        raise LateenError(
            f"there is no target `{given.target}`. {did_you_mean(spec.target, TARGETS)}"
        )
    choice = nic_choice(given)
    plan = choice.planned.as_json() if choice.planned else ""
    spec.MergeFrom(
        pb.Spec(
            target=choice.target, nic_entries=choice.entries, cores=choice.cores, plan_json=plan
        )
    )
    spec.hardware_meters = choice.hardware_meters
    spec.xdp_mode = _one_of(given.xdp_mode, ("", *MODES), "an XDP mode")
    if spec.xdp_mode and spec.target != "xdp":
        raise LateenError("--xdp-mode is for a NIC tier in XDP. Add --target xdp.")
    if spec.wiring.routed and spec.target == "doca":
        raise LateenError("the doca target is a bump in the wire, so it cannot be --routed")
    _check_function(spec.function)
    _check_wiring(spec.wiring)
    return spec


def nic_choice(spec: pb.Spec) -> NicChoice:
    entries = spec.nic_entries if spec.HasField("nic_entries") else None
    cores = spec.cores if spec.HasField("cores") else None
    return NicChoice.of(
        spec.target.strip(), spec.plan_json, entries, cores, hardware_meters=spec.hardware_meters
    )


def checked_hook(given: pb.HookSpec) -> pb.HookSpec:
    spec = pb.HookSpec()
    spec.CopyFrom(given)
    spec.settings_json = json.dumps(parse_object("settings_json", given.settings_json))
    if not (spec.deployment or spec.interface):
        raise LateenError("a hook needs a deployment or an interface")
    if spec.deployment and spec.at:
        raise LateenError("--at is for an interface. A deployment's hook sees both of its tiers.")
    if spec.interface and spec.function.name == "drops":
        raise LateenError("`drops` counts an NF's drops, so attach it to a deployment")
    spec.at = "deployment" if spec.deployment else _one_of(spec.at or "tc", ("tc", "xdp"), "--at")
    _check_function(spec.function)
    return spec


def updated(spec: pb.Spec, request: pb.UpdateRequest) -> pb.Spec:
    def newest(field: Any) -> Any:
        return getattr(request if request.HasField(field) else spec, field)

    settings = parse_object("settings_json", newest("settings_json"))
    settings = patched(settings, parse_object("patch_json", request.patch_json))
    parts = {field: newest(field) for field in ("function", "target", "wiring")}
    parts["data"] = request.data or spec.data
    if request.plan_json and not request.HasField("target"):
        parts["target"] = NicChoice.of(None, request.plan_json, None, None).target
    if parts["target"].strip().lower() == spec.target:
        parts |= {f.name: value for f, value in spec.ListFields() if f.name in _OF_THE_NIC}
    if request.HasField("plan_json"):
        # A plan, or the end of one, takes the place of these too.
        parts = {k: v for k, v in parts.items() if k not in ("nic_entries", "cores")}
    parts |= {f.name: value for f, value in request.ListFields() if f.name in _OF_THE_NIC}
    return checked(pb.Spec(settings_json=json.dumps(settings), **parts))


def are_alike(first: pb.Spec, second: pb.Spec) -> bool:
    def essence(spec: pb.Spec) -> tuple[object, ...]:
        usual = DEFAULT_NIC_ENTRIES if spec.target in ("xdp", "doca") else None
        entries = spec.nic_entries if spec.HasField("nic_entries") else usual
        nic = spec.target, spec.xdp_mode, entries, spec.cores, spec.plan_json
        nf = spec.function, json.loads(spec.settings_json), dict(spec.data)
        return nf, nic, spec.hardware_meters, spec.wiring

    return essence(first) == essence(second)


def _one_of(given: str, choices: tuple[str, ...], what: str) -> str:
    if (choice := given.strip().lower()) not in choices:
        raise LateenError(f"{what} is {' or '.join(filter(None, choices))}, not {given[:80]!r}")
    return choice


def _check_function(function: pb.Function) -> None:
    if not function.name.strip():
        raise LateenError("a deployment needs an NF, in `function.name`")
    if len(function.files) > MAX_FILES:
        raise LateenError(f"an NF has at most {MAX_FILES} files")
    for name in function.files:
        path = PurePosixPath(name)
        if path.is_absolute() or ".." in path.parts or path.suffix.lower() != ".py" or "\0" in name:
            raise LateenError(f"an NF's files have relative paths that end in .py, unlike {name!r}")


def _check_wiring(wiring: pb.Wiring) -> None:
    count = len(wiring.ports)
    if wiring.routed and not 1 <= count <= MAX_PORTS:
        raise LateenError(f"--routed takes from 1 to {MAX_PORTS} ports, not {count}")
    if not wiring.routed and count not in (0, 2):
        raise LateenError(
            f"a bump in the wire has two ports, not {count}. "
            "To forward by the kernel's routes instead, add --routed."
        )
    for port in wiring.ports:
        check_name(port.role, "a port's role")
    for names in ([port.role for port in wiring.ports], [port.interface for port in wiring.ports]):
        if repeated := [name for name in names if names.count(name) > 1]:
            raise LateenError(f"two ports have `{repeated[0]}`")
