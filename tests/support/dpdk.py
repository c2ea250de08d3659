"""Deployments on DPDK's virtual devices."""

import shutil
import subprocess

from scapy.utils import RawPcapReader, wrpcap

from tests.support.outside import need


def need_dpdk():
    found = shutil.which("pkg-config") and subprocess.run(["pkg-config", "--exists", "libdpdk"])
    need(found and found.returncode == 0, "DPDK")


def pcap_ports(folder, inside, outside, generation=0):
    """Each is a list of frames for each of its queues. Return the ports, and a reader of each."""
    ports, outputs = {}, []
    for number, (role, queues) in enumerate({"inside": inside, "outside": outside}.items()):
        arguments = []
        outputs.append([folder / f"{role}-{generation}-{q}-out.pcap" for q in range(len(queues))])
        for queue, (frames, output) in enumerate(zip(queues, outputs[-1], strict=True)):
            wrpcap(str(source := folder / f"{role}-{generation}-{queue}.pcap"), frames, linktype=1)
            arguments += f"rx_pcap={source}", f"tx_pcap={output}"
        ports[role] = ",".join((f"dpdk:net_pcap{2 * generation + number}", *arguments))

    def sent_by(number):
        queues = []
        for path in outputs[number]:
            if path.stat().st_size:
                with RawPcapReader(str(path)) as reader:
                    queues.append([frame for frame, _ in reader])
        return queues

    return ports, sent_by
