"""`import lateen`, and what a newcomer starts from."""

import ast
import re
import subprocess
import sys
from dataclasses import asdict

import pytest
from scapy.layers.inet import IP, UDP
from scapy.utils import rdpcap, wrpcap

import lateen
from nf.limiter import Limiter
from tests.support import outside
from tests.support.manual import PAGES, blocks
from tests.support.outside import ROOT, lateen_error, lateen_json
from tests.support.packets import udp

OUT, BACK = udp(("10.0.0.1", 5000), ("192.0.2.1", 53)), udp(("192.0.2.1", 53), ("10.0.0.1", 5000))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    wrpcap("in.pcap", [OUT, BACK, OUT])
    return tmp_path


def test_replay_returns_what_the_command_prints():
    settings = {"public": "203.0.113.1"}
    result = lateen.replay("nat", "in.pcap", settings=settings, output="a.pcap", two_way=True)
    printed = lateen_json("replay", "nat", "in.pcap", "--set", "public=203.0.113.1", "--two-way")
    assert asdict(result) | {"seconds": 0} == printed | {"seconds": 0}
    assert [packet[IP].src for packet in rdpcap("a.pcap")][:2] == ["203.0.113.1", "192.0.2.1"]


@pytest.mark.parametrize("nf", [Limiter, "limiter", "sketch,limiter", ROOT / "nf/limiter.py"])
def test_replay_takes_a_class_a_name_a_chain_or_a_path(nf):
    result = lateen.replay(nf, "in.pcap", {"rate": 1, "burst": 1}, target="python")
    assert (result.forwarded, result.drops) == (2, {"over rate": 1})


def test_a_mistake_raises_one_error():
    for call, message in [
        (lambda: lateen.replay("nta", "in.pcap"), "Did you mean `nat`"),
        (lambda: lateen.replay(dict, "in.pcap"), "NetworkFunction"),
        (lambda: lateen.replay("limiter", [OUT]), "use a Harness"),
        (lambda: lateen.replay("limiter", "in.pcap", output="in.pcap"), "is an input too"),
        (lambda: lateen.flows("in.pcap", output="f.xlsx"), "cannot be written as .xlsx"),
        (lambda: lateen.plan("limiter", flow=5), "flows"),
        (lambda: lateen.Harness("nat"), "public"),
        (lambda: lateen.Harness(5), "a class, a name"),
    ]:
        with pytest.raises(lateen.LateenError, match=message):
            call()


def test_flows_and_plan_return_data():
    (row,) = lateen.flows("in.pcap").rows
    assert (row["Src IP"], row["Total Fwd Packet"], row["Total Bwd packets"]) == ("10.0.0.1", 2, 1)
    assert asdict(lateen.plan("limiter", flows=500)) == lateen_json(
        "plan", "limiter", "--flows=500"
    )


def test_the_harness_takes_a_name_and_follows_a_packets_own_time():
    nat = lateen.Harness("nat", public="203.0.113.1", sessions=8)
    request = IP(src="10.0.0.1", dst="192.0.2.1") / UDP()
    reply = IP(src="192.0.2.1", dst="203.0.113.1") / UDP()
    request.time = 1000
    assert nat.send(request).packet.src == "203.0.113.1"
    for reply.time, reason in ((1299, None), (1600.5, "no mapping")):
        assert nat.send(reply).reason == reason


def test_a_new_nf_runs_and_passes_its_test(folder):
    assert lateen_json("new", "port-guard")["files"] == ["port_guard.py", "test_port_guard.py"]
    command = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", "test_port_guard.py"]
    subprocess.run(command, check=True)
    assert lateen_json("replay", "port_guard.py", "in.pcap", "--target=python")["forwarded"] == 3
    (folder / "port_guard.py").write_text("mine")
    assert "is there already" in lateen_error("new", "port_guard")
    assert "has a module `json`" in lateen_error("new", "json")
    assert (folder / "port_guard.py").read_text() == "mine"


def test_the_manual_and_the_examples_import_only_lateen():
    texts = [path.read_text() for path in (ROOT / "examples").glob("*.py")]
    texts += (page.read_text() for page in PAGES if page.name != "compatibility.md")
    inner = r"(?m)^\s*(?:from|import) (?:dataplane|controlplane|testbed|nf)\b.*"
    assert [line for text in texts for line in re.findall(inner, text)] == []


def test_documented_forms_pass_strict_type_checks(folder):
    outside.lateen("examples")
    outside.lateen("new", "examples/fresh")
    (folder / "examples/gnn_model.py").unlink()
    quoted = " ".join("".join(p.read_text() for p in (ROOT / "examples").glob("*.py")).split())
    forms = [block for page in PAGES for block in blocks(page, "python")]
    forms = [block for block in forms if " ".join(block.split()) not in quoted]
    assert len(forms) >= 6
    for number, block in enumerate(forms):
        has_imports = isinstance(ast.parse(block).body[0], ast.Import | ast.ImportFrom)
        head = "from lateen import *\n" * (not has_imports)
        (folder / f"examples/form{number}.py").write_text(head + block)
    # As for an installed package, whose own stubs mypy does not report on.
    quiet = "[mypy-controlplane.api.*]\nignore_errors = true\n"
    config = f"[mypy]\nmypy_path = {ROOT}\nfollow_imports = silent\n{quiet}"
    (folder / "mypy.ini").write_text(config)
    command = [sys.executable, "-m", "mypy", "--strict", "--cache-dir", ROOT / "build/mypy"]
    done = subprocess.run([*command, *folder.glob("examples/*.py")], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
