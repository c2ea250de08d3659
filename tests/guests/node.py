"""In a guest: a Kubernetes node, with containerd, a kubelet, kube-proxy and the CNI plugins."""

import json
import socket
import subprocess
import sys
import time
from pathlib import Path

NAME, ADDRESS, GATEWAY, PODS = "guest", "10.0.1.2", "10.0.1.1", "10.244.0.0/24"
#: On the second NIC's network. Anything that connects to the port ends the guest.
EDGE, EDGE_GATEWAY, CLIENTS, END_PORT = "192.0.2.2", "192.0.2.1", "198.51.100.0/24", 9

_SYSTEM = """
mount -t cgroup2 - /sys/fs/cgroup
mount -t bpf - /sys/fs/bpf
mount -t securityfs - /sys/kernel/security
mkdir -p /dev/pts /dev/shm /var/lib/containerd /var/lib/kubelet /var/log/pods /var/lib/lateen
mount -t devpts - /dev/pts
for folder in /run /dev/shm /var/lib/kubelet /var/log/pods; do mount -t tmpfs - $folder; done
modprobe --all virtio_blk ext4 virtio_net br_netfilter veth nf_conntrack
mount /dev/vda /var/lib/containerd
mount --make-rshared /
cp {programs}/usr/bin/* {programs}/conda/bin/coredns /usr/local/bin
cp {programs}/sbin/apparmor_parser /sbin
cp -r {programs}/etc/apparmor {programs}/etc/apparmor.d /etc
cp -r {programs}/usr/share/apparmor-features /usr/share
cp -r {shared}/cache /var/lib/lateen
hostname {name}
ip link set lo up
ip link set eth0 up
ip address add {address}/24 dev eth0
ip route add default via {gateway}
echo 1 > /proc/sys/net/ipv4/ip_forward
examples/edge-node.sh {edge}
"""
_CONTAINERD = """version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{base}"
cni = {{bin_dir = "{plugins}", conf_dir = "/run/node"}}
"""
_NETWORK = {
    "cniVersion": "1.0.0",
    "name": "pods",
    "plugins": [
        {"type": "bridge", "isDefaultGateway": True, "hairpinMode": True}
        | {"ipam": {"type": "host-local", "subnet": PODS}},
        {"type": "portmap", "capabilities": {"portMappings": True}},
    ],
}
_KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
    "authorization": {"mode": "AlwaysAllow"},
    "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
    "clusterDNS": ["10.96.0.10"],
    "clusterDomain": "cluster.local",
    "resolvConf": "",
    "runtimeRequestTimeout": "10m",
    # Its own folder is in memory.
    "localStorageCapacityIsolation": False,
    "evictionHard": {"memory.available": "10Mi"},
    "imageGCHighThresholdPercent": 100,
}


def main(shared, programs, plugins, base):
    places = {"name": NAME, "address": ADDRESS, "gateway": GATEWAY}
    edge = f"{EDGE}/24 {CLIENTS} {EDGE_GATEWAY}"
    script = _SYSTEM.format(shared=shared, programs=programs, edge=edge, **places)
    subprocess.run(["sh", "-ec", script], check=True)
    (own := Path("/run/node")).mkdir()
    (own / "containerd.toml").write_text(_CONTAINERD.format(base=base, plugins=plugins))
    (own / "pods.conflist").write_text(json.dumps(_NETWORK))
    (own / "kubelet.yaml").write_text(json.dumps(_KUBELET))
    subprocess.Popen(["containerd", "--log-level=warn", f"--config={own / 'containerd.toml'}"])
    while not Path("/run/containerd/containerd.sock").exists():
        time.sleep(1)
    account = f"--kubeconfig={shared}/admin.kubeconfig"
    subprocess.Popen(
        ["kubelet", account, f"--config={own / 'kubelet.yaml'}", f"--node-ip={ADDRESS}"]
    )
    subprocess.Popen(["kube-proxy", account, "--proxy-mode=nftables", f"--cluster-cidr={PODS}"])
    socket.create_server((ADDRESS, END_PORT)).accept()
    pods = [*Path("/run/netns").iterdir()]
    show = "filter", "show", "dev", "eth0", "ingress"
    filters = [subprocess.check_output(["tc", "-netns", pod.name, *show]) for pod in pods]
    assert filters and all(b"lateen" in each for each in filters), "the hook is not in each pod"


if __name__ == "__main__":
    main(*sys.argv[1:])
