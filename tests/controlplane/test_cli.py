"""The `lateen` command, run as a user runs it."""

import gzip
import os
import pty
import subprocess
import sys

import pytest

from tests.support.captures import FRAME, pcap
from tests.support.outside import lateen, lateen_error, lateen_json, tshark

NAT = ("replay", "nat", "--set", "public=203.0.113.1")
CAPTURE = pcap([(1, 0, FRAME, len(FRAME))] * 3)
MINE = """\
from dataplane import *

class Blocker(NetworkFunction):
    class Config(Settings):
        port: int = 1

    def process(self, packet):
        port = self.config.port
        return drop("[red]\\"{blocked}\\\\") if packet.dst_port == port else forward()  # \x0c"
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in.pcap").write_bytes(CAPTURE)
    (tmp_path / "mine.py").write_text(MINE)
    return tmp_path


def test_replay_reports_the_contracts_keys():
    result = lateen_json(*NAT, "in.pcap", "-o", "out.pcapng")
    assert {key: result[key] for key in ("packets", "forwarded", "dropped", "drops", "tiers")} == {
        "packets": 3,
        "forwarded": 3,
        "dropped": 0,
        "drops": {},
        "tiers": {"nic": 0, "host": 3},
    }
    assert tshark("out.pcapng", "ip.src") == [("203.0.113.1",)] * 3


@pytest.mark.parametrize("arguments", [["-"], []])
def test_replay_is_a_filter_in_a_pipe(arguments):
    done = lateen("replay", "passthrough", *arguments, "-o", "-", input=gzip.compress(CAPTURE))
    assert done.stdout == CAPTURE
    assert "forwarded" in done.stderr


def test_replay_without_input_uses_a_sample_and_says_so():
    done = lateen(*NAT, "--two-way")
    assert "generated sample" in done.stderr
    assert b"forwarded  100,000" in done.stdout


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_users_nf_runs_from_its_file_and_its_text_stays_text(folder, target, encoding):
    (folder / "my nf.py").write_bytes(MINE.replace("\n", "\r\n").encode(encoding))
    result = lateen_json("replay", "my nf.py", "in.pcap", "--set", "port=7000", "--target", target)
    assert result["drops"] == {'[red]"{blocked}\\': 3}


def test_a_file_with_several_nfs_needs_the_class(folder):
    (folder / "two.py").write_text(MINE + MINE.replace("Blocker", "Other"))
    assert "two.py:Blocker or two.py:Other" in lateen_error("replay", "two.py", "in.pcap")
    assert lateen_json("replay", "two.py:Other", "in.pcap", "--target", "python")["forwarded"] == 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("replay", "natt", "in.pcap"), "Did you mean `nat`?"),
        (("replay", "in.pcap", "nat"), "The NF comes first"),
        (("replay", "nat", "in.pcap"), "--set public="),
        (("replay", "absent.py"), "absent.py: No such file"),
        (("replay", "mine.py:Blokcer"), "Did you mean `Blocker`?"),
        ((*NAT, "absent.pcap"), "absent.pcap: No such file"),
        ((*NAT, "."), "Is a directory"),
        ((*NAT, "mine.py"), "neither pcap nor pcapng"),
        ((*NAT, "in.pcap", "-o", "./in.pcap"), "is an input too"),
        ((*NAT, "in.pcap", "-o", "absent/out.pcap"), "directory does not exist"),
        ((*NAT, "in.pcap", "-o", "/dev/full"), "No space left"),
        ((*NAT, "in.pcap", "-o", "."), "Is a directory"),
        ((*NAT, "in.pcap", "-c", "absent.yaml"), "absent.yaml: No such file"),
        ((*NAT, "in.pcap", "--target", "sfot"), "Did you mean `soft`?"),
        (("generate", "-o", "out.pcap", "--size", "20"), "--size cannot be '20'"),
        (("generate", "-o", "out.pcap", "--flows", "0"), "--flows"),
        (("replay", "nat", "--set", "public=!!bool x"), "public"),
        (("bench", "natt"), "Did you mean `nat`?"),
    ],
)
def test_a_mistake_exits_with_2_and_one_message(arguments, message):
    (line,) = [line for line in lateen_error(*arguments).splitlines() if "Compiling" not in line]
    assert line.startswith("error: ")
    assert message in line


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (("class Config(Settings):", "class Config(Settings)"), "mine.py:4: expected ':'"),
        (("from dataplane", "from dataplain"), "mine.py:1: ModuleNotFoundError"),
        (
            ("    def process", "    def __init__(self, c): 1 / 0\n    def process"),
            "mine.py:7: Zero",
        ),
        (("    def process", "    def __init__(self): pass\n    def process"), "__init__"),
        (("def process(self, packet)", "def process(self)"), "mine.py:7"),
        (("def process", "def proces"), "needs a method `process"),
        (("(self, packet)", "(self, packet: 'Pakcet')"), "Pakcet"),
        (("port: int = 1", "port: u8 = 256"), "less than or equal to 255"),
        (("port: int = 1", "port: Packet = 1"), "mine.py: Pydantic"),
    ],
)
def test_a_mistake_in_an_nfs_file_is_located(folder, change, message):
    (folder / "mine.py").write_text(MINE.replace(*change))
    assert message in lateen_error("replay", "mine.py", "in.pcap")


def test_a_terminal_gets_a_progress_bar():
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "controlplane.cli.main", "replay", "passthrough", "in.pcap"]
    subprocess.run(command, stderr=theirs, check=True, env=os.environ | {"TERM": "xterm"})
    assert b"100%" in os.read(ours, 65536)


def test_list_names_the_built_in_nfs():
    listed = {nf["name"]: nf for nf in lateen_json("list")["nfs"]}
    assert listed["nat"]["required"] == ["public"]
    assert b"passthrough" in lateen("list").stdout


@pytest.mark.parametrize("filtering", ["endpoint-independent", "address-dependent"])
def test_explain_shows_a_nat_session_to_take_at_most_160_bytes(filtering):
    result = lateen_json("explain", "nat", "--set", f"filtering={filtering}")
    assert 100 < result["memory_bytes"] / result["settings"]["sessions"] <= 160
    sessions = next(state for state in result["state"] if state["name"] == "sessions")
    assert {"lookup", "insert", "read", "write"} <= sessions["accesses"].keys()
    assert ("filtered" in result["drops"]) == (filtering == "address-dependent")


def test_explain_shows_generated_code_that_names_the_source():
    assert "# mine.py:9: return drop(" in lateen("explain", "mine.py").stdout.decode()
    compile(lateen("explain", "mine.py", "--code").stdout, "generated", "exec")


def test_explain_takes_an_nf_that_is_too_large_for_the_nic(tmp_path):
    (tmp_path / "large.py").write_text(
        "from dataplane import *\n"
        "class Large(NetworkFunction):\n"
        "    def __init__(self, config):\n"
        "        self.a, self.b = Counter(1 << 24), Counter(1 << 24)\n"
        "    def process(self, packet):\n"
        "        self.a.count(packet, packet.src_port)\n"
        "        self.b.count(packet, packet.dst_port)\n"
        "        return forward()\n"
    )
    assert (
        "It cannot run there: this NF would need" in lateen("explain", "large.py").stdout.decode()
    )
    assert "MiB on the NIC" in lateen_error("explain", "large.py", "--target", "xdp")


def test_help_and_a_cached_replay_import_nothing_heavy():
    def imported(*arguments):
        log = lateen(*arguments, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}).stderr
        return {line.rpartition("|")[2].strip() for line in log.splitlines()}

    assert imported("--help") & {"typer", "dataplane.language", "pydantic", "rich"} == {"typer"}
    assert imported(*NAT, "in.pcap") & {"llvmlite", "numba", "numpy", "scapy"} == {"llvmlite"}
