"""Metrics, judged by Prometheus's own programs, and the systemd unit."""

import json
import socket
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

from testbed.lab.namespaces import start
from tests.support.daemons import NAT, PUBLIC, eventually, free_port, running_daemon
from tests.support.outside import ROOT, need_program
from tests.support.packets import udp


def get(port, path):
    with build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}{path}", timeout=10) as page:
        return page.read()


def test_prometheus_scrapes_metrics_that_promtool_approves(tmp_path):
    need_program("prometheus")
    need_program("promtool")
    ours, theirs = free_port(), free_port()
    job = {"job_name": "lateen", "static_configs": [{"targets": [f"127.0.0.1:{ours}"]}]}
    config = {"global": {"scrape_interval": "200ms"}, "scrape_configs": [job]}
    (tmp_path / "prometheus.yml").write_text(json.dumps(config))

    def query(expression):
        with suppress(OSError):
            answer = json.loads(get(theirs, f"/api/v1/query?{urlencode({'query': expression})}"))
            return [float(series["value"][1]) for series in answer["data"]["result"]]

    with running_daemon("--metrics", ours) as daemon, ExitStack() as cleanup:
        listen = f"--web.listen-address=127.0.0.1:{theirs}"
        command = ["prometheus", listen, "--config.file=prometheus.yml", "--storage.tsdb.path=data"]
        start(command, cleanup, cwd=tmp_path, stderr=subprocess.DEVNULL)
        daemon.client.deploy("nat", "edge", NAT)
        outward = [udp((f"10.0.0.{n}", 5000), ("198.18.0.1", 53)) for n in range(1, 4)]
        daemon.client.inject("edge", [*outward, udp(("198.18.0.1", 53), (PUBLIC, 9))])
        page = get(ours, "/metrics")
        subprocess.run(["promtool", "check", "metrics"], input=page, check=True)
        assert b"10.0.0." not in page
        eventually(lambda: query('lateen_packets_total{deployment="edge"}') == [4])
        assert query('lateen_dropped_packets_total{reason="no mapping"}') == [1]
        assert query('lateen_table_entries{table="sessions"}') == [3]
        assert query('lateen_grpc_requests_total{method="Inject",code="OK"}') == [1]
        daemon.client.remove("edge")
        assert b'deployment="edge"' not in get(ours, "/metrics")


def test_systemd_accepts_the_unit_and_hears_when_the_daemon_is_ready(tmp_path, monkeypatch):
    need_program("systemd-analyze")
    unit = (ROOT / "packaging/lateen.service").read_text()
    here = unit.replace("/opt/lateen/bin", str(Path(sys.executable).parent))
    (tmp_path / "lateen.service").write_text(here)
    verify = ["systemd-analyze", "verify", tmp_path / "lateen.service"]
    done = subprocess.run(verify, capture_output=True, text=True)
    assert (done.returncode, "lateen" in done.stderr) == (0, False), done.stderr
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(str(tmp_path / "notify"))
        manager.settimeout(10)
        monkeypatch.setenv("NOTIFY_SOCKET", str(tmp_path / "notify"))
        with running_daemon():
            assert manager.recv(64) == b"READY=1"
