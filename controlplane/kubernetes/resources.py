"""From a `NetworkFunction` resource to one node's settings."""

from collections.abc import Iterable
from ipaddress import ip_address
from pathlib import PurePath
from typing import Any

from controlplane.kubernetes.api import Object
from dataplane import LateenError
from dataplane.errors import did_you_mean
from dataplane.language.settings import key_spelling
from dataplane.loading import catalog
from dataplane.loading.configured import ConfiguredNf

FOLLOWING = "endpoints_of"
_TRANSLATORS = ("nat", "natlb")


def selects(resource: Object, labels: dict[str, str]) -> bool:
    return bool(resource["spec"].get("nodeSelector", {}).items() <= labels.items())


def settings_of(spec: Object, slices: Iterable[Object]) -> dict[str, Any]:
    """With the backends of each Service that it follows. It can name installed NFs alone."""
    for stage in spec["nf"].split(","):
        if stage not in (installed := catalog.installed_names()):
            raise LateenError(f"there is no NF named `{stage}`. {did_you_mean(stage, installed)}")
    settings: dict[str, Any] = _resolved(spec.get("settings", {}), list(slices))
    _refuse_files(ConfiguredNf(spec["nf"], settings))
    if others := [port for port in spec.get("ports", {}).values() if ":" in port]:
        raise LateenError(f"a resource's ports are interfaces, unlike `{others[0]}`")
    return settings


def _refuse_files(nf: ConfiguredNf) -> None:
    """Whoever may write a resource must not thereby read or write a node's files."""
    defaults = {
        (key, field.default)
        for config in nf.configs.values()
        for key, field in type(config).model_fields.items()
        if isinstance(field.default, str)
    }
    keys = [file.key for file in nf.files if (file.key, file.path) not in defaults]
    for config in nf.configs.values():
        keys += (k for k, v in config.model_dump(exclude_defaults=True).items() if _has_path(v))
    if keys:
        raise LateenError(f"a resource cannot set `{keys[0]}`, which names a file on the node")


def _has_path(value: Any) -> bool:
    if isinstance(value, dict):
        value = [*value, *value.values()]
    is_many = isinstance(value, list | tuple | set | frozenset)
    return any(map(_has_path, value)) if is_many else isinstance(value, PurePath)


def port_shares(spec: Object, settings: dict[str, Any]) -> tuple[str, list[range]]:
    """The key of the ports that it hands out, and their shares; or nothing, if it has none."""
    stages, whole = spec["nf"].split(","), ConfiguredNf(spec["nf"], settings).settings
    translators = [stage for stage in stages if stage in _TRANSLATORS]
    if not translators:
        return "", []
    if len(translators) > 1:
        raise LateenError("a resource has at most one nat or natlb")
    key = f"{translators[0]}.ports" if len(stages) > 1 else "ports"
    ports, count = range_of(str(whole[key])), spec["natShares"]
    if len(ports) < count:
        raise LateenError(f"`{key}` has fewer ports than the {count} of `natShares`")
    edges = [ports.start + len(ports) * number // count for number in range(count + 1)]
    return key, list(map(range, edges, edges[1:]))


def range_of(text: str) -> range:
    first, _, last = text.partition("-")
    return range(int(first), int(last or first) + 1)


def text_of(ports: range) -> str:
    return f"{ports[0]}-{ports[-1]}"


def _resolved(value: Any, slices: list[Object]) -> Any:
    if isinstance(value, list):
        return [_resolved(item, slices) for item in value]
    if not isinstance(value, dict):
        return value
    result = {}
    for key, item in value.items():
        name = key_spelling(key).rpartition(".")[2]
        if name == FOLLOWING:
            result["backends"] = _backends(str(item), value, slices)
        elif name == "backends" and FOLLOWING in map(key_spelling, value):
            raise LateenError(f"a service has `backends` or `{FOLLOWING}`, not both")
        else:
            result[key] = _resolved(item, slices)
    return result


def _backends(wanted: str, service: Object, slices: list[Object]) -> list[Object]:
    """Sorted, so that each node has the same list."""
    name, _, port_name = wanted.strip().partition(":")
    try:
        (namespace, name), vip = name.split("/"), ip_address(str(service.get("vip")).strip())
    except ValueError:
        raise LateenError(
            f"`{FOLLOWING}` is NAMESPACE/SERVICE or NAMESPACE/SERVICE:PORT_NAME, beside a `vip`"
        ) from None
    found = set()
    for each in slices:
        if (each["namespace"], each["service"], each["type"]) == (
            namespace,
            name,
            f"IPv{vip.version}",
        ):
            ports = [port for own, port in each["ports"].items() if port_name in ("", own)]
            if each["ports"] and len(ports) != 1:
                names = ", ".join(each["ports"])
                raise LateenError(
                    f"name one of the ports of {name}, as {namespace}/{name}:PORT: {names}"
                )
            found |= {(address, port) for address in each["ready"] for port in ports}
    # With no endpoint, its packets are dropped as `no backend`.
    nobody = [{"address": str(vip), "draining": True}]
    return [{"address": address, "port": port} for address, port in sorted(found)] or nobody


def slice_of(item: Object) -> Object:
    """What matters of an EndpointSlice. An endpoint is ready unless it says that it is not."""
    endpoints, meta = item.get("endpoints") or [], item["metadata"]
    ready = (e for e in endpoints if e.get("conditions", {}).get("ready") is not False)
    return {
        "namespace": meta["namespace"],
        "service": meta.get("labels", {}).get("kubernetes.io/service-name"),
        "type": item["addressType"],
        "ports": {p.get("name", ""): p["port"] for p in item.get("ports") or [] if p.get("port")},
        "ready": [endpoint["addresses"][0] for endpoint in ready],
    }
