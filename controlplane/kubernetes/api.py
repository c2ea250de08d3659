"""The API server. lightkube finds it and signs in, and objects stay as JSON has them."""

import asyncio
import json
import logging
from collections.abc import AsyncIterator, Callable, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import httpx2
from lightkube import ConfigError, KubeConfig
from lightkube.config.client_adapter import AsyncClient, ConnectionParams

from dataplane import LateenError

log = logging.getLogger("lateen")

Object = dict[str, Any]
#: Takes an object's uid, and the object or else None if it has gone.
Change = Callable[[str, Object | None], None]

_PAGE, _WATCH_SECONDS, _LONGEST_REST = 500, 240, 4


class ApiError(LateenError):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(f"Kubernetes: {message}")
        #: HTTP's, or 0 if there was no answer.
        self.status = status


class Api:
    """Without a file: the pod's service account, $KUBECONFIG or ~/.kube/config."""

    def __init__(self, kubeconfig: Path | None = None) -> None:
        try:
            config = (
                KubeConfig.from_file(kubeconfig) if kubeconfig else KubeConfig.from_env()
            ).get()
            assert config is not None
            self._client = AsyncClient(config, ConnectionParams())
        except Exception as error:
            # lightkube lets through whatever a malformed file causes.
            problem = str(error) if isinstance(error, ConfigError | OSError) else repr(error)
            raise LateenError(f"cannot use the kubeconfig: {problem}") from None
        self.namespace = config.namespace

    async def call(
        self, method: str, path: str, body: Object | None = None, **query: Any
    ) -> Object:
        kind = "merge-patch+json" if method == "PATCH" else "json"
        try:
            response = await self._client.request(
                method,
                path,
                json=body,
                params=query,
                headers={"Content-Type": f"application/{kind}"},
            )
        except httpx2.HTTPError as error:
            raise self._silence(error) from None
        _check(response)
        found: Object = response.json()
        return found

    async def mirror(
        self, path: str, change: Change, listed: asyncio.Event, query: Mapping[str, str] = {}
    ) -> None:
        """Tell of every change to a collection, for ever. `listed` is set once all is known."""
        known: set[str] = set()
        version, rest, told = "", 0.0, ""
        while True:
            try:
                if not version:
                    version = await self._list(path, query, known, change)
                    listed.set()
                async for event, item in self._watch(path, query, version):
                    uid, version = item["metadata"].get("uid"), item["metadata"]["resourceVersion"]
                    rest, told = 0, ""
                    if event == "DELETED":
                        known.discard(uid)
                        change(uid, None)
                    elif event != "BOOKMARK":
                        known.add(uid)
                        change(uid, item)
            except ApiError as error:
                # After a refusal, the version may have expired, or be from another etcd.
                version = "" if error.status else version
                if error.status != httpx2.codes.GONE and told != str(error):
                    log.warning("watching %s: %s", path, told := str(error))
            await asyncio.sleep(rest := min(2 * rest + 0.1, _LONGEST_REST))

    async def _list(
        self, path: str, query: Mapping[str, str], known: set[str], change: Change
    ) -> str:
        present, more = set(), dict[str, str]()
        while True:
            page = await self.call("GET", path, None, limit=_PAGE, **query, **more)
            for item in page["items"]:
                present.add(uid := item["metadata"]["uid"])
                known.add(uid)
                change(uid, item)
            if not page["metadata"].get("continue"):
                break
            more = {"continue": page["metadata"]["continue"]}
        for uid in known - present:
            known.remove(uid)
            change(uid, None)
        return str(page["metadata"]["resourceVersion"])

    async def _watch(self, path: str, query: Mapping[str, str], version: str) -> Any:
        asked = {"watch": "1", "allowWatchBookmarks": "true", "resourceVersion": version, **query}
        asked["timeoutSeconds"] = str(_WATCH_SECONDS)
        timeout = httpx2.Timeout(10, read=_WATCH_SECONDS + 30)
        try:
            async with self._client.stream("GET", path, params=asked, timeout=timeout) as response:
                if response.is_error:
                    await response.aread()
                    _check(response)
                async for line in _lines_of(response):
                    event = json.loads(line)
                    if event["type"] == "ERROR":
                        raise ApiError(event["object"]["code"], event["object"]["message"])
                    yield event["type"], event["object"]
        except (httpx2.HTTPError, ValueError) as error:
            raise self._silence(error) from None

    def _silence(self, error: Exception) -> ApiError:
        return ApiError(0, f"{self._client.base_url} does not answer ({type(error).__name__})")


async def _lines_of(response: httpx2.Response) -> AsyncIterator[bytes]:
    """`aiter_lines` would also break at U+0085 and the like, which JSON has within strings."""
    rest = bytearray()
    async for piece in response.aiter_bytes():
        first, *others = piece.split(b"\n")
        rest += first
        for other in others:
            yield bytes(rest)
            rest[:] = other


def _check(response: httpx2.Response) -> None:
    if response.is_error:
        is_status = response.headers.get("Content-Type") == "application/json"
        message = response.json().get("message") if is_status else response.text.strip()
        raise ApiError(response.status_code, str(message)[:500])


def timestamp(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%SZ}"
