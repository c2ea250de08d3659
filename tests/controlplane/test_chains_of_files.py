"""NFs from files, in chains."""

import pytest

from tests.support.captures import FRAME, pcap
from tests.support.daemons import running_daemon
from tests.support.outside import lateen_json

NF = """\
from helpers import STEP
from lateen import NetworkFunction, forward

class Step(NetworkFunction):
    def process(self, packet):
        packet.ip.ttl -= STEP
        return forward()
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in.pcap").write_bytes(pcap([(1, 0, FRAME, len(FRAME))]))
    for name, step in (("a", 1), ("b", 10)):
        (tmp_path / name).mkdir()
        (tmp_path / name / f"{name}.py").write_text(NF)
        (tmp_path / name / "helpers.py").write_text(f"STEP = {step}\n")
    return tmp_path


@pytest.mark.parametrize(
    ("chain", "ttl"),
    [("a/a.py,b/b.py", 53), ("a/a.py,limiter", 63), ("limiter,b/b.py:Step", 54)],
)
def test_a_file_can_be_anywhere_in_a_chain_and_has_its_own_helpers(folder, chain, ttl):
    lateen_json("replay", chain, "in.pcap", "--target", "python", "-o", "out.pcap")
    assert (folder / "out.pcap").read_bytes()[-len(FRAME) :][22] == ttl


def test_so_it_is_in_a_deployment():
    with running_daemon() as daemon:
        lateen_json("deploy", "a/a.py,passthrough,b/b.py", "--name=ab", "--address", daemon.address)
        assert daemon.client.inject("ab", [FRAME])[0].frame[22] == 53
