"""A stand-in for Cilium: a program that hands packets straight to pods. A guest runs this too."""

import errno
import socket
import struct
import sys
import tempfile
from pathlib import Path
from unittest.mock import patch

from controlplane.api import netmon_pb2 as pb
from controlplane.netmon.agent import passive
from dataplane.bpf import toolchain
from dataplane.bpf.assembly import Assembly
from dataplane.bpf.bundle import Bundle
from dataplane.bpf.clsact import Filter
from dataplane.bpf.programs import Kind, Link, Point, Program
from dataplane.ports.kernel.rtnetlink import ask, attribute
from testbed.lab.namespaces import Lab

# From linux/bpf.h.
_REDIRECT, _REDIRECT_PEER, _NETKIT_PEER = 23, 155, 55


def redirector(helper, index):
    asm = Assembly()
    asm.finish(asm.helper(helper, index, 0))
    return Program.load("cni", toolchain.compile_text(asm.text()), {}, Kind.TC)


def add_filter(program, index):
    """With another handle than the agent's, which would take this for its own and replace it."""
    with patch("dataplane.bpf.clsact._HANDLE", 1):
        Filter(program, index, Point.TC_INGRESS)


def counted(lab, bundle, kind, *, inside):
    """What the agent sees of a pod's SYN to a client beyond its node, and of the reset."""
    node, pod, client = map(lab.host, ("node", "pod", "client"))
    for host in (node, pod, client):
        # Router solicitations would be counted too.
        host.sysctl("ipv6/conf/default/disable_ipv6", 1)
    lab.connect(node, "uplink", client, "eth0")
    node.add_route("0.0.0.0/0", "uplink")
    if kind == "veth":
        lab.connect(node, "pod", pod, "eth0")
    else:
        add_netkit(node, pod)
        node.set_link("pod", state="up")
        pod.set_link("eth0", state="up")
    for host, own, other, far in ((pod, 1, 2, client), (client, 2, 1, pod)):
        host.add_address("eth0", f"10.244.1.{own}/24")
        host.add_neighbour("eth0", f"10.244.1.{other}", far.mac("eth0"))
    uplink, own = (node.link(name)["index"] for name in ("uplink", "pod"))
    with node.entered(), tempfile.TemporaryDirectory() as folder:
        Path(folder, "pod").symlink_to(pod.path)
        add_filter(redirector(_REDIRECT_PEER, own), uplink)
        if kind == "veth":
            add_filter(redirector(_REDIRECT, uplink), own)
        else:
            lab.cleanup.callback(
                Link.create(redirector(_REDIRECT, uplink), own, _NETKIT_PEER, 0).detach
            )
        watcher = passive.Passive(bundle, Path(folder) if inside else None)
        with pod.entered(), socket.socket() as connection:
            connection.settimeout(10)
            assert connection.connect_ex(("10.244.1.2", 9)) == errno.ECONNREFUSED
        watcher.drain_into(report := pb.Report())
        watcher.close()
    return [(row.sent_packets, row.received_packets) for row in report.traffic]


def add_netkit(node, pod):
    """In its layer-2 mode, by linux/if_link.h. Debian's iproute2 is too old for it."""
    link, number = bytes(16), struct.Struct("I").pack
    peer = link + attribute(3, b"eth0\0") + attribute(28, number(pod.namespace))
    info = attribute(1, b"netkit\0") + attribute(2, attribute(1, peer) + attribute(5, number(0)))
    with node.entered():
        ask(16, link + attribute(3, b"pod\0") + attribute(18, info), 0x400)


if __name__ == "__main__":
    passive.SETTLING = 0
    program, kind = Bundle.decode(Path(sys.argv[1]).read_bytes(), sys.argv[1]), sys.argv[2]
    with Lab() as lab:
        assert counted(lab, program, kind, inside=False) == [(1, 0)] * (kind == "veth")
        assert counted(lab, program, kind, inside=True) == [(1, 1)]
