"""NetworkFunction resources and watches, on a real API server."""

import asyncio
import json
import subprocess

import pytest
import yaml

from controlplane.kubernetes.api import Api
from controlplane.kubernetes.controller import RESOURCES
from controlplane.kubernetes.resources import range_of
from dataplane import LateenError
from testbed.cluster import objects
from testbed.lab import programs
from tests.support.clusters import new_cluster
from tests.support.daemons import NAT, crash, eventually
from tests.support.outside import ROOT, need_program
from tests.support.packets import tcp, udp

SLICES = "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices"
VIP = "203.0.113.80"


@pytest.fixture(scope="module")
def cluster():
    with new_cluster((1, 1)) as cluster:
        cluster.daemons = [cluster.start_daemon(node) for node in cluster.network.nodes]
        cluster.clients = [daemon.client for daemon in cluster.daemons]
        yield cluster


@pytest.fixture
def api(cluster):
    yield cluster.api
    cluster.api.call("DELETE", RESOURCES)
    eventually(lambda: not any(client.deployments() for client in cluster.clients))


def create(api, **spec):
    head = {"apiVersion": "lateen.dev/v1alpha1", "kind": "NetworkFunction"}
    api.call("POST", RESOURCES, head | {"metadata": {"name": "edge"}, "spec": spec})


def status_when(api, reason, name="edge"):
    def status():
        resource = api.call("GET", f"{RESOURCES}/{name}")
        (last,) = resource.get("status", {}).get("conditions", [{}])
        is_current = last.get("observedGeneration") == resource["metadata"]["generation"]
        return is_current and last["reason"] == reason and resource["status"]

    return eventually(status, 240)


def through(client, packets):
    (deployment,) = client.deployments()
    return client.inject(deployment.name, packets)


def test_nodes_share_out_the_nats_ports(cluster, api):
    create(api, nf="nat", settings=NAT, natShares=2)
    claims = [node["natPorts"] for node in status_when(api, "Deployed")["nodes"]]
    assert sorted(claims) == ["1-32767", "32768-65535"]
    packets = [udp((f"10.0.0.{n}", 500 * n), ("198.18.0.1", 53)) for n in range(1, 60)]
    for client, claim in zip(cluster.clients, claims, strict=True):
        first, last = map(int, claim.split("-"))
        assert all(
            first <= int.from_bytes(r.frame[34:36]) <= last for r in through(client, packets)
        )
    crash(down := cluster.daemons[0])
    api.call("PATCH", f"{RESOURCES}/edge", {"spec": {"natShares": 4}})

    def claims_once_both_have_seen_it():
        nodes = status_when(api, "Failed")["nodes"]
        is_current = [node["generation"] for node in nodes] == [2, 2] and nodes[1]["ready"]
        return is_current and [node.get("natPorts") for node in nodes]

    kept, new = eventually(claims_once_both_have_seen_it)
    assert kept == claims[0]
    assert not {*range_of(kept)} & {*range_of(new)}
    down.start()
    selector = {"nodeSelector": {"kubernetes.io/hostname": "node-2"}}
    api.call("PATCH", f"{RESOURCES}/edge", {"spec": selector})
    eventually(lambda: len(status_when(api, "Deployed")["nodes"]) == 1)
    assert [len(client.deployments()) for client in cluster.clients] == [0, 1]
    assert "1 of 1 nodes run it" in api.kubectl("get", "nf")


def test_nodes_that_have_no_daemon_hold_nothing_up(api):
    tainted, windows = objects.node("master", "192.0.2.8"), objects.node("win", "192.0.2.9")
    tainted["spec"] = {
        "taints": [{"key": "node-role.kubernetes.io/master", "effect": "NoSchedule"}]
    }
    windows["metadata"]["labels"]["kubernetes.io/os"] = "windows"
    # JSON leaves this as it is, and Unicode ends a line with it.
    windows["metadata"]["annotations"] = {"note": "one\u0085line"}
    late = objects.node("late", "192.0.2.10")
    for node in (tainted, windows, late):
        api.register(node)
    create(api, nf="passthrough")
    eventually(lambda: "2 of 3" in status_when(api, "Deploying")["conditions"][0]["message"])
    api.remove(late)
    assert status_when(api, "Deployed")["conditions"][0]["message"] == "2 of 2 nodes run it"
    for node in (tainted, windows):
        api.remove(node)


def edge_client(cluster, node):
    """It is on the link of the node's eth1, with a second address that is beyond that link."""
    client = cluster.lab.host("client")
    cluster.lab.connect(node.host, "eth1", client, "eth0")
    for address in ("198.51.100.2/32", "192.0.2.1/24"):
        client.add_address("eth0", address)
    client.add_route(f"{VIP}/32", "eth0", via="192.0.2.2")
    node.host.run([ROOT / "examples/edge-node.sh", "192.0.2.2/24", "198.51.100.0/24", "192.0.2.1"])
    cluster.api.kubectl("label", "node", node.name, "role=edge")
    return client


def test_the_manuals_lb_reaches_pods_on_every_node_and_follows_endpoints(cluster, api):
    pods = cluster.network.pods

    def endpoints(*ready):
        listed = ({"addresses": [p.address], "conditions": {"ready": p in ready}} for p in pods)
        return {"endpoints": [*listed]}

    def servers(client):
        urls = [f"http://{VIP}/"] * 24
        found = client.run(
            [*programs.CURL, "--interface", "198.51.100.2", "-m5", "-w", "\n", *urls], 60
        )
        return {line.split()[0] for line in found.splitlines()}

    clients = [edge_client(cluster, node) for node in cluster.network.nodes]
    for pod in pods:
        programs.serve_http(pod.host, 8080, cluster.cleanup)
    meta = {"name": "web-1", "labels": {"kubernetes.io/service-name": "web"}}
    head = {"metadata": meta, "addressType": "IPv4", "ports": [{"port": 8080}]}
    api.call("POST", SLICES, head | endpoints(*pods))
    api.kubectl("apply", "-f", ROOT / "examples/networkfunction.yaml")
    status_when(api, "Deployed", "web")
    syns = [tcp(("192.0.2.9", 1000 + number), (VIP, 80), "S") for number in range(40)]
    one, other = ([r.frame[30:34] for r in through(client, syns)] for client in cluster.clients)
    assert one == other
    for client in clients:
        assert servers(client) == {pod.host.name for pod in pods}
    api.call("PATCH", f"{SLICES}/web-1", endpoints(pods[1]))
    eventually(lambda: servers(clients[0]) == {pods[1].host.name})


@pytest.mark.parametrize(
    ("spec", "problem"),
    [
        ({"nf": "nta"}, "Did you mean `nat`?"),
        ({"nf": "nat", "settings": {"public": "nowhere"}}, "public"),
        ({"nf": "nids", "settings": {"EVE": "/etc/passwd"}}, "names a file on the node"),
        ({"nf": "nids", "settings": {"model": "/etc/passwd"}}, "names a file on the node"),
    ],
)
def test_a_mistake_is_in_the_status(api, spec, problem):
    create(api, **spec)
    assert problem in status_when(api, "Failed")["conditions"][0]["message"]


def test_a_resource_cannot_carry_code(api):
    with pytest.raises(LateenError, match="should match"):
        create(api, nf="/tmp/mine.py")
    manifest = {"apiVersion": "lateen.dev/v1alpha1", "kind": "NetworkFunction"}
    manifest |= {"metadata": {"name": "edge"}, "spec": {"nf": "nat", "source": "import os"}}
    with pytest.raises(LateenError, match="unknown field"):
        api.kubectl("apply", "-f-", stdin=json.dumps(manifest))


def test_a_watch_survives_an_expired_version(cluster, api):
    """While the watcher is held up, the server restarts and etcd forgets its history."""
    old, new = (objects.pod("job", name, "node-1", "10.244.1.9") for name in "ab")
    api.register(old)
    names = {}

    async def watch():
        def change(uid, item):
            names[uid] = item and item["metadata"]["name"]

        jobs = {"labelSelector": f"{objects.NAME}=job"}
        mirror = Api(api.admin).mirror("/api/v1/pods", change, asyncio.Event(), jobs)
        task = asyncio.create_task(mirror)
        while not names:
            await asyncio.sleep(0.05)
        api.process.kill()
        api.process.wait()
        api.start()
        api.wait()
        api.remove(old)
        revision = {"revision": api.register(new)["metadata"]["resourceVersion"]}
        compaction = "http://127.0.0.1:2379/v3/kv/compaction"
        api.host.run(["curl", "-sSf", "--noproxy", "*", "-d", json.dumps(revision), compaction])
        while list(names.values()) != [None, "job-b"]:
            await asyncio.sleep(0.05)
        assert not task.done()

    with api.host.entered():
        asyncio.run(asyncio.wait_for(watch(), 120))


def test_the_manifests_are_the_charts_which_installs_elsewhere_too(api, tmp_path):
    need_program("helm")
    subprocess.run(["make", "manifests", f"MANIFESTS_OUT={tmp_path / 'all'}"], cwd=ROOT, check=True)
    committed = ROOT / "packaging/kubernetes/lateen.yaml"
    assert [*yaml.safe_load_all((tmp_path / "all").read_text())] == [
        *yaml.safe_load_all(committed.read_text())
    ]
    values = "image=own/lateen:1,daemon.tolerations[0].operator=Exists"
    command = "helm", "template", ROOT / "packaging/helm", "--namespace=default", "--set", values
    rendered = subprocess.check_output(command, text=True)
    applied = api.kubectl(
        "apply", "--dry-run=server", "--validate=strict", "-oyaml", "-f-", stdin=rendered
    )
    assert "lateen-collector.default.svc" in applied
    assert (applied.count("image: own/lateen:1"), "namespace: lateen" in rendered) == (
        5,
        False,
    )
