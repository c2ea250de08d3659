"""Findings as Kubernetes Events, on their pods, services and nodes."""

import asyncio
import logging
from contextlib import suppress
from dataclasses import replace

from controlplane.kubernetes.api import Api, ApiError, Object, timestamp
from controlplane.netmon.collector import failures
from controlplane.netmon.collector.findings import SILENT, Finding

log = logging.getLogger("lateen")

#: So many wait for the API server, and go at up to ten a second. The rest are only in the log.
_MOST_WAITING, _INTERVAL, _RETRY = 1000, 0.1, 2
_REASONS = {
    "loss": "NetworkLoss",
    "delay": "NetworkDelay",
    SILENT: "NetworkAgentSilent",
    failures.OVERLAY: "NetworkOverlayBlocked",
    failures.ROUTE: "NetworkRouteMissing",
    failures.MTU: "NetworkMTUBlackHole",
    failures.SERVICE: "NetworkServiceUnreachable",
    failures.DNS: "NetworkDNSFailing",
}


class Events:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._waiting: asyncio.Queue[Finding] = asyncio.Queue(_MOST_WAITING)

    def add(self, finding: Finding) -> None:
        with suppress(asyncio.QueueFull):
            self._waiting.put_nowait(replace(finding))

    async def publish(self) -> None:
        while True:
            event = _event_of(await self._waiting.get())
            while not await self._create(event):
                await asyncio.sleep(_RETRY)
            await asyncio.sleep(_INTERVAL)

    async def _create(self, event: Object) -> bool:
        """Whether there is no point in trying again."""
        path = f"/api/v1/namespaces/{event['metadata']['namespace']}/events"
        try:
            await self._api.call("POST", path, event)
        except ApiError as error:
            if not 400 <= error.status < 429:
                return False
            log.warning("an event is lost: %s", error)
        return True


def _event_of(finding: Finding) -> Object:
    subject = _subject_of(finding)
    when = timestamp(finding.end or finding.start)
    news = f"{finding.kind} is over" if finding.end else finding.evidence
    return {
        "metadata": {"generateName": "lateen-", "namespace": subject.get("namespace", "default")},
        "involvedObject": subject,
        "type": "Normal" if finding.end else "Warning",
        "reason": "NetworkRecovered" if finding.end else _REASONS[finding.kind],
        "message": f"{finding.component}: {news}"[:1024],
        "source": {"component": "lateen-collector"},
        "count": 1,
        "firstTimestamp": when,
        "lastTimestamp": when,
    }


def _subject_of(finding: Finding) -> Object:
    """A link's event goes on the first of its nodes, and the cluster's on kube-system."""
    scope, *names = finding.component.split("/")
    if scope in ("pod", "service"):
        subject = {
            "kind": scope.title(),
            "namespace": names[0],
            "name": names[1],
            "uid": finding.uid,
        }
    elif names:
        # The kubelet gives a node's name for its uid, and `kubectl describe` looks for that.
        subject = {"kind": "Node", "name": names[0], "uid": names[0]}
    else:
        subject = {"kind": "Namespace", "name": "kube-system"}
    return {"apiVersion": "v1"} | subject
