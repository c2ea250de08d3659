"""Standard streams, damaged tails and signals leave no wrong or half-written file."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.captures import FRAME, interface, packet, pcap, section
from tests.support.daemons import eventually
from tests.support.outside import lateen_error, lateen_json

LATEEN = Path(sys.executable).with_name("lateen")
REPLAY = ("replay", "passthrough")
CAPTURE = pcap([(1, 0, FRAME, len(FRAME))] * 3)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in.pcap").write_bytes(CAPTURE)
    return tmp_path


def in_shell(line):
    done = subprocess.run(f"{LATEEN} {line}", shell=True, capture_output=True, text=True)
    assert "Traceback" not in done.stderr and "Exception" not in done.stderr, done.stderr
    return done


@pytest.mark.parametrize("name", ["/dev/stdout", "/dev/fd/1", "out.pcap"])
def test_standard_output_by_any_name_gets_the_capture_alone(folder, name):
    assert "forwarded" in in_shell(f"replay passthrough in.pcap -o {name} > out.pcap").stderr
    assert (folder / "out.pcap").read_bytes() == CAPTURE


@pytest.mark.parametrize(
    "line",
    [
        "replay passthrough - -o in.pcap < in.pcap",
        "replay passthrough -o in.pcap < in.pcap",
        "replay passthrough in.pcap -o - >> in.pcap",
        "flows - -o in.pcap --format csv < in.pcap",
    ],
)
def test_an_input_is_never_overwritten(folder, line):
    assert "is an input too" in in_shell(line).stderr
    assert (folder / "in.pcap").read_bytes() == CAPTURE


@pytest.mark.parametrize("content", [CAPTURE, section() + interface() + packet() * 3], ids=len)
def test_a_tail_of_zeros_is_no_packets(folder, content):
    (folder / "in.pcap").write_bytes(content + bytes(3_000_000))
    result = lateen_json(*REPLAY, "in.pcap")
    assert result["packets"] == 3
    assert "only zeros" in result["warnings"][0]
    (folder / "in.pcap").write_bytes(content + bytes(64) + content)
    assert str(len(content)) in lateen_error(*REPLAY, "in.pcap")


@pytest.mark.parametrize("ending", [signal.SIGHUP, signal.SIGTERM, signal.SIGINT, signal.SIGQUIT])
def test_a_signal_leaves_no_partial_file(folder, ending):
    # A shell starts its background jobs with some of these ignored.
    command = ["env", "--default-signal", LATEEN, *REPLAY, "-", "-o", "out.pcap"]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as child:
        child.stdin.write(CAPTURE)
        child.stdin.flush()
        eventually(lambda: list(folder.glob(".*.partial")))
        child.send_signal(ending)
        assert child.wait(60) == 128 + ending
    assert [path.name for path in folder.iterdir()] == ["in.pcap"]


@pytest.mark.parametrize("line", ["list", "replay passthrough in.pcap --json", "flows in.pcap"])
def test_a_full_standard_output_gets_one_message(line):
    done = in_shell(f"{line} > /dev/full")
    assert (done.returncode, done.stderr.count("No space left")) == (2, 1)


@pytest.mark.parametrize(
    "arguments",
    [
        ("flows", "in.pcap", "-o", "f.parquet"),
        ("flows", "in.pcap", "-o", "f.pcap"),
        (*REPLAY, "in.pcap", "-o", "f.csv"),
        ("generate", "-o", "f.pcap.zst"),
    ],
)
def test_a_files_name_does_not_promise_another_format(folder, arguments):
    assert "cannot be written as" in lateen_error(*arguments)
    assert [path.name for path in folder.iterdir()] == ["in.pcap"]
