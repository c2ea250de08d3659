"""Hosts and links. A namespace has no name, so it ends with the last process that holds it."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from ipaddress import ip_interface, ip_network
from pathlib import Path
from typing import Any, Self

from pyroute2 import IPRoute, NetlinkError

from dataplane import LateenError
from dataplane.ports.kernel import netns

_NO_DUPLICATE_DETECTION, _PERMANENT, _ONLINK = 0x02, 0x80, 0x04


class Host:
    def __init__(self, name: str, cleanup: ExitStack) -> None:
        self.name = name
        self._cleanup = cleanup
        with netns.coming_back(), _explained():
            netns.move_to_new()
            self.namespace = os.open(netns.OWN, os.O_RDONLY)
        cleanup.callback(os.close, self.namespace)
        # A new namespace may inherit these from the machine's own.
        for family in ("ipv4", "ipv6"):
            self.sysctl(f"{family}/conf/all/forwarding", 0)
        self.set_link("lo", state="up")

    @property
    def path(self) -> Path:
        """Its namespace, for other processes."""
        return Path(f"/proc/{os.getpid()}/fd/{self.namespace}")

    @contextmanager
    def entered(self) -> Iterator[None]:
        """The sockets and processes that this thread makes meanwhile stay in the host."""
        with netns.coming_back():
            netns.move_to(self.namespace)
            yield

    @contextmanager
    def netlink(self) -> Iterator[Any]:
        with self.entered(), IPRoute() as netlink:
            yield netlink

    def link(self, interface: str) -> Any:
        with self.netlink() as netlink:
            return netlink.link("get", ifname=interface)[0]

    def mac(self, interface: str) -> bytes:
        return bytes.fromhex(self.link(interface).get_attr("IFLA_ADDRESS").replace(":", ""))

    def set_link(self, interface: str, **properties: Any) -> None:
        index = self.link(interface)["index"]
        with self.netlink() as netlink:
            netlink.link("set", index=index, **properties)

    def add_address(self, interface: str, address: str) -> None:
        index, own = self.link(interface)["index"], ip_interface(address)
        place = {"address": str(own.ip), "prefixlen": own.network.prefixlen}
        with self.netlink() as netlink:
            netlink.addr("add", index=index, flags=_NO_DUPLICATE_DETECTION, **place)

    def add_route(
        self, prefix: str, interface: str, via: str | None = None, *, onlink: bool = False
    ) -> None:
        way = {"oif": self.link(interface)["index"]} | ({"gateway": via} if via else {})
        if onlink:
            way["flags"] = _ONLINK
        if not via and ip_network(prefix).version == 4:
            way["scope"] = "link"
        with self.netlink() as netlink:
            netlink.route("replace", dst=prefix, **way)

    def add_neighbour(self, interface: str, address: str, mac: bytes) -> None:
        index = self.link(interface)["index"]
        with self.netlink() as netlink:
            netlink.neigh(
                "replace", ifindex=index, dst=address, lladdr=mac.hex(":"), state=_PERMANENT
            )

    def sysctl(self, setting: str, value: object) -> None:
        """`setting` is under net/. One that this kernel lacks is left out."""
        with self.entered():
            if (path := Path("/proc/sys/net", setting)).exists():
                path.write_text(str(value))

    def start(self, command: Sequence[object], **options: Any) -> "subprocess.Popen[Any]":
        with self.entered():
            return start(command, self._cleanup, **options)

    def run(
        self, command: Sequence[object], timeout: float = 30, stdin: str = "", **options: Any
    ) -> str:
        """Its output, if it succeeds."""
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        process, title = (
            self.start(command, text=True, **pipes, **options),
            f"{command[0]} on {self.name}",
        )
        try:
            output, errors = process.communicate(stdin, timeout)
        except subprocess.TimeoutExpired:
            process.kill()
            raise LateenError(f"{title} did not finish within {timeout:g} s") from None
        if process.returncode:
            raise LateenError(f"{title} failed: {(errors or output).strip()[-500:]}")
        return str(output)


class Lab:
    def __init__(self) -> None:
        self.cleanup = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        # A second Ctrl-C waits until all is cleaned up.
        held = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM})
        try:
            self.cleanup.close()
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, held)

    def host(self, name: str) -> Host:
        return Host(name, self.cleanup)

    def connect(self, first: Host, interface: str, second: Host, peer: str) -> None:
        other_end = {"ifname": peer, "net_ns_fd": second.namespace}
        try:
            with first.netlink() as netlink:
                netlink.link("add", ifname=interface, kind="veth", peer=other_end)
        except NetlinkError as error:
            raise LateenError(f"cannot make a veth pair: {error}. See `lateen doctor`.") from None
        ends = (first, interface), (second, peer)
        for host, name in ends:
            host.set_link(name, state="up")
        # Until the kernel has noticed the carrier, which can take a second, it sends nothing.
        while any(host.link(name).get_attr("IFLA_OPERSTATE") != "UP" for host, name in ends):
            time.sleep(0.01)


def start(command: Sequence[object], cleanup: ExitStack, **options: Any) -> "subprocess.Popen[Any]":
    """It ends with `cleanup`, or with this process, however that ends."""
    options.setdefault("stdin", subprocess.DEVNULL)
    words = ["setpriv", "--pdeathsig", "KILL", *map(str, command)]
    process = cleanup.enter_context(subprocess.Popen(words, start_new_session=True, **options))
    cleanup.callback(process.kill)
    return process


def move_to(namespace: Path) -> None:
    """This thread, for good."""
    with namespace.open() as file, _explained():
        netns.move_to(file.fileno())


def can_make_namespaces() -> bool:
    try:
        with netns.coming_back():
            netns.move_to_new()
    except OSError:
        return False
    return True


def become_root_of_own_namespace() -> None:
    """Without root, run this command again inside a user namespace."""
    if not can_make_namespaces():
        unshare = ["unshare", "--map-root-user", "--net"]
        probe = subprocess.run([*unshare, "unshare", "--net", "true"], capture_output=True)
        if probe.returncode == 0:
            os.execvp(unshare[0], [*unshare, *sys.orig_argv])


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise LateenError(
            f"cannot use a network namespace: {error.strerror}. "
            "A lab needs root, or user namespaces."
        ) from None
