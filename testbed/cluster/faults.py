"""The lab's faults, and the injection of delay or loss: one way, at a pod, a node or a link."""

import fcntl
import os
import random
import re
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Self

from controlplane.netmon.collector import failures
from controlplane.netmon.collector.paths import DELAY, LOSS
from controlplane.netmon.collector.workloads import link_between
from dataplane import LateenError
from testbed.cluster.network import Network
from testbed.lab.namespaces import Host, start

#: By kind, where a fault can be.
SCOPES = {
    DELAY: ("pod", "node", "link"),
    LOSS: ("pod", "node", "link"),
    failures.OVERLAY: ("node", "link", "cluster"),
    failures.ROUTE: ("node", "link"),
    failures.MTU: ("node", "cluster"),
    failures.SERVICE: ("node", "service"),
    failures.DNS: ("node", "service"),
}
_PROGRAMS = {DELAY: ("vde_plug", "wirefilter"), failures.DNS: ("dnsmasq",)}
_TAP, _LONGEST_MS = "detour", 1000
_FORM = re.compile(r"(delay|loss)[=:](\d{1,9}(?:\.\d{0,9})?|\.\d{1,9})(ms|s|%)")


@dataclass(frozen=True)
class Fault:
    kind: str
    #: Milliseconds, or per cent.
    amount: float = 0

    @classmethod
    def parse(cls, text: str) -> Self | None:
        words = "".join(text.lower().split())
        if words == "none":
            return None
        if words in failures.LAYERS:
            return cls(words)
        if not (match := _FORM.fullmatch(words)) or (match[1] == LOSS) != (match[3] == "%"):
            others = ", ".join(failures.LAYERS)
            raise LateenError(
                f"--fault is like delay=10ms, loss=5%, {others} or none, not `{text}`"
            )
        amount = float(match[2]) * (1000 if match[3] == "s" else 1)
        least, most = (0.01, 100) if match[1] == LOSS else (1, _LONGEST_MS)
        if not least <= amount <= most:
            raise LateenError(
                f"a delay is from 1 ms to {_LONGEST_MS} ms, and loss from 0.01% to 100%"
            )
        return cls(match[1], amount)

    def __str__(self) -> str:
        unit = "%" if self.kind == LOSS else "ms"
        return f"{self.kind}={self.amount:g}{unit}" if self.amount else self.kind

    @property
    def programs(self) -> tuple[str, ...]:
        return _PROGRAMS.get(self.kind, ())


@dataclass(frozen=True)
class Site:
    """The packets that arrive on an interface, and meet an nftables condition."""

    component: str
    host: Host
    interface: str
    condition: str = "meta protocol ip"


def choose(network: Network, scope: str, chance: random.Random) -> Site:
    if scope == "pod":
        pod = chance.choice(network.pods)
        return Site(pod.component, pod.host, "eth0")
    node, other = chance.sample(network.nodes, 2)
    if scope == "node":
        return Site(f"node/{node.name}", network.fabric, node.name)
    link = link_between(node.name, other.name)
    return Site(link, network.fabric, node.name, f"ip daddr {other.address}")


@contextmanager
def injected(fault: Fault, site: Site) -> Iterator[None]:
    with ExitStack() as cleanup:
        action = f"numgen random mod 10000 <= {round(100 * fault.amount) - 1} drop"
        if fault.kind == DELAY:
            _make_detour(site, fault.amount, cleanup)
            action = f'fwd to "{_TAP}"'
        hook = f'type filter hook ingress device "{site.interface}" priority 0'
        rules = f"table netdev fault {{ chain in {{ {hook}; {site.condition} {action}; }}; }}"
        site.host.run(["nft", "-f", "-"], stdin=rules)
        cleanup.callback(_mend, site, fault)
        yield


def _mend(site: Site, fault: Fault) -> None:
    site.host.run(["nft", "delete", "table", "netdev", "fault"])
    if fault.kind == DELAY:
        # So that the packets which are on the detour are not lost.
        time.sleep(0.1 + fault.amount / 1000)


def _make_detour(site: Site, milliseconds: float, cleanup: ExitStack) -> None:
    """What is sent to the tap goes through wirefilter, and then arrives from the tap."""
    host, (back, onward) = site.host, os.pipe()
    with host.netlink() as netlink:
        netlink.link("add", ifname=_TAP, kind="tuntap", mode="tap")
    cleanup.callback(_remove_tap, host)
    host.sysctl(f"ipv6/conf/{_TAP}/disable_ipv6", 1)
    for interfaces in ("all", _TAP):
        host.sysctl(f"ipv4/conf/{interfaces}/rp_filter", 0)
    host.set_link(_TAP, address=host.mac(site.interface).hex(":"), txqlen=10_000, state="up")
    with host.entered():
        plug = start(["vde_plug", f"tap://{_TAP}"], cleanup, stdin=back, stdout=subprocess.PIPE)
        assert plug.stdout is not None
        # Each blocks on writing to the other, so they deadlock if a burst fills both pipes.
        for pipe in (onward, plug.stdout.fileno()):
            fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, 1 << 20)
        command = ["wirefilter", "-d", f"{milliseconds:g}"]
        start(command, cleanup, stdin=plug.stdout, stdout=onward, stderr=subprocess.DEVNULL)
    os.close(back)
    os.close(onward)
    while host.link(_TAP).get_attr("IFLA_OPERSTATE") == "DOWN":
        if plug.poll() is not None:
            raise LateenError("vde_plug cannot open a tap. Delay needs /dev/net/tun.")
        time.sleep(0.01)


def _remove_tap(host: Host) -> None:
    index = host.link(_TAP)["index"]
    with host.netlink() as netlink:
        netlink.link("del", index=index)
