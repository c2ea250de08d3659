"""Keeping one node's daemon as the `NetworkFunction` resources say.

There is no leader. Each node writes its own entry in a resource's status, and the API server
refuses a write that was based on an old copy. That is also how a node claims its NAT ports.
"""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from http import HTTPStatus
from typing import Any

from controlplane.client import Client
from controlplane.kubernetes import resources
from controlplane.kubernetes.api import Api, ApiError, Object, timestamp
from controlplane.kubernetes.nodes import runs_daemon
from dataplane import LateenError
from dataplane.loading import configuration

log = logging.getLogger("lateen")

RESOURCES = "/apis/lateen.dev/v1alpha1/networkfunctions"
#: The deployments whose names begin so are the controller's.
PREFIX = "k8s-"
#: Seconds between rounds when nothing changes, and for which changes gather.
_RESYNC, _GATHERING = 10, 0.2


class Controller:
    def __init__(self, api: Api, client: Client, node: str) -> None:
        self._api, self._client, self._node = api, client, node
        #: Each by uid.
        self._resources: dict[str, Object] = {}
        self._nodes: dict[str, Object] = {}
        self._slices: dict[str, Object] = {}
        #: By deployment: what was last asked of the daemon, and why it refused, if it did.
        self._asked: dict[str, tuple[Object, str, float]] = {}
        self._changed = asyncio.Event()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for path, store, reduce in (
                ("/api/v1/nodes", self._nodes, _node_of),
                ("/apis/discovery.k8s.io/v1/endpointslices", self._slices, resources.slice_of),
                (RESOURCES, self._resources, dict),
            ):
                change, listed = partial(self._note, store, reduce), asyncio.Event()
                tasks.create_task(self._api.mirror(path, change, listed))
                await listed.wait()
            if self._node not in self._labels():
                raise LateenError(f"the cluster has no node `{self._node}`. Give --node.")
            log.info("Following the NetworkFunctions for %s.", self._node)
            while True:
                self._changed.clear()
                await self._round()
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._changed.wait(), _RESYNC)
                await asyncio.sleep(_GATHERING)

    def _note(
        self,
        store: dict[str, Object],
        reduce: Callable[[Object], Object],
        uid: str,
        item: Object | None,
    ) -> None:
        old, new = store.pop(uid, None), item and reduce(item)
        if new:
            store[uid] = new
        if new != old:
            self._changed.set()

    def _labels(self) -> dict[str, dict[str, str]]:
        return {node["name"]: node["labels"] for node in self._nodes.values()}

    async def _round(self) -> None:
        labels, every = self._labels().get(self._node), list(self._resources.values())
        own = [each for each in every if labels is not None and resources.selects(each, labels)]
        problem = ""
        try:
            running = {each.name for each in await asyncio.to_thread(self._client.deployments)}
            for name in running - set(map(deployment_of, own)):
                if name.startswith(PREFIX):
                    await self._remove(name)
        except LateenError as error:
            # Nothing is known to have stopped, so no claim may be given up.
            log.warning("%s", problem := str(error))
            every = own
        for resource in every:
            try:
                if problem:
                    entry: Object | None = self._entry_in(resource) | {"message": problem[:1000]}
                else:
                    entry = await self._apply(resource, running) if resource in own else None
                await self._write_status(resource, entry)
            except ApiError as error:
                if error.status not in (HTTPStatus.CONFLICT, HTTPStatus.NOT_FOUND):
                    log.warning("%s: %s", resource["metadata"]["name"], error)

    def _entry_in(self, resource: Object) -> Object:
        """For this node, with the ports that it has claimed so far."""
        entry = {
            "name": self._node,
            "generation": resource["metadata"]["generation"],
            "ready": False,
        }
        return entry | ({"natPorts": claim} if (claim := _claims(resource).get(self._node)) else {})

    async def _apply(self, resource: Object, running: set[str]) -> Object:
        """This node's entry in its status."""
        spec, name, entry = resource["spec"], deployment_of(resource), self._entry_in(resource)
        claim = entry.get("natPorts")
        try:
            settings = await asyncio.to_thread(
                resources.settings_of, spec, [*self._slices.values()]
            )
            key, shares = await asyncio.to_thread(resources.port_shares, spec, settings)
            if claim not in [*map(resources.text_of, shares)] and (claim or shares):
                # Sessions outlast an update with their ports, which another node may now get.
                if name in running:
                    await self._remove(name)
                    running.remove(name)
                entry.pop("natPorts", None)
                if shares:
                    claimed = entry | {"natPorts": self._free_share(resource, shares)}
                    await self._write_status(resource, claimed | {"message": "deploying"})
                    entry = claimed
            if shares:
                settings = configuration.patched(settings, {key: entry["natPorts"]})
            await self._deploy(name, spec, settings, is_running=name in running)
            deployment = await asyncio.to_thread(self._client.deployment, name)
            return entry | {"ready": deployment.phase == "running", "message": deployment.phase}
        except ApiError:
            raise
        except LateenError as error:
            return entry | {"message": str(error)[:1000]}

    def _free_share(self, resource: Object, shares: list[range]) -> str:
        taken = [resources.range_of(c) for n, c in _claims(resource).items() if n != self._node]
        for share in shares:
            if all(other.stop <= share.start or share.stop <= other.start for other in taken):
                return resources.text_of(share)
        raise LateenError(
            f"other nodes have all {len(shares)} shares of the ports. Raise `natShares`."
        )

    async def _deploy(self, name: str, spec: Object, settings: Object, *, is_running: bool) -> None:
        asked = {"nf": spec["nf"], "name": name, "settings": settings, "target": spec["target"]}
        asked |= {"ports": spec.get("ports", {}), "routed": spec["routed"]}
        last, problem, when = self._asked.get(name, ({}, "", 0))
        is_due = time.monotonic() > when + _RESYNC if problem else not is_running
        if asked != last or is_due:
            change: Any = self._client.update if is_running else self._client.deploy
            try:
                await asyncio.to_thread(change, **asked)
                problem = ""
                log.info("%s is %s.", name, "updated" if is_running else "deployed")
            except LateenError as error:
                log.warning("%s: %s", name, problem := str(error))
            self._asked[name] = asked, problem, time.monotonic()
        if problem:
            raise LateenError(problem)

    async def _remove(self, name: str) -> None:
        await asyncio.to_thread(self._client.remove, name)
        self._asked.pop(name, None)
        log.info("%s is removed.", name)

    async def _write_status(self, resource: Object, own: Object | None) -> None:
        labels, status = self._labels(), resource.get("status", {})
        entries = {entry["name"]: entry for entry in status.get("nodes", [])}
        selected = {
            node["name"]
            for node in self._nodes.values()
            if node["runs_daemon"]
            or node["name"] in entries
            or (own and node["name"] == self._node)
            if resources.selects(resource, node["labels"])
        }
        if own is None and self._node not in entries and selected:
            return
        entries.pop(self._node, None)
        entries |= {self._node: own} if own else {}
        for name in entries.keys() - labels.keys():
            if not await self._exists(name):
                del entries[name]
        nodes = [entries[name] for name in sorted(entries)]
        new = {"nodes": nodes, "conditions": [_readiness(resource, entries, selected)]}
        if new != status:
            path = f"{RESOURCES}/{resource['metadata']['name']}/status"
            resource |= await self._api.call("PUT", path, resource | {"status": new})

    async def _exists(self, node: str) -> bool:
        """Asked afresh: the watch may be behind, and a node's ports are freed with its entry."""
        try:
            await self._api.call("GET", f"/api/v1/nodes/{node}")
        except ApiError as error:
            if error.status == HTTPStatus.NOT_FOUND:
                return False
            raise
        return True


def deployment_of(resource: Object) -> str:
    meta = resource["metadata"]
    return f"{PREFIX}{meta['name'][:40].replace('.', '-')}-{meta['uid'][:8]}"


def _node_of(item: Object) -> Object:
    meta = item["metadata"]
    return {
        "name": meta["name"],
        "labels": meta.get("labels", {}),
        "runs_daemon": runs_daemon(item),
    }


def _claims(resource: Object) -> dict[str, str]:
    entries = resource.get("status", {}).get("nodes", [])
    return {entry["name"]: entry["natPorts"] for entry in entries if "natPorts" in entry}


def _readiness(resource: Object, entries: dict[str, Object], selected: set[str]) -> Object:
    generation = resource["metadata"]["generation"]
    current = [
        e for n, e in sorted(entries.items()) if n in selected and e["generation"] == generation
    ]
    failed = [e for e in current if not e["ready"] and e["message"] != "deploying"]
    ready = sum(entry["ready"] for entry in current)
    reason, message = "Deployed", f"{ready} of {len(selected)} nodes run it"
    if not selected:
        reason, message = "NoNodes", "no node with a daemon has the labels of `nodeSelector`"
    elif failed:
        reason, message = "Failed", f"{message}. {failed[0]['name']}: {failed[0]['message']}"
    elif ready < len(selected):
        reason = "Deploying"
    condition = {"type": "Ready", "status": str(reason == "Deployed"), "reason": reason}
    (last,) = resource.get("status", {}).get("conditions") or [{}]
    is_same = last.get("status") == condition["status"]
    since = last["lastTransitionTime"] if is_same else timestamp(time.time())
    return condition | {
        "message": message,
        "observedGeneration": generation,
        "lastTransitionTime": since,
    }
