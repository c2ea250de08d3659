"""The monitor in a cluster of namespaces, under its own accounts on a real API server."""

import json
import random
import re
import subprocess
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.request import ProxyHandler, build_opener

import pytest

from controlplane.kubernetes import certificates
from controlplane.netmon import COLLECTOR_PORT
from dataplane import LateenError
from testbed.cluster import faults, objects
from testbed.cluster.cluster import LATEEN, WEB, tls_flags
from testbed.cluster.faults import Fault
from testbed.cluster.network import CONTROL, Network
from testbed.lab import programs
from testbed.lab.namespaces import Lab
from tests.support.browsers import chromium
from tests.support.clusters import new_cluster
from tests.support.daemons import eventually
from tests.support.outside import ROOT, lateen_error, lateen_json, need_bpf, need_program


@pytest.fixture(scope="module")
def cluster():
    with new_cluster((2, 1, 1)) as cluster:
        cluster.wait_until_learnt()
        yield cluster


def active(state):
    return [(each["component"], each["kind"]) for each in state["findings"] if not each["end"]]


def get(cluster, path):
    with cluster.network.control.entered(), build_opener(ProxyHandler({})).open(WEB + path) as page:
        return page.read()


def sent(state, workload, peer):
    pairs = (p for p in state["workloads"] if (p["workload"], p["peer"]) == (workload, peer))
    return sum(pair["sent_packets"] for pair in pairs)


def ping(pod, address, count=3):
    with suppress(LateenError):
        pod.host.run(["ping", "-c", count, "-i", 0.01, "-W", 0.1, address])


def test_a_finding_shows_everywhere_and_then_clears(cluster):
    pod, control = cluster.network.pods[1], cluster.network.control
    service = {"selector": {objects.NAME: "smf"}, "ports": [{"port": 80}]}
    meta = {"name": "sessions", "namespace": "default"}
    cluster.api.register({"kind": "Service", "metadata": meta, "spec": service})

    def reasons():
        events = json.loads(
            cluster.api.kubectl("events", "-ndefault", "--for", f"pod/{pod.host.name}", "-ojson")
        )
        return sorted(event["reason"] for event in events["items"])

    with faults.injected(Fault("delay", 10), faults.Site(pod.component, pod.host, "eth0")):
        assert active(cluster.wait_for(active)) == [(pod.component, "delay")]
        shown = control.run([*LATEEN, "monitor"])
        assert re.search(rf"{pod.component} +delay .* ms.*service sessions, node node-1", shown)
        content, scrape = get(cluster, "/"), get(cluster, "/metrics")
    assert cluster.wait_for(lambda state: not active(state))
    eventually(lambda: reasons() == ["NetworkDelay", "NetworkRecovered"])

    need_program("promtool")
    subprocess.run(["promtool", "check", "metrics"], input=scrape, check=True)
    assert f'finding{{component="{pod.component}",kind="delay"}} 1'.encode() in scrape
    assert b"10.244." not in scrape
    shipped = "".join(
        (ROOT / "packaging" / f).read_text() for f in ("alerts.yaml", "dashboard.json")
    )
    for name in set(re.findall(r"lateen_netmon_\w+", shipped)):
        assert f"# TYPE {name} ".encode() in scrape

    with chromium() as browser:
        page = browser.new_context(offline=True).new_page()
        page.set_content(content.decode())
        assert pod.component in page.inner_text("#findings")
        assert page.locator("#matrix td.well").count() == 8
        # wirefilter can be up to a millisecond early.
        assert float(page.inner_text("#matrix td.delay").split()[0]) >= 9
        assert page.locator("#timeline .bar.delay").first.bounding_box()["width"] > 0


@pytest.mark.parametrize("scope", ["node", "link"])
def test_loss_is_put_down_to_the_right_component(cluster, scope):
    site = faults.choose(cluster.network, scope, random.Random(1))
    cluster.wait_until_learnt()
    with faults.injected(Fault("loss", 10), site):
        assert active(cluster.wait_for(active)) == [(site.component, "loss")]


def test_traffic_is_named_across_nodes_and_within_one(cluster):
    amf, smf, far, _ = cluster.network.pods
    programs.serve_http(far.host, 80, cluster.cleanup)
    programs.curl(smf.host, f"http://{far.address}/")
    ping(amf, smf.address)
    state = cluster.wait_for(lambda s: sent(s, "smf", "amf") > 3 and sent(s, "amf", "smf") > 3)
    assert any(pair["round_trips"] for pair in state["workloads"])


def test_a_new_pod_is_watched_and_a_reused_address_is_the_new_owners(cluster):
    node, amf = cluster.network.nodes[2], cluster.network.pods[0]
    pod = cluster.network.add_pod(node)
    pod.item = objects.pod("first", "a", node.name, pod.address)
    cluster.api.register(pod.item)
    assert cluster.wait_for(lambda s: any("first" in path["component"] for path in s["paths"]))
    ping(pod, amf.address)
    assert cluster.wait_for(lambda state: sent(state, "first", "amf") == 3)
    cluster.api.process.kill()
    cluster.api.process.wait()
    cluster.api.start()
    cluster.api.wait()
    cluster.api.remove(pod.item)
    cluster.api.register(objects.pod("second", "a", node.name, pod.address))
    assert cluster.wait_for(lambda s: any("second" in path["component"] for path in s["paths"]))
    ping(pod, amf.address, 2)
    assert sent(cluster.wait_for(lambda s: sent(s, "second", "amf") == 2), "first", "amf") == 3


def test_agents_buffer_while_the_collector_is_away_and_a_dead_one_is_a_finding(cluster):
    smf = cluster.network.pods[1]
    cluster.collector.terminate()
    assert cluster.collector.wait() == 0
    ping(smf, "198.51.100.1", 7)
    eventually(lambda: "keeping reports" in cluster.log_of("node-1").splitlines()[-1])
    cluster.start_collector()
    assert cluster.wait_for(lambda state: sent(state, "smf", "") == 7)
    cluster.wait_until_learnt()
    cluster.agents["node-2"].kill()
    assert active(cluster.wait_for(active)) == [("node/node-2", "silent")]
    cluster.start_agent(cluster.network.nodes[1])
    assert len(cluster.wait_for(lambda state: not active(state))["findings"]) == 1


def test_an_agent_from_another_authority_is_refused(cluster, tmp_path):
    tls = certificates.store(
        certificates.issue([CONTROL])[1] | {"ca.crt": cluster.agents_tls.ca.read_bytes()}, tmp_path
    )
    command = [LATEEN[0], "-m", "controlplane.netmon.agent", "--node=node-1", *tls_flags(tls)]
    # It has no right to BPF either, and so only probes.
    command = ["setpriv", "--bounding-set=-bpf,-perfmon,-sys_admin", *command]
    agent = cluster.start(
        "stranger", cluster.network.fabric, [*command, f"--collector={CONTROL}:{COLLECTOR_PORT}"]
    )
    eventually(lambda: "keeping reports" in cluster.log_of("stranger"))
    tls.key.write_text("damaged")
    eventually(lambda: "not a certificate and its" in cluster.log_of("stranger"))
    agent.terminate()
    assert (agent.wait(), "Probing only" in cluster.log_of("stranger")) == (0, True)
    assert "Reporting" not in cluster.log_of("stranger")


@pytest.mark.parametrize(
    ("account", "verb", "resource"),
    [
        ("agent", "list", "pods"),
        ("collector", "list", "secrets"),
        ("collector", "create", "pods"),
        ("node", "get", "secrets"),
        ("node", "update", "networkfunctions"),
    ],
)
def test_accounts_have_no_more_rights_than_they_need(cluster, account, verb, resource):
    def is_allowed(user):
        group = "lateen.dev" * (resource == "networkfunctions")
        asked = {"namespace": "lateen", "verb": verb, "resource": resource, "group": group}
        spec = {"resourceAttributes": asked} | user
        path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
        return cluster.api.call("POST", path, {"spec": spec})["status"]["allowed"]

    assert is_allowed({"groups": ["system:masters"]})
    assert not is_allowed({"user": f"system:serviceaccount:lateen:lateen-{account}"})


def test_the_alert_rules_fire_for_a_lasting_fault():
    need_program("promtool")
    subprocess.run(["promtool", "test", "rules", ROOT / "tests/testbed/alerts.yaml"], check=True)


def test_the_lab_works_without_an_api_server(monkeypatch, tmp_path):
    need_bpf()
    need_program("nft")
    monkeypatch.setenv("PATH", "/usr/sbin:/usr/bin:/sbin:/bin")
    result = lateen_json("lab", "netmon", "--fault", "Loss = 20%", "--on", "Pod")
    assert [(f["component"], f["kind"]) for f in result["findings"]] == [
        (result["injected"], "loss")
    ]


def test_the_labs_delay_outlasts_a_burst():
    need_bpf()
    need_program("wirefilter")
    with Lab() as lab:
        network = Network(lab)
        sender, _ = (network.plug_in(lab.host(name), n) for n, name in enumerate("ab", 1))
        with faults.injected(Fault("delay", 10), faults.Site("a", network.fabric, "a")):
            sender.run(["ping", "-f", "-c3000", "-l400", "-s1400", "10.0.2.2"])
            assert programs.ping(sender, "10.0.2.2", 2)["answered"] == 2


def test_mistakes_are_named():
    assert "like delay=10ms" in lateen_error("lab", "netmon", "--fault", "loss=5ms")
    assert "kubeconfig" in lateen_error("collector", "--kubeconfig", ROOT / "README.md")
    with HTTPServer(("127.0.0.1", 0), BaseHTTPRequestHandler) as other:
        threading.Thread(target=other.handle_request).start()
        assert "port-forward" in lateen_error("monitor", "--url", f"127.0.0.1:{other.server_port}")
