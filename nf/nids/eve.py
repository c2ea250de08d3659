"""Alerts in Suricata's EVE JSON form."""

import json
from pathlib import Path
from typing import Any

from lateen import LateenError, Protocol
from nf.nids.alerts import KINDS, Alert, date_of
from nf.nids.rules import WITH_PORTS

#: Signatures from here on are for local use.
_FIRST_SIGNATURE = 1_900_000
# Suricata's own names, and its classification `attempted-dos`.
_PROTOCOLS = {p.value: p.name for p in Protocol if p.name not in ("IPIP", "IPV6")} | {
    Protocol.ICMPV6: "IPv6-ICMP"
}
_CATEGORY, _SEVERITY = "Attempted Denial of Service", 2


def append(path: str, alerts: list[Alert]) -> None:
    """It opens the file each time, so logrotate needs to send no signal."""
    try:
        with Path(path).expanduser().open("a") as file:
            file.writelines(json.dumps(record_of(alert)) + "\n" for alert in alerts)
    except OSError as error:
        raise LateenError(f"cannot write {path}: {error.strerror}") from None


def record_of(alert: Alert) -> dict[str, Any]:
    has_ports = alert.protocol in WITH_PORTS
    return {
        "timestamp": f"{date_of(alert.last):%Y-%m-%dT%H:%M:%S.%f%z}",
        "event_type": "alert",
        "src_ip": alert.source,
        "dest_ip": alert.victim.partition("/")[0],
        **({"src_port": alert.src_port, "dest_port": alert.dst_port} if has_ports else {}),
        "proto": _PROTOCOLS.get(alert.protocol, f"{alert.protocol:03}"),
        "alert": {
            "action": "blocked" if alert.is_blocked else "allowed",
            "gid": 1,
            "signature_id": _FIRST_SIGNATURE + KINDS.index(alert.kind) + 1,
            "rev": 1,
            "signature": f"LATEEN DOS {alert.kind}",
            "category": _CATEGORY,
            "severity": _SEVERITY,
        },
        "lateen": {
            "victim": alert.victim,
            "score": alert.score,
            "threshold": alert.threshold,
            "sources": alert.sources,
            "standouts": [feature._asdict() for feature in alert.top_features],
        },
    }
