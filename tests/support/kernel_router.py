"""Linux as a router with nftables, in a network namespace of its own that has no way out.

It has two TUN devices and nothing else, and the namespace ends with the process.
"""

import fcntl
import json
import os
import struct
import subprocess
import sys
from contextlib import suppress
from ipaddress import ip_address, ip_network
from pathlib import Path

from tests.support.outside import ROOT, need, need_program

NETWORKS = {"inside": ["10.0.0.0/8", "fd00::/8"], "outside": ["192.0.2.0/24", "2001:db8::/32"]}
# Senders use 64, so this tells a forwarded packet from one that the router made.
FORWARDED_TTL = 63
TUNSETIFF, IFF_TUN, IFF_NO_PI = 0x400454CA, 0x0001, 0x1000


def through_kernel(ruleset, datagrams):
    """For each IP datagram in turn, what the router forwarded, or None."""
    need_program("nft")
    unshare = ["unshare", "--net", *([] if os.geteuid() == 0 else ["--map-root-user"])]
    probe = subprocess.run([*unshare, "nft", "list", "ruleset"], capture_output=True)
    need(probe.returncode == 0 and Path("/dev/net/tun").exists(), "a namespace with nftables")
    done = subprocess.run(
        [*unshare, sys.executable, "-m", __name__],
        input=json.dumps([ruleset, [bytes(datagram).hex() for datagram in datagrams]]),
        capture_output=True,
        text=True,
        timeout=60,
        cwd=ROOT,
    )
    assert done.returncode == 0, done.stderr
    return [text and bytes.fromhex(text) for text in json.loads(done.stdout)]


def _open_devices():
    from pyroute2 import IPRoute

    devices = {}
    with IPRoute() as netlink:
        assert not netlink.get_routes(), "this is not a new namespace"
        for setting in ("ipv4/ip_forward", "ipv6/conf/all/forwarding"):
            Path("/proc/sys/net", setting).write_text("1")
        for name, networks in NETWORKS.items():
            devices[name] = os.open("/dev/net/tun", os.O_RDWR | os.O_NONBLOCK)
            request = struct.pack("16sH22x", name.encode(), IFF_TUN | IFF_NO_PI)
            fcntl.ioctl(devices[name], TUNSETIFF, request)
            (index,) = netlink.link_lookup(ifname=name)
            netlink.link("set", index=index, state="up")
            for network in networks:
                netlink.route("add", dst=network, oif=index)
    return devices


def _route(devices, datagram):
    """A TUN device's packet is routed within the `write`, so there is nothing to wait for."""
    src = ip_address(datagram[12:16] if datagram[0] >> 4 == 4 else datagram[8:24])
    is_inside = any(src in ip_network(network) for network in NETWORKS["inside"])
    os.write(devices["inside" if is_inside else "outside"], datagram)
    forwarded = None
    for device in devices.values():
        with suppress(BlockingIOError):
            while sent := os.read(device, 65536):
                if sent[8 if sent[0] >> 4 == 4 else 7] == FORWARDED_TTL:
                    forwarded = sent.hex()
    return forwarded


if __name__ == "__main__":
    rules, packets = json.load(sys.stdin)
    tunnels = _open_devices()
    subprocess.run(["nft", "-f", "-"], input=rules, text=True, check=True)
    json.dump([_route(tunnels, bytes.fromhex(packet)) for packet in packets], sys.stdout)
