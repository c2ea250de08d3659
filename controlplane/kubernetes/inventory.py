"""The cluster's nodes, pods and services, and whose each address is."""

import asyncio
import json
import re
import time
from collections import OrderedDict, defaultdict
from dataclasses import dataclass, field
from functools import partial
from ipaddress import IPv6Address, ip_address
from pathlib import Path
from typing import Self

from controlplane.kubernetes.api import Api, Object
from controlplane.kubernetes.nodes import runs_agent
from dataplane import LateenError

KINDS = ("node", "pod", "service")
#: The label of the Services that the agents check; and the label and name of the pods.
PROBE_LABEL, NAME, RESPONDER = "lateen.dev/probe", "app.kubernetes.io/name", "lateen-responder"
#: A pod's last traffic is reported after it has gone.
_GRACE, _MOST_DEPARTED = 30, 4096


@dataclass(frozen=True, slots=True)
class Member:
    kind: str
    uid: str
    namespace: str
    name: str
    addresses: tuple[str, ...]
    #: Of two that claim an address, the greater has it.
    rank: tuple[bool, str]
    node: str = ""
    workload: str = ""
    #: Of a node: whether it should have an agent.
    is_running: bool = False
    #: Of a service with the probe label: its first TCP port.
    probed_port: int = 0
    #: A pod's labels, or a service's selector.
    labels: dict[str, str] = field(default_factory=dict, compare=False)

    @property
    def component(self) -> str:
        return "/".join(filter(None, (self.kind, self.namespace, self.name)))

    def selects(self, pod: "Member") -> bool:
        is_near = (pod.kind, pod.namespace) == ("pod", self.namespace)
        return is_near and bool(self.labels) and self.labels.items() <= pod.labels.items()


class Inventory:
    def __init__(self) -> None:
        self.members: dict[str, Member] = {}
        #: By name.
        self.nodes: dict[str, Member] = {}
        #: By the node's name, and then by uid.
        self.pods_on: defaultdict[str, dict[str, Member]] = defaultdict(dict)
        #: What agents check: running pods by their nodes' names, and services by component.
        self.responders: dict[str, Member] = {}
        self.probed: dict[str, Member] = {}
        #: It grows when a node comes or goes.
        self.epoch = 0
        self._claims: dict[bytes, list[Member]] = {}
        self._departed: OrderedDict[bytes, tuple[Member, float]] = OrderedDict()

    @classmethod
    def read(cls, path: Path) -> Self:
        """What `kubectl get nodes,pods,services -A -o json` prints."""
        inventory = cls()
        try:
            for item in json.loads(path.read_bytes())["items"]:
                inventory.change(item["kind"].lower(), item["metadata"]["uid"], item)
        except OSError as error:
            raise LateenError(f"{path}: {error.strerror}") from None
        except (ValueError, LookupError, TypeError, AttributeError):
            raise LateenError(f"{path} is not a JSON list of nodes, pods and services") from None
        return inventory

    async def follow(self, api: Api, tasks: asyncio.TaskGroup) -> None:
        """It returns once all is listed, and leaves the watches running."""
        for kind in KINDS:
            listed = asyncio.Event()
            tasks.create_task(api.mirror(f"/api/v1/{kind}s", partial(self.change, kind), listed))
            await listed.wait()

    def change(self, kind: str, uid: str, item: Object | None) -> None:
        old, new = self.members.pop(uid, None), item and _READERS[kind](item)
        if old:
            self._forget(old)
        if new:
            self._learn(new)
        self.epoch += kind == "node" and old != new

    def owner_of(self, address: bytes) -> Member | None:
        """`address` is as `packed` gives it."""
        if claims := self._claims.get(address):
            return claims[-1]
        member, left = self._departed.get(address, (None, 0))
        return member if time.monotonic() < left + _GRACE else None

    def services_of(self, pod: Member) -> list[str]:
        services = (each for each in self.members.values() if each.kind == "service")
        return sorted(each.name for each in services if each.selects(pod))

    def pods_of(self, service: Member) -> list[Member]:
        return [each for each in self.members.values() if each.is_running and service.selects(each)]

    def _learn(self, member: Member) -> None:
        self.members[member.uid] = member
        if member.kind == "node":
            self.nodes[member.name] = member
        elif member.kind == "pod":
            self.pods_on[member.node][member.uid] = member
            if member.is_running and member.labels.get(NAME) == RESPONDER:
                self.responders[member.node] = member
        elif member.probed_port and member.addresses:
            self.probed[member.component] = member
        for address in map(packed, member.addresses):
            claims = [*self._claims.get(address, ()), member]
            self._claims[address] = sorted(claims, key=lambda each: each.rank)

    def _forget(self, member: Member) -> None:
        for index, key in (
            (self.nodes, member.name),
            (self.responders, member.node),
            (self.probed, member.component),
        ):
            if index.get(key) is member:
                del index[key]
        if member.kind == "pod":
            del self.pods_on[member.node][member.uid]
        for address in map(packed, member.addresses):
            if others := [each for each in self._claims.pop(address, ()) if each is not member]:
                self._claims[address] = others
            self._departed.pop(address, None)
            self._departed[address] = member, time.monotonic()
            if len(self._departed) > _MOST_DEPARTED:
                self._departed.popitem(last=False)


def packed(address: str) -> bytes:
    """As the hook's tables hold it: an IPv4 address is mapped into IPv6."""
    host = ip_address(address)
    return (host if host.version == 6 else IPv6Address(f"::ffff:{host}")).packed


def _member(kind: str, item: Object, addresses: list[str], **rest: object) -> Member:
    meta = item["metadata"]
    rank = "deletionTimestamp" not in meta, meta.get("creationTimestamp", "")
    identity = meta["uid"], meta.get("namespace", ""), meta["name"]
    return Member(kind, *identity, tuple(filter(_is_address, addresses)), rank, **rest)  # type: ignore[arg-type]


def _is_address(text: str) -> bool:
    """A node may claim any text, and a headless service has `None`."""
    try:
        ip_address(text)
    except ValueError:
        return False
    return True


def _node(item: Object) -> Member:
    listed = item.get("status", {}).get("addresses", [])
    addresses = [
        a["address"] for k in ("InternalIP", "ExternalIP") for a in listed if a["type"] == k
    ]
    return _member(
        "node", item, addresses, node=item["metadata"]["name"], is_running=runs_agent(item)
    )


def _service(item: Object) -> Member:
    spec, is_probed = item["spec"], item["metadata"].get("labels", {}).get(PROBE_LABEL) == "true"
    ports = (p["port"] for p in spec.get("ports", ()) if p.get("protocol", "TCP") == "TCP")
    own = {"labels": spec.get("selector", {}), "probed_port": is_probed * next(ports, 0)}
    return _member("service", item, spec.get("clusterIPs", []), **own)


def _pod(item: Object) -> Member | None:
    """None if it has no address of its own, or has given it up."""
    meta, status = item["metadata"], item.get("status", {})
    addresses = [each["ip"] for each in status.get("podIPs", [])]
    if item["spec"].get("hostNetwork") or status.get("phase") in ("Succeeded", "Failed"):
        return None
    is_running = status.get("phase") == "Running" and "deletionTimestamp" not in meta
    own = {"node": item["spec"].get("nodeName", ""), "workload": _workload_of(meta)}
    return _member(
        "pod", item, addresses, **own, is_running=is_running, labels=meta.get("labels", {})
    )


def _workload_of(meta: Object) -> str:
    """A Deployment and a CronJob are known by the names that they give, with no more watches."""
    owners = (each for each in meta.get("ownerReferences", []) if each.get("controller"))
    owner = next(owners, {"kind": "Pod", "name": meta["name"]})
    if owner["kind"] == "Job":
        return re.sub(r"-\d{8}$", "", owner["name"])
    suffix = meta.get("labels", {}).get("pod-template-hash")
    return str(owner["name"].removesuffix(f"-{suffix}"))


_READERS = {"node": _node, "pod": _pod, "service": _service}
