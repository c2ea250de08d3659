"""Detectors in other processes, and `nids` in the daemon."""

import signal
import socket
import ssl
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

from controlplane.kubernetes import certificates
from dataplane import LateenError
from dataplane.ports.batch import Batch
from nf.nids import Nids
from nf.nids.detectors import detector_for, serving
from testbed.kafka import cluster
from testbed.lab.namespaces import start
from testbed.training import training_set_of
from tests.controlplane.test_monitoring import get
from tests.support import floods
from tests.support.daemons import crash, eventually, free_port, history, refused, running_daemon
from tests.support.floods import SERVER, bot, flood
from tests.support.outside import lateen_json, need_program


@pytest.fixture(scope="module")
def window():
    return training_set_of([[Batch.of(flood(seconds=0.1))]])[0].windows[0][-1]


@pytest.mark.parametrize("transport", ["gRPC", "Kafka"])
def test_a_remote_detector_finds_what_a_local_one_does(transport, window, tmp_path):
    with ExitStack() as cleanup:
        is_kafka = transport == "Kafka"
        address = cleanup.enter_context(cluster()) if is_kafka else f"unix:{tmp_path}/d.sock"
        detect = detector_for(Nids.Config(detector=address))
        with pytest.raises(LateenError, match="answer"):
            detect.detect(window)

        def findings():
            with suppress(LateenError):
                return detect.detect(window)

        with serving(floods.model(), address, None):
            assert eventually(findings) == floods.model().forest.detect(window)


def test_kafkas_queues_do_not_fill(window, tmp_path):
    (config := tmp_path / "kafka").write_text(
        "\ufeff# few\r\n\r\nQueue.Buffering.Max.Messages = 5\r\n"
    )
    with cluster() as address, serving(floods.model(), address, None, config):
        detect = detector_for(Nids.Config(detector=address, kafka_config=str(config))).detect

        def findings():
            with suppress(LateenError):
                return detect(window)

        first = eventually(findings)
        assert [eventually(findings, 10) for _ in range(20)] == [first] * 20


@pytest.mark.thorough
def test_a_kafka_detector_starts_again_after_a_kill(model_file):
    with ExitStack() as cleanup:
        command = [Path(sys.executable).with_name("lateen"), "nids", "serve", model_file]
        command += ["--listen", cleanup.enter_context(cluster())]
        for _ in range(2):
            detector = start(command, cleanup, stderr=subprocess.PIPE)
            assert any(b"Listening" in line for line in detector.stderr)
            detector.kill()


def test_kafka_takes_tls_and_sasl_from_its_config_file(window, tmp_path):
    def problem_with(address, **properties):
        lines = (f"{name.replace('_', '.')}={value}\n" for name, value in properties.items())
        (config := tmp_path / "kafka").write_text("".join(lines))
        with pytest.raises(LateenError) as raised:
            detector_for(Nids.Config(detector=address, kafka_config=str(config))).detect(window)
        return str(raised.value)

    assert "No such configuration property" in problem_with("kafka://127.0.0.1:1", sasl_pasword="x")
    account = {"sasl_mechanism": "PLAIN", "sasl_username": "a", "sasl_password": "b"}
    with cluster() as address:
        assert "SASL" in problem_with(address, security_protocol="SASL_PLAINTEXT", **account)

    broker, own = map(
        certificates.store, certificates.issue(["127.0.0.1"]), (tmp_path / "a", tmp_path / "b")
    )
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=broker.ca)
    context.load_cert_chain(broker.cert, broker.key)
    context.verify_mode = ssl.CERT_REQUIRED
    files = {
        "ssl_ca_location": own.ca,
        "ssl_certificate_location": own.cert,
        "ssl_key_location": own.key,
    }
    with socket.create_server(("127.0.0.1", 0)) as server, ThreadPoolExecutor(1) as thread:
        server.settimeout(30)
        request = thread.submit(lambda: context.wrap_socket(server.accept()[0], True).recv(6))
        problem_with(
            f"kafka://127.0.0.1:{server.getsockname()[1]}", security_protocol="SSL", **files
        )
    # Its API key is that of ApiVersions.
    assert request.result()[4:] == bytes([0, 18])


def test_a_malformed_window_is_refused(tmp_path):
    need_program("grpcurl")
    with serving(floods.model(), address := f"unix:{tmp_path}/d.sock", None):
        asked = '{"version": 1, "method": "forest", "destinations": "AAAA"}'
        command = ["grpcurl", "-plaintext", "-d", asked, address, "lateen.v1.Detector/Judge"]
        done = subprocess.run(command, capture_output=True, text=True)
    assert "InvalidArgument" in done.stderr
    assert "whole rows" in done.stderr


@pytest.fixture(scope="module")
def daemon():
    with running_daemon("--metrics", port := free_port()) as daemon:
        daemon.metrics = lambda: get(port, "/metrics")
        yield daemon


def dropped(client, name, **traits):
    """The share of a flood."""
    frames = [frame.data for frame in flood(seconds=1, **traits)]
    return sum(result.reason is not None for result in client.inject(name, frames)) / len(frames)


def test_rules_are_listed_kept_through_an_update_and_lifted(daemon, model_file):
    client, address = daemon.client, ("--address", daemon.address)
    client.deploy("nids", "guard", {"model": model_file, "rule_time": "10m"})
    assert dropped(client, "guard", sources=1) > 0.9
    assert SERVER in history(client, "attack")[0]
    subprocess.run(["promtool", "check", "metrics"], input=daemon.metrics(), check=True)
    assert b'lateen_nids_alerts_total{deployment="guard",kind="SYN flood"} 1' in daemon.metrics()

    before = client.mitigation("guard").rules[0].dropped
    client.update("guard", {"rule_time": "20m"})
    assert dropped(client, "guard", sources=1) == 1
    (rule,) = lateen_json("nids", "rules", "guard", *address)["rules"]
    assert (rule["match"], rule["dropped"]) == (f"from {bot(1)}", before + 2000)
    assert lateen_json("nids", "alerts", "guard", *address)["alerts"][0]["victim"] == SERVER

    with refused("NOT_FOUND", "no rule for 192.0.2.1"):
        client.lift_rules("guard", ["192.0.2.1"])
    assert len(lateen_json("nids", "lift", "guard", rule["id"], *address)["lifted"]) == 1
    assert client.mitigation("guard").rules == []
    assert dropped(client, "guard", sources=1, rate=10) == 0


def test_a_restart_needs_no_model_file_and_finds_the_state_whole(daemon, model_file, tmp_path):
    client, copy = daemon.client, tmp_path / "copy.json"
    copy.write_bytes(Path(model_file).read_bytes())
    client.deploy("nids", "kept", {"model": str(copy), "rule_time": "10m"})
    copy.unlink()
    assert dropped(client, "kept", victim="192.0.2.1") > 0.9
    client.lift_rules("kept", None)
    client.update("kept", {"rule_time": "20m"})
    assert dropped(client, "kept", victim="192.0.2.2") > 0.9
    crash(daemon)
    daemon.start()
    eventually(lambda: client.deployment("kept").phase == "running")
    assert "damaged" not in daemon.log
    assert dropped(client, "kept") > 0.9


@pytest.mark.parametrize("failure", [signal.SIGKILL, signal.SIGSTOP])
def test_forwarding_goes_on_while_the_detector_is_down(daemon, model_file, tmp_path, failure):
    client, address, name = daemon.client, f"unix:{tmp_path}/d.sock", failure.name.lower()
    command = [Path(sys.executable).with_name("lateen"), "nids", "serve", model_file]
    with ExitStack() as cleanup:
        detector = start([*command, "--listen", address], cleanup, stderr=subprocess.PIPE)
        next(line for line in detector.stderr if b"Listening" in line)
        client.deploy("nids", name, {"detector": address})
        assert dropped(client, name, sources=1) > 0.9
        detector.send_signal(failure)
        assert dropped(client, name, victim="192.0.2.1") == 0
        assert dropped(client, name, sources=1) == 1
        assert "does not answer" in client.mitigation(name).detector_problem
        client.remove(name)
