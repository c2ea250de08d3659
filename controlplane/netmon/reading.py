"""A collector's state, as people read it."""

import json
from http.client import HTTPException
from typing import Any
from urllib.request import ProxyHandler, build_opener

from controlplane.netmon import WEB_PORT
from dataplane.errors import LateenError

VERSION = 1
State = dict[str, Any]


def state_at(url: str) -> State:
    whole = url.strip().rstrip("/") if "://" in url else f"http://{url.strip().rstrip('/')}"
    try:
        with build_opener(ProxyHandler({})).open(f"{whole}/state", timeout=10) as response:
            state: State = json.load(response)
        version = state["lateen"]
    except (OSError, ValueError, HTTPException, LookupError, TypeError):
        raise LateenError(
            f"no collector answers at {url}. To reach a cluster's, run "
            f"`kubectl -n lateen port-forward service/lateen-collector {WEB_PORT}`."
        ) from None
    if version != VERSION:
        raise LateenError(f"that collector has format {version}, and this Lateen reads {VERSION}")
    return state


def workload_rows(state: State) -> list[dict[str, Any]]:
    """The busiest first."""
    pairs = sorted(state["workloads"], key=lambda p: -p["sent_bytes"] - p["received_bytes"])
    return list(map(_row, pairs))


def _row(pair: dict[str, Any]) -> dict[str, Any]:
    peer = "/".join(filter(None, (pair["peer_namespace"], pair["peer"])))
    mean = pair["round_trip_ns"] / 1e6 / max(pair["round_trips"], 1)
    return {
        "workload": "/".join(filter(None, (pair["namespace"], pair["workload"]))),
        "peer": peer if pair["peer_kind"] == "workload" else f"{pair['peer_kind']} {peer}".strip(),
        "bytes sent": pair["sent_bytes"],
        "received": pair["received_bytes"],
        "mean round trip": f"{mean:.2f} ms" if pair["round_trips"] else "",
        "retransmissions": pair["retransmissions"],
        "resets": pair["resets"],
    }
