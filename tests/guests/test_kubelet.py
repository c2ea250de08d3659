"""The images and the chart, installed as the manual says, on a node that is a guest."""

import json
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from urllib.request import ProxyHandler, build_opener

import pytest

from dataplane import LateenError
from testbed.cluster import apiserver, cni
from testbed.cluster.cluster import LATEEN
from testbed.cluster.network import CONTROL, Network
from testbed.lab import programs
from tests.guests import debian, images, node, qemu
from tests.support.daemons import new_lab
from tests.support.outside import ROOT, lateen_json, need, need_program

pytestmark = pytest.mark.thorough
VIP, MINUTES = "203.0.113.80", 30
#: Unlike the lab's usual server, this one has a controller manager and a kubelet.
OPTIONS = {
    "disable-admission-plugins": "",
    "endpoint-reconciler-type": "lease",
    "kubelet-preferred-address-types": "InternalIP",
}


def patiently(condition, minutes=10):
    deadline, problem = time.monotonic() + 60 * minutes, None
    while time.monotonic() < deadline:
        try:
            if result := condition():
                return result
        except (LateenError, OSError) as error:
            problem = error
        time.sleep(3)
    pytest.fail(f"not within {minutes} minutes: {problem}")


@contextmanager
def booted(lab, folder):
    """It gives the API server, and a client beyond the node's second NIC."""
    network, client = Network(lab), lab.host("client")
    api = apiserver.ApiServer(network.control, CONTROL, folder, OPTIONS)
    devices = ["-drive", f"file={images.disk_with(folder)},if=virtio,format=raw,cache=unsafe"]
    api.wait()
    own = f"--kubeconfig={api.admin}", "--leader-elect=false", "--secure-port=0"
    keys = f"--root-ca-file={api.tls.ca}", f"--service-account-private-key-file={api.tls.key}"
    api.run("kube-controller-manager", [*own, *keys, "--node-monitor-grace-period=10m"])
    api.run("kube-scheduler", own)
    for tap, address in (("node", node.GATEWAY), ("edge", node.EDGE_GATEWAY)):
        network.fabric.run(["ip", "tuntap", "add", tap, "mode", "tap"])
        network.fabric.set_link(tap, state="up")
        network.fabric.add_address(tap, f"{address}/24")
        devices += "-netdev", f"tap,id={tap},ifname={tap},script=no,downscript=no"
        devices += "-device", f"virtio-net-pci,netdev={tap},romfile="
    network.fabric.add_route(f"{VIP}/32", "edge", via=node.EDGE)
    network.fabric.add_route(node.PODS, "node", via=node.ADDRESS)
    lab.connect(network.fabric, "client", client, "eth0")
    network.fabric.add_address("client", "198.51.100.1/24")
    client.add_address("eth0", "198.51.100.2/24")
    client.add_route("0.0.0.0/0", "eth0", via="198.51.100.1")
    script = "-m", "tests.guests.node", folder, debian.node_programs(), cni.plugins(), images.BASE
    with ThreadPoolExecutor(1) as thread:
        options = {"devices": devices, "host": network.fabric, "minutes": MINUTES}
        guest = thread.submit(qemu.run, "6.1", script, folder, **options)
        try:
            patiently(lambda: guest.done() or node.NAME in api.kubectl("get", "nodes"), 20)
            assert not guest.done()
            yield api, client
        finally:
            with suppress(LateenError):
                print(api.kubectl("get", "pods,events,nf", "--all-namespaces"))
                print(
                    api.kubectl("logs", "-nlateen", "-lapp.kubernetes.io/name", "--all-containers")
                )
            with suppress(OSError), network.fabric.entered():
                socket.create_connection((node.ADDRESS, node.END_PORT), 10).close()
            guest.result()


def install(api):
    api.kubectl("apply", "-f", ROOT / "tests/guests/workloads.yaml")
    api.kubectl("apply", "-f", ROOT / "packaging/kubernetes/namespace.yaml")
    chart = "lateen", ROOT / "packaging/helm", "--namespace=lateen", f"--kubeconfig={api.admin}"
    values = f"--set=image={images.WHOLE},agent.image={images.AGENT}"
    api.host.run(["env", "NO_PROXY=*", "helm", "install", *chart, values], 120)


def containers(api):
    pods = api.call("GET", "/api/v1/namespaces/lateen/pods")["items"]
    return {
        each["name"]: each for pod in pods for each in pod["status"].get("containerStatuses", ())
    }


def test_the_chart_monitors_and_forwards_on_a_real_node(tmp_path):
    for program in (*apiserver.PROGRAMS, "kubelet", "kube-proxy", "helm", "micromamba", "iptables"):
        need_program(program)
    need(cni.plugins(), "the CNI plugins")
    sizes = images.build(tmp_path)
    print(sizes)
    assert sizes[images.AGENT] - sizes[images.BASE] < 40 << 20
    ports = "--port=outside=eth1", "--port=inside=lateen0"
    service = f"services=[{{vip: {VIP}, port: 80, backends: ['10.244.0.9:8080']}}]"
    built = "--cpu", qemu.family_of("6.1"), "-o", tmp_path / "cache"
    lateen_json("build", "lb", "--set", service, *ports, *built)

    with new_lab() as lab, booted(lab, tmp_path) as (api, client):
        install(api)
        patiently(lambda: sum(each["ready"] for each in containers(api).values()) == 5, 20)
        forwarding = "-nlateen", "port-forward", "service/lateen-collector", 9645
        api.host.start(["env", "NO_PROXY=*", "kubectl", f"--kubeconfig={api.admin}", *forwarding])

        def state():
            return json.loads(api.host.run([*LATEEN, "monitor", "--json"]))

        def findings():
            return {(each["component"], each["kind"]) for each in state()["findings"]}

        patiently(lambda: state()["agents"]["reporting"] == 1)
        api.kubectl("label", "node", node.NAME, "role=edge")
        api.kubectl("apply", "-f", ROOT / "examples/networkfunction.yaml")
        patiently(lambda: "etc/" in client.run([*programs.CURL, "-m", 10, f"http://{VIP}/"]))
        patiently(lambda: "1 of 1 nodes run it" in api.kubectl("get", "nf"))
        patiently(
            lambda: any(p["workload"] == "web" and p["round_trips"] for p in state()["workloads"])
        )
        with api.host.entered():
            scrape = build_opener(ProxyHandler({})).open(f"http://{node.ADDRESS}:9641/metrics")
        assert b'lateen_deployment_up{deployment="k8s-web-' in scrape.read()

        # Under the profile that the runtime gives it, as the daemon is not.
        shown = "exec", "-nlateen", "daemonset/lateen-agent", "--", "cat", "/proc/1/attr/current"
        assert "(enforce)" in api.kubectl(*shown)
        pinning = "mkdir", "/sys/fs/bpf/test"
        api.kubectl("exec", "-nlateen", "daemonset/lateen-node", "-cdaemon", "--", *pinning)

        assert {kind for _, kind in findings()} <= {"delay"}
        api.kubectl("scale", "-nkube-system", "deployment/kube-dns", "--replicas=0")
        patiently(lambda: ("service/kube-system/kube-dns", "dns") in findings())
        patiently(lambda: "NetworkDNSFailing" in api.kubectl("events", "-nkube-system"))

        log = api.kubectl("logs", "-nlateen", "daemonset/lateen-agent")
        assert f"Reporting to {node.ADDRESS}:9643" in log
        assert not any(text in log for text in ("Probing only", "outside alone", "not counted"))
        assert not any(each["restartCount"] for each in containers(api).values())
        # The guest looks into each pod at its end, so none may be ending then.
        patiently(lambda: "kube-dns" not in api.kubectl("get", "pods", "-nkube-system"))
