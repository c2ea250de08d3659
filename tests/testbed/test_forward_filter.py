"""The kernel never forwards a deployment's traffic, though it forwards a container's."""

import socket

from testbed.lab import topologies
from testbed.lab.daemon import Daemon
from tests.support.daemons import crash, new_lab
from tests.support.live import connected, socket_in
from tests.support.outside import need_program

SUBNETS = {"client": "10.0.0", "server": "198.51.100", "container": "172.17.0"}
SETTINGS = {"default": "allow", "rules": [{"action": "deny", "dst_port": 23}]}
DOCKER = """
table ip docker {
    chain in {
        type nat hook prerouting priority dstnat
        fib daddr type local tcp dport 81 dnat to 172.17.0.2
    }
    chain out { type nat hook postrouting priority srcnat; ip saddr 172.17.0.0/24 masquerade; }
}
"""


def test_a_routed_firewall_stays_closed_while_ip_forward_is_on():
    need_program("nft")
    with new_lab() as lab:
        network = topologies.routed(lab, SUBNETS)
        middle, (client, server, container) = network.middle, network.ends.values()
        for number, (name, host) in enumerate(network.ends.items()):
            middle.add_address(name, f"fd00:{number}::1/64")
            host.add_address("eth0", f"fd00:{number}::2/64")
            host.add_route("::/0", "eth0", via=f"fd00:{number}::1")
        daemon, ports = Daemon(lab.cleanup, middle), {"inside": "client", "outside": "server"}
        daemon.client.deploy("firewall", "fw", SETTINGS, ports=ports, routed=True)
        middle.sysctl("ipv4/ip_forward", 1)
        middle.sysctl("ipv6/conf/all/forwarding", 1)
        listener = socket_in(lab, server, socket.AF_INET6)
        listener.bind(("", 23))
        listener.listen()

        def gets_through():
            for address in ("::ffff:198.51.100.2", "fd00:1::2"):
                attempt = socket_in(lab, client, socket.AF_INET6)
                attempt.settimeout(0.3)
                if attempt.connect_ex((address, 23)) == 0:
                    return True
                attempt.close()
            return False

        for address in ("198.51.100.2", "fd00:1::2"):
            connected(lab, client, server, address)
        assert not gets_through()
        middle.run(["nft", "flush", "ruleset"])
        assert not gets_through()

        middle.run(["nft", "-f", "-"], stdin=DOCKER)
        connected(lab, client, container, "10.0.0.1", 81)
        assert (
            connected(lab, container, server, "198.51.100.2")[1].getpeername()[0] == "198.51.100.1"
        )

        daemon.process.terminate()
        daemon.process.wait()
        assert not gets_through()
        daemon.start()
        daemon.client.counters("fw")
        crash(daemon)
        assert not gets_through()
        daemon.start()
        daemon.client.remove("fw")
        assert "lateen" not in middle.run(["nft", "list", "ruleset"])
        assert gets_through()
