"""The agent's hook on a kernel without tcx. A guest runs this too."""

import socket
import sys
from pathlib import Path

from controlplane.api import netmon_pb2 as pb
from controlplane.netmon.agent.passive import Passive
from dataplane.bpf.bundle import Bundle
from testbed.lab import topologies
from testbed.lab.namespaces import Lab


def check_clsact(lab, bundle):
    network = topologies.routed(lab, {"pod": "10.244.1"}, quiet=True)
    node = network.middle
    with node.entered():
        # As after an agent that was killed.
        Passive(bundle)
        passive = Passive(bundle)
    with network.ends["pod"].entered(), socket.socket() as client:
        assert client.connect_ex(("10.244.1.1", 9))
    passive.drain_into(report := pb.Report())
    assert [(row.sent_packets, row.received_packets, row.resets) for row in report.traffic] == [
        (1, 1, 1)
    ]
    show = "tc filter show dev pod ingress".split()
    assert node.run(show).count("direct-action") == 1
    with node.entered():
        passive.close()
    assert "lateen" not in node.run(show)


if __name__ == "__main__":
    with Lab() as lab:
        check_clsact(lab, Bundle.decode(Path(sys.argv[1]).read_bytes(), sys.argv[1]))
