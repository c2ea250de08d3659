"""Findings as Kubernetes Events, on their pods and nodes."""

import asyncio
import logging
from contextlib import suppress
from dataclasses import replace

from controlplane.kubernetes.api import Api, ApiError, Object, timestamp
from controlplane.netmon.collector.findings import SILENT, Finding

log = logging.getLogger("lateen")

#: So many wait for the API server, and go at up to ten a second. The rest are only in the log.
_MOST_WAITING, _INTERVAL, _RETRY = 1000, 0.1, 2
_REASONS = {"loss": "NetworkLoss", "delay": "NetworkDelay", SILENT: "NetworkAgentSilent"}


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
    """A link's goes on the first of its nodes."""
    scope, *names = finding.component.split("/")
    # The kubelet gives a node's name for its uid, and `kubectl describe` looks for that.
    subject = {"apiVersion": "v1", "kind": "Node", "name": names[0], "uid": names[0]}
    if scope == "pod":
        subject |= {"kind": "Pod", "namespace": names[0], "name": names[1], "uid": finding.uid}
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
