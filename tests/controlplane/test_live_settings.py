"""Changes that compile nothing, and flushing, in a real daemon."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from scapy.layers.l2 import Ether

from controlplane.api import control_pb2 as pb
from dataplane.state import statefile
from tests.support.daemons import PUBLIC, crash, eventually, history, refused, running_daemon
from tests.support.outside import lateen_error, lateen_json, need_bpf
from tests.support.packets import fragments, tcp, udp
from tests.support.thorough import thorough

HOST, SERVER, VIP = ("10.0.0.2", 5000), ("192.0.2.1", 80), "203.0.113.80"
BACKENDS = ["10.1.0.1", "10.1.0.2"]
SMALL = {"connections": 1024, "maglev_size": 101}
NAT = {"public": PUBLIC, "sessions": 64}
USERS = """
from lateen import *


class Blocker(NetworkFunction):
    class Config(Settings):
        hosts: Live[list[IpPrefix]] = []
        routes: Live[list[IpPrefix]] = []
        ports: Live[list[Port]] = []
        longest: Live[u16] = 1500
        ttl: Live[u8] = 0

    def __init__(self, config):
        self.config = config
        self.hosts = PrefixSet(Address, config.hosts, room=4)
        self.routes = PrefixTable(Address, bool, size=8)
        self.ports = Table(u16, size=4)
        self.longest, self.seen = Register.of(u16, [config.longest]), Counter()
        for port in config.ports:
            self.ports.add(port)
        for route in config.routes:
            self.routes.add(route, True)

    def process(self, packet):
        self.seen.count(packet)
        if packet.ip.src in self.hosts or packet.dst_port in self.ports:
            return drop("blocked")
        if self.routes.lookup(packet.ip.dst) or packet.ip.ttl == self.config.ttl:
            return drop("no route")
        return drop("long") if packet.length > self.longest[0] else forward()
"""


@pytest.fixture(scope="module")
def daemon():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LATEEN_DOCA", "model")
        with running_daemon() as daemon:
            yield daemon


class Deployed:
    def __init__(self, daemon, nf, settings, **options):
        self.daemon, self.client = daemon, daemon.client
        self.pid = self.client.deploy(nf, "nf", settings, **options).deployment.pid

    def update(self, **changes):
        change = self.client.update("nf", changes)
        assert (change.changed, change.warnings, change.deployment.pid) == (True, [], self.pid)

    def send(self, *packets):
        """The reason for each drop, or else the packet's two ends."""
        return [
            result.reason or ends_of(Ether(result.frame))
            for result in self.client.inject("nf", packets)
        ]

    def rows(self, title, *columns):
        return [tuple(row[name] for name in columns) for row in self.client.report("nf")[title]]

    def restart(self):
        crash(self.daemon)
        self.daemon.start()
        self.pid = self.client.deployment("nf").pid
        assert history(self.client, "state_lost") == history(self.client, "state_damaged") == []

    def cli(self, *words):
        return lateen_json(*words, "--address", self.daemon.address)


def ends_of(packet):
    return (packet[1].src, packet[2].sport), (packet[1].dst, packet[2].dport)


@pytest.fixture
def deploy(daemon):
    yield lambda *arguments, **options: Deployed(daemon, *arguments, **options)
    daemon.client.remove("nf")


def service(backends, **more):
    return {"vip": VIP, "port": 80, "backends": backends} | more


@pytest.mark.parametrize("target", ["soft", "xdp", "doca", *thorough("nfp")])
def test_a_rule_takes_effect_and_the_others_keep_their_counts(deploy, target):
    if target == "xdp":
        need_bpf()
    inside = {"action": "allow", "name": "inside", "src": "10.0.0.0/8"}
    ban = {"action": "deny", "name": "ban", "src": HOST[0]}
    nf = deploy("firewall", {"rules": [inside], "connections": 64}, target=target)
    other = udp((HOST[0], 5001), SERVER)
    assert nf.send(udp(HOST, SERVER), udp(SERVER, ("10.0.0.9", 1))) == [(HOST, SERVER), "denied"]
    nf.update(rules=[ban, inside])
    assert nf.send(other, other, udp(HOST, SERVER)) == ["denied", "denied", (HOST, SERVER)]
    assert nf.cli("flush", "nf", "host=10.0.0.0/30", "protocol=udp") == {
        "flushed": {"ipv4.connections": 1, "ipv6.connections": 0}
    }
    assert nf.send(udp(HOST, SERVER)) == ["denied"]
    counts = [("ban", 3), ("inside", 1), ("default", 1)]
    assert nf.rows("rules that matched", "rule", "packets") == counts
    if target == "soft":
        nf.restart()
        assert nf.rows("rules that matched", "rule", "packets") == counts
    nf.update(rules=[ban | {"name": "another", "src": "10.9.9.9"}, inside])
    assert nf.send(other) == [ends_of(other)]
    assert nf.rows("rules that matched", "rule", "packets") == [("inside", 2), ("default", 1)]


def test_a_mistake_changes_nothing_and_what_outgrows_its_room_is_compiled(deploy):
    inside = {"action": "allow", "name": "inside", "src": "10.0.0.0/8"}
    nf = deploy("firewall", {"rules": [inside], "connections": 64})
    nf.send(udp(HOST, SERVER))
    with refused("INVALID_ARGUMENT", r"rules\[1\]"):
        nf.client.update("nf", {"rules": [inside, {"action": "maybe"}]})
    with refused("ABORTED"):
        nf.client.update("nf", {"rules": []}, if_revision=7)
    for words, problem in (
        (["hots=1"], "no field"),
        (["host=x"], "is not one"),
        (["port=9-1"], "ends"),
    ):
        assert problem in lateen_error("flush", "nf", *words, "--address", nf.daemon.address)
    bans = [{"action": "deny", "dst_port": 1000 + n} for n in range(1100)]
    change = nf.client.update("nf", {"rules": [*bans, inside]})
    assert "room for 1,023 rules" in change.warnings[0] and change.deployment.pid != nf.pid
    assert nf.send(udp(HOST, (SERVER[0], 2099)), udp(SERVER, HOST)) == ["denied", (SERVER, HOST)]
    assert ("inside", 1) in nf.rows("rules that matched", "rule", "packets")


@pytest.mark.parametrize("kind", [*thorough("lb"), "natlb"])
def test_backends_are_added_drained_and_removed(deploy, kind):
    services = [service(BACKENDS[0]), service(BACKENDS[0], protocol="udp")]
    nf, vip = deploy(kind, SMALL | {"services": services}), (VIP, 80)

    def backends(build, first, flags="A"):
        extra = {"flags": flags} if build is tcp else {}
        packets = [build(("198.51.100.7", first + n), vip, **extra) for n in range(20)]
        return {ends[1][0] for ends in nf.send(*packets)}

    assert backends(tcp, 2000) == backends(udp, 2000) == {BACKENDS[0]}
    address = "--address", nf.daemon.address
    assert "--service" in lateen_error("backend", "add", "nf", BACKENDS[1], *address)
    assert "no service" in lateen_error("backend", "drain", "nf", BACKENDS[1], *address)
    assert "empty" in lateen_error("backend", "remove", "nf", BACKENDS[0], *address)
    nf.cli("backend", "add", "nf", BACKENDS[1], "--service", f"{VIP}:80")
    rows = nf.cli("backend", "drain", "nf", BACKENDS[0])["backends"]
    assert [(row["status"], row["open"]) for row in rows] == [("draining", 20)] * 2
    assert backends(tcp, 3000) == backends(udp, 3000) == {BACKENDS[1]}
    assert backends(tcp, 2000) == backends(udp, 2000) == {BACKENDS[0]}

    nf.cli("backend", "remove", "nf", BACKENDS[0])
    assert (backends(tcp, 2000), backends(udp, 2000)) == ({BACKENDS[0]}, {BACKENDS[1]})
    assert nf.client.deployment("nf").pid == nf.pid
    expected = [("active", 20, 20), ("active", 40, 40), ("removed", 20, 20)]
    for _ in range(2):
        assert nf.rows("backends", "status", "connections", "open") == expected
        ((seen_as, backend),) = nf.send(tcp(("198.51.100.7", 2000), vip))
        assert nf.send(tcp(backend, seen_as)) == [(vip, ("198.51.100.7", 2000))]
        nf.restart()
    drained = f"{BACKENDS[0]}:80 of tcp {VIP}:80 has drained"
    assert drained not in history(nf.client, "backend")
    backends(tcp, 2000, "R")
    eventually(lambda: drained in history(nf.client, "backend"))
    assert nf.rows("backends", "status") == [("active",)] * 2


def test_services_come_and_go_and_commands_at_once_all_count(deploy):
    nf = deploy("natlb", SMALL | {"services": [service(BACKENDS[0])]})
    client, other = ("198.51.100.7", 5000), ("203.0.113.9", 5000)
    ((seen_as, backend),) = nf.send(tcp(client, (VIP, 80)))
    nf.update(services=[service(BACKENDS[1], vip=other[0], port=5000), service(BACKENDS[0])])
    assert nf.send(tcp(backend, seen_as)) == [((VIP, 80), client)]
    ((source, destination),) = nf.send(tcp(client, other))
    assert (source[0], destination) == (other[0], (BACKENDS[1], 5000))
    assert nf.send(tcp(destination, source)) == [(other, client)]
    with ThreadPoolExecutor(4) as threads:
        words = [
            ("backend", "add", "nf", f"10.2.0.{n}", "--service", f"{VIP}:80/tcp") for n in range(4)
        ]
        list(threads.map(lambda each: nf.cli(*each), words))
    assert len(nf.client.deployment("nf").backends) == 6
    nf.update(services=[service(BACKENDS[0])])
    nf.restart()
    unserved = tcp(("198.51.100.8", 1), other)
    assert nf.send(unserved, tcp(backend, seen_as)) == [ends_of(unserved), ((VIP, 80), client)]
    assert len(list(nf.client.table("nf", "ipv4.service_numbers"))) == 1


def test_forwards_and_public_addresses_change(deploy):
    nf, web, second = deploy("nat", NAT), ("10.0.0.80", 80), "203.0.113.2"
    stranger, mapped = ("192.0.2.9", 9), (PUBLIC, 5000)
    assert nf.send(tcp(HOST, SERVER)) == [(mapped, SERVER)]
    nf.update(forwards=[{"port": 5000, "to": web[0], "to_port": 80}])
    assert nf.send(tcp(stranger, mapped), tcp(SERVER, mapped)) == [(stranger, web), (SERVER, HOST)]
    assert nf.send(tcp(("10.0.0.3", 5000), SERVER))[0][0] != mapped
    nf.update(public=second, forwards=[])
    for port in (81, 82):
        assert nf.send(tcp(SERVER, mapped), tcp(("192.0.2.9", port), mapped)) == [
            (SERVER, HOST),
            "no mapping",
        ]
        assert nf.send(tcp(("10.0.0.3", 5000), (SERVER[0], port)))[0][0][0] == second
        nf.restart()


def entry(request, reply, protocol="udp"):
    return {
        f"{side}.{name}": value
        for side, (src, dst) in (("key", request), ("reverse_key", reply))
        for name, value in zip(
            ("src", "src_port", "dst", "dst_port", "protocol"), (*src, *dst, protocol), strict=True
        )
    }


def test_entries_that_the_api_writes_claim_their_ports_until_they_are_deleted(deploy):
    nf, mapped = deploy("nat", NAT), (PUBLIC, 5000)
    sessions, mappings = (nf.client.table("nf", name) for name in ("sessions", "mappings"))
    sessions.insert([session := entry((HOST, SERVER), (SERVER, mapped))])
    sessions.put([session])
    ends = (("key", "10.0.0.9", 53), ("reverse_key", PUBLIC, 6000))
    mapping = {
        f"{side}.{name}": value
        for side, *end in ends
        for name, value in zip(("address", "port", "protocol"), (*end, "udp"), strict=True)
    }
    mappings.insert([mapping])

    def ports(host):
        return [ends[0][1] for ends in nf.send(*(udp((host, n), SERVER) for n in (5000, 6000)))]

    for host in ("10.0.0.3", "10.0.0.4"):
        assert {5000, 6000}.isdisjoint(ports(host))
        replies = nf.send(udp(SERVER, mapped), udp(SERVER, (PUBLIC, 6000)))
        assert replies == [(SERVER, HOST), (SERVER, ("10.0.0.9", 53))]
        nf.restart()
    mappings.delete([mapping])
    assert nf.client.flush("nf", "sessions", port=53) == {"sessions": 1}
    sessions.delete([session])
    assert ports("10.0.0.5") == [5000, 6000]


def test_an_event_and_a_metric_come_before_a_table_or_pool_runs_out(deploy):
    nf = deploy("nat", NAT | {"ports": "2000-2019"})
    nf.send(*(udp((HOST[0], 3000 + n), SERVER) for n in range(18)))
    eventually(lambda: history(nf.client, "nearly_full") == ["a group of `pool` is 90% full"])
    nf.send(
        *(udp((HOST[0], 3000), (SERVER[0], 1000 + n)) for n in range(46)),
        udp(("10.0.0.3", 9), SERVER),
    )
    eventually(lambda: "`sessions` is 100% full" in history(nf.client, "nearly_full"))
    status = nf.client._call("GetDeployment", pb.GetDeploymentRequest(name="nf"), pb.Deployment)
    metrics = {each.name: each.value for each in status.metrics}
    assert (metrics["table_fill_ratio"], metrics["table_evictions_total"]) == (1, 1)
    assert metrics["pool_fill_ratio"] >= 0.9
    nf.client.flush("nf", host="*")
    eventually(lambda: len(history(nf.client, "room_again")) == 2)


def test_an_injected_fragment_waits_for_its_first_and_is_counted_once(deploy):
    nf = deploy("nat", NAT)
    nf.send(udp(HOST, SERVER))
    pieces = fragments(udp(SERVER, (PUBLIC, 5000), bytes(200)))[::-1]
    assert [result.reason for result in nf.client.inject("nf", pieces)] == [None] * 3
    counters = nf.client.counters("nf")
    assert (counters.packets, counters.forwarded, counters.drops) == (4, 4, {})


def test_a_users_nf_need_only_declare_its_settings_live(deploy, tmp_path):
    (path := tmp_path / "blocker.py").write_text(USERS)
    nf = deploy(f"{path},firewall", {"ports": [23], "routes": "192.0.2.0/25", "connections": 64})
    nf.client.table("nf", "blocker.ports").insert([{"key": 25}])
    nf.client.table("nf", "blocker.routes").insert([{"key": "198.18.0.0/16", "value": 1}])
    probes = [udp(("10.0.0.9", 1), ("1.1.1.1", 1)), udp(HOST, ("1.1.1.1", 1), bytes(99))]
    probes += [udp(HOST, ("1.1.1.1", port)) for port in (22, 23, 25)]
    probes += [udp(HOST, (host, 1)) for host in ("192.0.2.1", "192.0.2.200", "198.18.0.1")]

    def reasons():
        return [each if isinstance(each, str) else "" for each in nf.send(*probes)]

    assert reasons() == ["", "", "", "blocked", "blocked", "no route", "", "no route"]
    nf.update(hosts="10.0.0.8/29", longest=100, ports=[22], routes="192.0.2.128/25")
    for _ in range(2):
        assert reasons() == [
            "blocked",
            "long",
            "blocked",
            "",
            "blocked",
            "",
            "no route",
            "no route",
        ]
        nf.restart()
    assert nf.client.table("nf", "blocker.seen").get({"index": 0})["value.packets"] == "24"
    assert "reads a live setting" in nf.client.update("nf", {"ttl": 64}).warnings[0]
    assert reasons()[3] == "no route"


def test_a_crash_while_the_state_file_is_described_anew_loses_no_flow(deploy, monkeypatch):
    nf = deploy("nat", NAT)
    nf.send(udp(HOST, SERVER))
    crash(nf.daemon)
    path = nf.daemon.state / "deployments/nf" / statefile.STATE_FILE

    def torn(file, head, text):
        file.truncate(path.stat().st_size - 9)
        raise KeyboardInterrupt

    monkeypatch.setattr(statefile, "_write_description", torn)
    with path.open("r+b") as file, pytest.raises(KeyboardInterrupt):
        ahead = path.with_name(f"{path.name}.description")
        statefile.State.read(path, check=False).describe_in(file.fileno(), ahead)
    nf.daemon.start()
    assert nf.send(udp(SERVER, (PUBLIC, 5000))) == [(SERVER, HOST)]
