"""Deployments without ports, through the CLI and the client."""

import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from controlplane.api import control_pb2 as pb
from controlplane.client import Client
from tests.support.daemons import (
    GATEWAY,
    NAT,
    NAT_CHANGE,
    PUBLIC,
    eventually,
    history,
    refused,
    running_daemon,
)
from tests.support.outside import ROOT, capture, lateen, lateen_error, lateen_json, need_program
from tests.support.packets import udp

REQUEST = udp(("10.0.0.1", 5000), ("198.18.0.1", 53))
REPLY = udp(("198.18.0.1", 53), (PUBLIC, 5000))
GOOD = "{name: a, nf: passthrough}"
HEAD = "from dataplane import *\nclass F(NetworkFunction):\n"
PROCESS = "    def process(self, packet):\n        return forward()\n"


@pytest.fixture(scope="module")
def shared():
    with running_daemon("--max-memory", "1Gi") as daemon:
        yield daemon


@pytest.fixture
def client(shared, monkeypatch):
    monkeypatch.setenv("LATEEN_ADDRESS", shared.address)
    yield shared.client
    for deployment in shared.client.deployments():
        shared.client.remove(deployment.name)
    assert list((shared.state / "deployments").iterdir()) == []


def nf_file(folder, body, name="f.py"):
    (folder / name).write_text(HEAD + body + PROCESS)
    return folder / name


def test_inject_gives_what_replay_gives(client, tmp_path):
    sample, settings = tmp_path / "in.pcap", ("--set", f"public={PUBLIC}")
    lateen_json("generate", "-o", sample, "--packets", 40_000, "--flows", 500, "--replies", 0.3)
    lateen_json("deploy", "nat", "--name", "edge", *settings)
    injected = lateen_json("inject", "edge", sample, "-o", tmp_path / "injected.pcap")
    replayed = lateen_json("replay", "nat", sample, *settings, "-o", tmp_path / "replayed.pcap")
    for key in ("packets", "forwarded", "dropped", "drops", "tiers"):
        assert injected[key] == replayed[key]
    assert (tmp_path / "injected.pcap").read_bytes() == (tmp_path / "replayed.pcap").read_bytes()

    (listed,) = lateen_json("status")["deployments"]
    assert (listed["name"], listed["phase"]) == ("edge", "running")
    assert listed["counters"]["packets"] == 40_000
    sessions = lateen_json("state", "edge")["tables"][0]
    assert {row["reverse_key.dst"] for row in sessions["rows"]} == {PUBLIC}
    assert len(sessions["rows"]) == sessions["entries"] == 500
    assert b"sessions: 500 of 1,048,576" in lateen("top", "--interval", 0.05).stdout
    lateen_json("remove", "edge")
    assert "there is no deployment `edge`" in lateen_error("inject", "edge", sample)


def test_inject_keeps_real_captures_as_replay_does_when_packets_grow(client, tmp_path):
    (tmp_path / "tag.py").write_text(
        HEAD + "    def process(self, packet):\n"
        "        packet.push_vlan(7)\n        return forward()\n"
    )
    client.deploy(tmp_path / "tag.py", "tag")
    for source in sorted(capture("").rglob("*.pcapng"), key=lambda path: path.stat().st_size)[:2]:
        injected = lateen_json("inject", "tag", source, "-o", tmp_path / "a.pcapng")
        replayed = lateen_json("replay", tmp_path / "tag.py", source, "-o", tmp_path / "b.pcapng")
        assert injected["drops"] == replayed["drops"]
        assert (tmp_path / "a.pcapng").read_bytes() == (tmp_path / "b.pcapng").read_bytes()


def test_the_clock_follows_injected_packets(client):
    client.deploy("nat", "edge", NAT)
    frames = [bytes(REQUEST), bytes(REPLY), bytes(REPLY)]
    times = [0, 10**9, 3600 * 10**9]
    response = client._inject(pb.InjectRequest(deployment="edge", frames=frames, times_ns=times))
    assert [bool(verdict) for verdict in response.verdicts] == [False, False, True]


def test_an_update_keeps_flows_and_counts(client):
    first = client.deploy("nat", "edge", NAT).deployment
    client.inject("edge", [REQUEST])
    assert lateen_json("update", "edge", "--set", "UDP-timeout=100")["action"] == "updated"
    after = client.deployment("edge")
    assert (after.revision, after.settings) == (2, NAT | {"UDP-timeout": 100})
    assert not Path(f"/proc/{first.pid}").exists()
    (reply,) = client.inject("edge", [REPLY])
    assert reply.frame == bytes(udp(("198.18.0.1", 53), ("10.0.0.1", 5000)))
    assert client.counters("edge").forwarded == 2
    assert not client.update("edge", {"UDP-timeout": 100}).changed


def test_flows_keep_an_address_that_an_update_takes_away(client):
    client.deploy("nat", "edge", NAT)
    client.inject("edge", [REQUEST])
    client.update("edge", {"public": "203.0.113.2"})
    new_request = udp(("10.0.0.1", 5000), ("198.18.0.2", 53))
    assert [result.frame for result in client.inject("edge", [REPLY, REQUEST, new_request])] == [
        bytes(udp(("198.18.0.1", 53), ("10.0.0.1", 5000))),
        bytes(udp((PUBLIC, 5000), ("198.18.0.1", 53))),
        bytes(udp(("203.0.113.2", 5000), ("198.18.0.2", 53))),
    ]


def test_a_failed_update_leaves_the_old_version_running(client, tmp_path):
    pid = client.deploy("nat", "edge", NAT).deployment.pid
    client.inject("edge", [REQUEST])
    dies = nf_file(tmp_path, "    def __init__(self, c):\n        __import__('os').abort()\n")
    for code, message, change in [
        ("INVALID_ARGUMENT", "Did you mean `public`", {"changes": {"pubic": 1}}),
        ("RESOURCE_EXHAUSTED", "--max-memory", {"changes": {"sessions": "30M"}}),
        ("UNAVAILABLE", "SIGABRT", {"nf": dies, "settings": {}}),
        ("FAILED_PRECONDITION", "`sessions` cannot keep 1 entry", {"nf": GATEWAY, "settings": {}}),
        ("DEADLINE_EXCEEDED", "in time", {"changes": NAT_CHANGE, "timeout": 0.05}),
    ]:
        with refused(code, message):
            client.update("edge", **change)
        assert client.inject("edge", [REPLY])[0].forwarded
    assert (client.deployment("edge").pid, client.deployment("edge").settings) == (pid, NAT)
    change = client.update("edge", nf=GATEWAY, settings={}, discard_state=True)
    assert "`sessions` cannot keep 1 entry" in change.warnings[0]


def test_a_new_version_keeps_entries_whose_fields_it_still_has(client, tmp_path):
    client.deploy(GATEWAY, "gateway")
    client.table("gateway", "subscribers").put([{"key": "10.0.0.1", "tier": 3}])
    client.table("gateway", "routes").put([{"key": "192.0.2.0/24", "action": "Send", "mac": 7}])
    client.inject("gateway", [REQUEST])
    # Its code is in a neighbour now, and must outlast both files.
    source = GATEWAY.read_text().replace("    tier: u8\n", "    quota: u48 = 9\n    tier: u8\n")
    (tmp_path / "parts.py").write_text(source)
    (tmp_path / "next.py").write_text("from parts import Gateway\nclass Next(Gateway): pass\n")
    assert client.update("gateway", nf=tmp_path / "next.py").warnings == []
    (tmp_path / "parts.py").unlink()
    os.kill(pid := client.deployment("gateway").pid, signal.SIGKILL)
    eventually(lambda: client.deployment("gateway").pid not in (0, pid))
    expected = {"key": "10.0.0.1", "value.quota": "9", "value.tier": "3"}
    assert list(client.table("gateway", "subscribers")) == [expected]
    assert client.table("gateway", "routes").get({"key": "192.0.2.0/24"})["value.Send.mac"]
    assert client.table("gateway", "usage").get({"index": 3})["value.packets"] == "1"


def test_an_nf_that_dies_is_restarted_and_takes_nothing_with_it(client):
    edge = client.deploy("nat", "edge", NAT).deployment
    other = client.deploy(GATEWAY, "other").deployment
    client.inject("edge", [REQUEST])
    events = client.events("edge")
    os.kill(edge.pid, signal.SIGSEGV)
    assert "SIGSEGV" in next(events).message
    assert client.inject("other", [REQUEST])[0].forwarded
    assert client.inject("edge", [REPLY])[0].forwarded
    assert next(events).kind == "restarted"
    assert [(d.restarts, d.pid == other.pid) for d in client.deployments()] == [(1, 0), (0, 1)]


def test_an_nf_that_hangs_blocks_nothing_else_and_can_be_removed(client, tmp_path):
    hangs = nf_file(tmp_path, "    def __init__(self, c):\n        while True: pass\n")
    with ThreadPoolExecutor(1) as background:
        deploying = background.submit(client.deploy, hangs, "stuck")
        eventually(lambda: [d.phase for d in client.deployments()] == ["starting"])
        with refused("ALREADY_EXISTS"):
            client.deploy("nat", "stuck", NAT)
        client.remove("stuck")
        assert "stopped" in str(deploying.exception())
    with refused("DEADLINE_EXCEEDED"):
        client.deploy(hangs, "stuck", timeout=0.5)
    eventually(lambda: client.deployments() == [])
    client.deploy(GATEWAY, "stuck")


def test_apply_is_idempotent(client, tmp_path):
    def apply(path, *options):
        done = lateen_json("apply", "-f", path, *options, cwd=tmp_path)["deployments"]
        return {each["name"]: each["action"] for each in done}

    example = ROOT / "examples/deployments.yaml"
    assert apply(example) == {"edge": "deployed", "gateway": "deployed"}
    pids = [deployment.pid for deployment in client.deployments()]
    assert apply(example) == {"edge": "unchanged", "gateway": "unchanged"}
    assert [deployment.pid for deployment in client.deployments()] == pids

    (tmp_path / "nat.json").write_text(json.dumps(NAT))
    saved = "Deployments:\n\n- Name: edge\n  NF: NAT\n  config: nat.json\n  settings:\n"
    saved += "    udp_timeout: 100\n"
    (tmp_path / "d.yaml").write_text(saved, encoding="utf-8-sig", newline="\r\n")
    assert apply("d.yaml", "--prune") == {"gateway": "removed", "edge": "updated"}
    assert client.deployment("edge").settings == NAT | NAT_CHANGE
    for text, message in [
        ("", "`deployments` is missing"),
        ("deployments: [{name: a, nf: nat, port: {}}]", "Did you mean `ports`"),
        ("deployments: [{name: a, nf: nat}, {name: a, nf: lb}]", "two deployments are named"),
        (f"deployments: [{GOOD}, {{name: b, nf: nat, settings: {{pubilc: 1}}}}]", "`public`"),
        (f"deployments: [{GOOD}, {{name: b, nf: sketch, ports: {{a: nil0, b: nil1}}}}]", "nil0"),
    ]:
        (tmp_path / "d.yaml").write_text(text)
        assert message in lateen_error("apply", "-f", tmp_path / "d.yaml", "--prune")
    (tmp_path / "d.yaml").write_text(f"deployments: [{GOOD}]")
    assert apply("d.yaml", "--prune", "--dry-run") == {"a": "deployed", "edge": "removed"}
    assert [deployment.name for deployment in client.deployments()] == ["edge"]


def test_a_sketchs_ranking_follows_an_update(client):
    def ranking():
        (rows,) = client.report("sketch").values()
        return [row["packets (estimated)"] for row in rows]

    flows = [udp(("10.0.0.1", port), ("10.0.0.2", 53)) for port in range(1, 5)]
    client.deploy("sketch", "sketch", {"width": 64, "top": 4})
    client.inject("sketch", [flow for count, flow in enumerate(flows, 1) for _ in range(count)])
    client.update("sketch", {"top": 2})
    assert ranking() == [4, 3]
    client.inject("sketch", [flows[0]] * 5 + [flows[3]])
    assert ranking() == [6, 5]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("deploy nat", "--set public="),
        ("deploy natt", "Did you mean `nat`"),
        ("deploy missing.py", "No such file"),
        ("deploy nat --name ../x", "a deployment's name"),
        ("deploy nat --target python", "Deploy on `soft`"),
        ("deploy nat --port eth0", "ROLE=INTERFACE"),
        ("deploy nat --port a=absent0 --port b=absent1", "no interface `absent0`"),
        ("update edge", "say what to change"),
        ("state edge", "no deployment `edge`"),
        ("status --address unix:/absent/lateen.sock", "Start one with `lateen serve`"),
        ("status --address localhost:1", "mutual TLS"),
    ],
)
def test_a_mistake_gets_one_message(client, arguments, message):
    assert message in lateen_error(*arguments.split())
    assert client.deployments() == []


def test_a_mistake_in_an_nf_is_shown_at_its_line(client, tmp_path):
    path = nf_file(tmp_path, "    def __init__(self, c):\n        1 / 0\n")
    assert "f.py:4: ZeroDivisionError" in lateen_error("deploy", path)


def test_an_nfs_files_stay_in_their_folder(client):
    spec = pb.Spec(function=pb.Function(name="f.py", files={"../../f.py": b""}))
    with refused("INVALID_ARGUMENT", "relative paths"):
        client._call("Deploy", pb.DeployRequest(name="f", spec=spec), pb.Change)


def test_grpcurl_finds_its_way_by_reflection(client, shared):
    need_program("grpcurl")

    def grpcurl(*words, request=None):
        data = ["-d", json.dumps(request)] if request is not None else []
        address = shared.address.replace("unix:", "unix://")
        command = ["grpcurl", "-plaintext", *data, address, *words]
        done = subprocess.run(command, capture_output=True, text=True, timeout=120)
        return done.stdout + done.stderr

    assert {"lateen.v1.Control", "p4.v1.P4Runtime"} <= set(grpcurl("list").split())
    spec = {"function": {"name": "nat"}, "settings_json": json.dumps(NAT)}
    deployed = grpcurl("lateen.v1.Control/Deploy", request={"name": "edge", "spec": spec})
    assert json.loads(deployed)["deployment"]["phase"] == "RUNNING"
    for service in ("", "edge", "lateen.v1.Control"):
        health = grpcurl("grpc.health.v1.Health/Check", request={"service": service})
        assert json.loads(health) == {"status": "SERVING"}
    write = {"deployment": "edge", "table": "homes", "operation": "DELETE"}
    write["entries"] = [{"fields": {"key": "10.0.0.1"}}]
    assert "Code: NotFound" in grpcurl("lateen.v1.Control/WriteEntries", request=write)
    pipeline = grpcurl("p4.v1.P4Runtime/GetForwardingPipelineConfig", request={"device_id": 1})
    assert json.loads(pipeline)["config"]["p4info"]["tables"][0]["preamble"]["name"] == "sessions"
    assert history(client, "deployed")[-1] in lateen("events", "edge").stdout.decode()


def test_doctor_says_what_is_missing_and_how_to_get_it(client):
    checks = lateen_json("doctor", env=os.environ | {"PATH": "/absent"})["checks"]
    remedies = {check["name"]: check["remedy"] for check in checks}
    assert remedies["a daemon"] is None
    assert remedies["ping"] == "sudo apt-get install iputils-ping"


def test_the_generated_messages_are_current(tmp_path):
    tools = Path(sys.executable).parent
    subprocess.run(["make", "api", f"API_OUT={tmp_path}", f"BIN={tools}"], cwd=ROOT, check=True)
    made, kept = (
        {path.name: path.read_text() for path in root.glob("controlplane/api/*_pb2.py*")}
        for root in (tmp_path, ROOT)
    )
    assert made == kept


def test_a_client_waits_no_longer_than_its_timeout(shared):
    shared.process.send_signal(signal.SIGSTOP)
    try:
        with Client(shared.address, timeout=0.2) as client, refused("DEADLINE_EXCEEDED"):
            client.deployments()
    finally:
        shared.process.send_signal(signal.SIGCONT)
