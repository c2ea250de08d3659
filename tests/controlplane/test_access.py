"""Who can reach the daemon, and how much they can ask of it."""

import asyncio
import stat
import sys

import grpc
import pytest

from controlplane.api import control_pb2 as pb
from controlplane.client import Client, Tls
from controlplane.daemon.events import MAX_READERS, REMEMBERED, Events
from testbed.lab.certificates import Authority, as_options
from tests.support.daemons import GATEWAY, eventually, free_port, new_lab, refused, running_daemon
from tests.support.outside import lateen, lateen_error, lateen_json, need_program
from tests.support.packets import udp


def test_tcp_takes_only_clients_that_the_authority_has_signed(tmp_path):
    need_program("openssl")
    server, user = map(Authority(tmp_path).sign, ("server", "user"))
    stranger = Authority(tmp_path, "other").sign("stranger")
    address = f"127.0.0.1:{free_port()}"
    serve = ("serve", "--state-dir", tmp_path / "state", "--listen", address)
    assert "mutual TLS" in lateen_error(*serve)
    mismatched = Tls(server.cert, user.key, server.ca)
    assert "not a certificate and its" in lateen_error(*serve, *as_options(mismatched))
    with running_daemon("--listen", address, *as_options(server)):
        status = lateen_json("status", "--address", address, *as_options(user))
        assert status == {"deployments": [], "predictors": []}
        assert "in use" in lateen_error(*serve, *as_options(server))
        with (
            Client(address, tls=Tls(stranger.cert, stranger.key, user.ca)) as client,
            refused("UNAVAILABLE", "--tls-ca"),
        ):
            client.deployments()
        anonymous = grpc.secure_channel(address, grpc.ssl_channel_credentials(user.ca.read_bytes()))
        for channel in (anonymous, grpc.insecure_channel(address)):
            with channel, pytest.raises(grpc.RpcError, match="UNAVAILABLE"):
                channel.unary_unary("/lateen.v1.Control/ListDeployments")(b"", timeout=5)


def test_the_socket_and_the_state_are_their_owners_alone(tmp_path):
    with running_daemon() as daemon:
        for path in (daemon.folder / "lateen.sock", daemon.state / "deployments"):
            assert stat.S_IMODE(path.stat().st_mode) == 0o700
        elsewhere = ("serve", "--state-dir", tmp_path, "--listen")
        assert "another daemon is listening" in lateen_error(*elsewhere, daemon.address)
        assert "unix:PATH or HOST:PORT" in lateen_error(*elsewhere, "unix-abstract:lateen")
        same = ("serve", "--state-dir", daemon.state, "--listen", tmp_path / "other.sock")
        assert "another daemon is using" in lateen_error(*same)
        (tmp_path / "deployments").chmod(0o777)
        assert "writable by no one else" in lateen_error(*elsewhere, tmp_path / "other.sock")


def test_only_ports_need_privileges(tmp_path):
    address = f"unix:{tmp_path}/lateen.sock"
    serve = [sys.executable, "-m", "controlplane.cli.main", "serve", "--listen", address]
    with new_lab() as lab, Client(address) as client:
        host = lab.host("host")
        lab.connect(host, "left", host, "right")
        host.start(["setpriv", "--bounding-set=-all", *serve, "--state-dir", tmp_path])
        eventually(lambda: lateen("status", "--address", address).returncode == 0)
        with refused("FAILED_PRECONDITION", "CAP_NET_RAW"):
            client.deploy(GATEWAY, "wired", ports={"in": "left", "out": "right"})
        client.deploy(GATEWAY, "portless")
        assert client.inject("portless", [udp(("10.0.0.1", 1), ("198.18.0.1", 2))])[0].forwarded


def test_messages_and_streams_are_bounded():
    with running_daemon() as daemon:
        with grpc.insecure_channel(daemon.address) as channel:
            large = pb.InjectRequest(frames=[bytes(17 << 20)]).SerializeToString()
            with pytest.raises(grpc.RpcError, match="RESOURCE_EXHAUSTED"):
                channel.unary_unary("/lateen.v1.Control/Inject")(large, timeout=20)
        streams = [daemon.client.events() for _ in range(MAX_READERS)]
        with refused("RESOURCE_EXHAUSTED"):
            next(daemon.client.events())
        assert len(streams) == MAX_READERS
        assert daemon.client.deployments() == []


def test_a_slow_reader_is_told_how_many_events_it_missed():
    async def read_late():
        events = Events()
        reader = events.follow(pb.WatchEventsRequest(no_wait=True))
        for _ in range(REMEMBERED + 5):
            events.publish("edge", "link", "eth0 is up")
        return [(event.sequence, event.missed) async for event in reader]

    assert asyncio.run(read_late()) == [(6, 5), *((n, 0) for n in range(7, REMEMBERED + 6))]
