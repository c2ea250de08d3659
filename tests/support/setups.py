"""The library's NFs, set up so that `random_packets` reaches their paths and fills their tables."""

from typing import NamedTuple

from dataplane.loading.configured import ConfiguredNf


class Setup(NamedTuple):
    settings: dict
    drops: set


def services(**extra):
    return [
        {"vip": vip, "port": port, "protocol": protocol, "backends": backends, **extra}
        for vip, backends in (
            ("203.0.113.1", ["10.0.0.1", "10.0.0.2"]),
            ("2001:db8:1::80", ["2001:db8::1", "2001:db8::2"]),
        )
        for port in (53, 80, 1024)
        for protocol in ("tcp", "udp", "sctp")
    ]


BRIEF = {"connections": 8, "udp_timeout": "2s", "tcp_transitory_timeout": "50ms"}
MODES = ["dnat", "ipip", "gue", "dnat"]
RULES = [
    {"action": "deny", "dst_port": [53, "2000-3000"]},
    {"action": "allow", "src": ["10.0.0.0/8", "2001:db8::/64"]},
    {"action": "allow", "dst": "203.0.113.0/24", "protocol": ["udp", "icmp"]},
]
UNFOLLOWED = "fragment cannot be followed"

SETUPS = {
    "lb": Setup(
        {"services": [s | {"mode": MODES[n % 4]} for n, s in enumerate(services())], **BRIEF},
        {UNFOLLOWED},
    ),
    "natlb": Setup(
        {"services": services(), "source": "203.0.113.2", "ports": "1025", **BRIEF},
        {"ports exhausted", "no connection", UNFOLLOWED},
    ),
    "firewall": Setup(
        {"rules": RULES, **BRIEF},
        {"denied", "invalid", "malformed", "table full", "unrelated to any connection", UNFOLLOWED},
    ),
    "limiter": Setup({"rate": 2, "buckets": 9}, {"over rate", "table full"}),
    "sketch": Setup({"depth": 3, "width": 50, "top": 5, "unit": "bytes"}, set()),
    "firewall,natlb": Setup(
        {"rules": RULES, "services": services()[:9], "source": "203.0.113.2"},
        {"denied", "no connection"},
    ),
}


def make(name, **settings):
    return ConfiguredNf(name, SETUPS[name].settings | settings).build()
