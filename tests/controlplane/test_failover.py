"""Standbys, their promotion, and the roles of certificates."""

import os
import random
import signal
import urllib.request
from contextlib import ExitStack

import grpc
import numpy as np
import pytest
from finsy.proto import p4r

from controlplane.api import control_pb2 as pb
from controlplane.api import transport
from controlplane.client import Client
from testbed.lab.certificates import Authority, as_options
from tests.support.daemons import (
    GATEWAY,
    NAT,
    PUBLIC,
    crash,
    eventually,
    free_port,
    history,
    refused,
    running_daemon,
)
from tests.support.outside import lateen_error, lateen_json, need_program
from tests.support.packets import tcp, udp

SERVER = ("192.0.2.9", 53)
ROLES = ("read", "standby", "write", "admin")


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Two daemons that may follow each other, and certificates by their roles."""
    need_program("openssl")
    authority, daemons = Authority(tmp_path_factory.mktemp("tls")), []
    roles = [word for role in ROLES for word in ("--role", f"My-{role} = {role.upper()}")]
    own = authority.sign("my-standby")
    with ExitStack() as cleanup:
        for _ in range(2):
            places = f"127.0.0.1:{free_port()}", f"127.0.0.1:{free_port()}"
            options = "--listen", places[0], "--metrics", places[1], *roles, *as_options(own)
            daemons.append(daemon := cleanup.enter_context(running_daemon(*options)))
            daemon.tcp, daemon.metrics = places
        yield *daemons, authority


@pytest.fixture
def pair(site):
    yield site[:2]
    for daemon in site[:2]:
        if daemon.process.poll() is not None:
            daemon.start()
        for each in daemon.client.deployments():
            daemon.client.remove(each.name)


def requests(numbers):
    """From many hosts with one port, so that each gets another."""
    frame = bytes(udp(("10.0.0.0", 5000), SERVER))
    return [frame[:27] + number.to_bytes(3) + frame[30:] for number in numbers]


def replies_to(results):
    return [
        r.frame[:26]
        + r.frame[30:34]
        + r.frame[26:30]
        + r.frame[36:38]
        + r.frame[34:36]
        + r.frame[38:]
        for r in results
    ]


def hosts_reached(client, replies):
    return [
        None if r.reason else int.from_bytes(r.frame[31:34]) for r in client.inject("edge", replies)
    ]


def rows_of(daemon, table="sessions"):
    return np.sort(daemon.client.table("edge", table).rows()).tobytes()


def is_in_step(active, standby, table="sessions"):
    found = standby.client.deployment("edge")
    is_ready = (
        found.standby.is_ready and found.revision == active.client.deployment("edge").revision
    )
    return is_ready and rows_of(active, table) == rows_of(standby, table)


def test_a_standby_takes_over_with_the_flows_and_the_old_one_comes_back(pair):
    first, second = pair
    first.client.deploy("nat", "edge", NAT)
    replies = replies_to(first.client.inject("edge", requests(range(50_000))))
    shown = lateen_json("standby", "edge", "--of", first.tcp, "--address", second.address)
    assert (shown["phase"], shown["standby"]["is_ready"]) == ("standby", True)
    assert not second.client.standby("edge", first.tcp).changed
    replies += replies_to(first.client.inject("edge", requests(range(50_000, 50_100))))
    first.client.flush("edge", host="10.0.0.7")
    eventually(lambda: is_in_step(first, second))
    assert first.client.deployment("edge").standbys == 1
    scrape = urllib.request.urlopen(f"http://{second.metrics}/metrics").read().decode()
    assert 'lateen_standby_lag_seconds{deployment="edge"} 0.' in scrape
    for call in (lambda c: c.inject("edge", replies[:1]), lambda c: c.update("edge", NAT)):
        with refused("FAILED_PRECONDITION", "is a standby"):
            call(second.client)

    crash(first)
    eventually(lambda: second.client.deployment("edge").standby.problem)
    assert lateen_json("promote", "edge", "--address", second.address)["phase"] == "running"
    expected = [None if number == 7 else number for number in range(50_100)]
    assert hosts_reached(second.client, replies) == expected
    assert not second.client.promote("edge").changed
    del replies[7], expected[7]
    fresh = replies_to(second.client.inject("edge", requests(range(60_000, 60_100))))

    first.start()
    first.client.standby("edge", second.tcp)
    crash(second)
    # With no one to follow, it still has its copy.
    crash(first)
    first.start()
    first.client.promote("edge")
    assert hosts_reached(first.client, replies + fresh) == [*expected, *range(60_000, 60_100)]
    crash(first)
    first.start()
    assert hosts_reached(first.client, fresh[:1]) == [60_000] and not history(
        first.client, "state_damaged"
    )


def test_it_follows_updates_restarts_and_a_time_away(pair):
    first, second = pair
    first.client.deploy("nat", "edge", NAT)
    second.client.standby("edge", first.address)
    replies = replies_to(first.client.inject("edge", requests(range(10))))
    first.client.update("edge", {"udp_timeout": 100})
    eventually(lambda: is_in_step(first, second))
    os.kill(first.client.deployment("edge").pid, signal.SIGKILL)
    eventually(lambda: first.client.deployment("edge").restarts)
    second.process.send_signal(signal.SIGSTOP)
    try:
        for start in range(10, 60_010, 10_000):
            replies += replies_to(
                first.client.inject("edge", requests(range(start, start + 10_000)))
            )
        first.client.update("edge", {"forwards": {"port": 22, "to": "10.9.9.9"}})
    finally:
        second.process.send_signal(signal.SIGCONT)
    eventually(lambda: is_in_step(first, second))
    second.client.promote("edge")
    assert second.client.deployment("edge").settings == first.client.deployment("edge").settings
    assert hosts_reached(second.client, [*replies, tcp(SERVER, (PUBLIC, 22), "S")]) == [
        *range(60_010),
        0x090909,
    ]


def test_it_has_any_nfs_code_writes_counters_and_policies(pair):
    first, second = pair
    first.client.deploy(GATEWAY, "edge")
    route = {"key": "192.0.2.0/24", "action": "Send", "mac": "02:00:00:00:00:07"}
    first.client.table("edge", "routes").put([route])
    second.client.standby("edge", first.tcp)
    first.client.table("edge", "routes").put([route | {"key": "198.51.100.0/24"}])
    first.client.overload("edge", {"shed": False})
    chance, subscribers = random.Random(1), first.client.table("edge", "subscribers")
    for turn in range(20):
        keys = [{"key": f"10.0.0.{n}"} for n in chance.sample(range(1, 200), 30)]
        subscribers.put([key | {"tier": turn % 4} for key in keys])
        first.client.inject("edge", [udp((key["key"], 1), SERVER) for key in keys[:5]])
        subscribers.delete(keys[::2])
    eventually(lambda: is_in_step(first, second, "subscribers"))
    second.client.promote("edge")
    for table in first.client.deployment("edge").tables:
        assert list(second.client.table("edge", table.name)) == list(
            first.client.table("edge", table.name)
        )
    assert second.client.overload("edge").policy == first.client.overload("edge").policy


def test_a_wrong_address_stops_nothing(pair):
    first, second = pair
    first.client.deploy(GATEWAY, "edge")
    standby = "standby", "edge", "--address", first.address, "--of"
    assert "this daemon itself" in lateen_error(*standby, first.tcp, "--force")
    assert "no deployment `edge`" in lateen_error(*standby, second.tcp)
    assert "add --force" in lateen_error(*standby, f"127.0.0.1:{free_port()}")
    with refused("UNAVAILABLE", "no daemon answers"):
        second.client.standby("edge", f"127.0.0.1:{free_port()}", force=True)
    assert first.client.deployment("edge").phase == "running" and not second.client.deployments()
    first.client.table("edge", "subscribers").put([{"key": "10.0.0.1"}])
    assert "goes on trying" in first.client.standby("edge", second.tcp, force=True).warnings[0]
    assert "never had a whole copy" in first.client.promote("edge").warnings[0]
    assert len(list(first.client.table("edge", "subscribers"))) == 1


READING = """ListDeployments GetDeployment GetCounters GetReport ReadEntries WatchEvents
WatchRecords GetResidency GetOverload GetDefence ListHooks ReadHook ListPredictors Capabilities
GetForwardingPipelineConfig Read"""
WRITING = """WriteEntries FlushEntries MoveEntries LiftRules Write StreamChannel
SetForwardingPipelineConfig"""


def is_allowed(channel, method):
    path = f"/{method.containing_service.full_name}/{method.name}"
    # Waiting for events would never end.
    request = pb.WatchEventsRequest(no_wait=True).SerializeToString() * (
        method.name == "WatchEvents"
    )
    try:
        list(channel.stream_stream(path)(iter([request]), timeout=30))
    except grpc.RpcError as error:
        assert error.code().name not in ("UNAVAILABLE", "UNIMPLEMENTED", "INTERNAL"), error
        return error.code() != grpc.StatusCode.PERMISSION_DENIED
    return True


@pytest.mark.parametrize("role", [*ROLES, "nothing"])
def test_every_method_under_every_role(site, role):
    daemon, _, authority = site
    services = (
        pb.DESCRIPTOR.services_by_name["Control"],
        p4r.DESCRIPTOR.services_by_name["P4Runtime"],
    )
    methods = [method for service in services for method in service.methods]
    with transport.channel_to(daemon.tcp, authority.sign(f"MY-{role}")) as channel:
        allowed = {method.name for method in methods if is_allowed(channel, method)}
    expected = {"read": READING, "standby": f"{READING} Follow", "write": f"{READING} {WRITING}"}
    expected |= {"admin": " ".join(method.name for method in methods), "nothing": ""}
    assert allowed == set(expected[role].split())


def test_each_change_is_logged_with_who_made_it(site, pair):
    daemon, _, authority = site
    with Client(daemon.tcp, tls=authority.sign("my-admin")) as admin:
        admin.deploy(GATEWAY, "edge")
    with Client(daemon.tcp, tls=authority.sign("my-write")) as writer:
        writer.table("edge", "subscribers").put([{"key": "10.0.0.1"}])
        with refused("PERMISSION_DENIED", "the role `write`, which cannot call Remove"):
            writer.remove("edge\nforged")
        *_, deployed = writer.events("edge", past=True, wait=False)
    assert deployed.caller.startswith("'my-admin' at 127.0.0.1:")
    calls = [line.split(" ", 3) for line in daemon.log.splitlines() if " called " in line][-3:]
    assert [(who, what) for who, _, _, what in calls] == [
        ("'my-admin'", "called Deploy 'edge': OK"),
        ("'my-write'", "called WriteEntries 'edge' 'subscribers': OK"),
        ("'my-write'", "called Remove 'edge\\nforged': PERMISSION_DENIED"),
    ]


def test_a_role_must_exist(tmp_path):
    serve = "serve", "--state-dir", tmp_path, "--role"
    assert "Did you mean `read`" in lateen_error(*serve, "dashboard=reed")
    assert "NAME=ROLE" in lateen_error(*serve, "read")
