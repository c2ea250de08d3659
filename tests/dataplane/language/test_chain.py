import pytest

from controlplane.cli.explanation import explain
from dataplane import LateenError, targets
from dataplane.loading.configured import ConfiguredNf
from dataplane.ports.batch import Batch, Frame
from tests.support import random_packets, setups
from tests.support.packets import tcp

WEB = {"vip": "203.0.113.80", "port": 80, "backends": "10.1.0.1"}


def run(nf, frames):
    engine, batch = targets.start(nf, "python"), Batch.of(frames)
    engine.process(batch)
    passed = [Frame(p.data, p.time, p.link, p.wire) for p in batch if not p.verdict]
    return passed, engine.drops()


def test_a_chain_equals_its_nfs_one_after_another():
    frames = [frame._replace(time=0) for frame in random_packets.frames(8, 2000)]
    stages = {"firewall": {"rules": setups.RULES}, "limiter": {"rate": 40}}
    stages["lb"] = {"services": setups.services(mode="gue")}
    chained, drops = run(ConfiguredNf(",".join(stages), stages).build(), frames)
    for name, settings in stages.items():
        frames, own = run(ConfiguredNf(name, settings).build(), frames)
        assert own.keys() & {"denied", "over rate"} or name == "lb"
        drops = {reason: count - own.get(reason, 0) for reason, count in drops.items()}
    assert chained == frames
    assert not any(drops.values())


def test_a_reply_crosses_the_chain_backwards():
    rules = {"action": "allow", "dst": "203.0.113.80"}
    chain = ConfiguredNf(
        "firewall,natlb", {"rules": rules, "services": WEB, "source": "10.9.9.9"}
    ).build()
    client, vip = ("192.0.2.1", 5000), ("203.0.113.80", 80)
    inside = ("10.9.9.9", 5000), ("10.1.0.1", 80)
    packets = tcp(client, vip, "S"), tcp(*inside[::-1], "SA")
    passed, _ = run(chain, [Frame(bytes(packet)) for packet in packets])
    assert [frame.data for frame in passed] == [
        bytes(tcp(*inside, "S")),
        bytes(tcp(vip, client, "SA")),
    ]


def test_a_chain_is_one_program_that_parses_once():
    def parser_calls(name):
        return explain(ConfiguredNf(name, {}, assume=True).build()).code.count(
            "if packet_parse_frame("
        )

    assert parser_calls("firewall,limiter,natlb") == parser_calls("natlb") > 0


def tagger(header, value):
    return f"""
from dataplane import *

class Tag(Header):
    value: u8

class Tagged(Packet):
    {header}: Tag

    def parse(self):
        self.{header}.extract(self.tcp.end)

class Nf(NetworkFunction):
    def process(self, packet: Tagged):
        packet.{header}.value = packet.{header}.value * 2 + {value}
        return forward()
"""


def test_each_stage_parses_its_own_headers(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, header, value in (("a", "one", 1), ("b", "two", 0), ("c", "one", 0)):
        (tmp_path / f"{name}.py").write_text(tagger(header, value))
    before, after = (
        bytes(tcp(("10.0.0.1", 1), ("10.0.0.2", 2), payload=p)) for p in (b"\1", b"\x0d")
    )
    assert run(ConfiguredNf("a.py,b.py,a.py", {}).build(), [Frame(before)])[0][0].data == after
    with pytest.raises(LateenError, match="both have `one`"):
        targets.start(ConfiguredNf("a.py,c.py", {}).build(), "python")


@pytest.mark.parametrize(
    "settings",
    [
        {"services": WEB, "Firewall.udp-timeout": 9},
        {"natlb": {"services": WEB}, "firewall": {"udp_timeout": 5}, "firewall.udp_timeout": "9s"},
    ],
)
def test_a_setting_needs_its_nfs_name_only_where_that_is_unclear(settings):
    found = ConfiguredNf("Firewall, natlb", settings).settings
    assert (found["firewall.udp_timeout"], found["natlb.udp_timeout"]) == (9, 300)


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("firewall,nat", {"udp_timeout": 9}, "`firewall.udp_timeout` or `nat.udp_timeout`"),
        ("limiter,limiter", {"rate": 9}, "`limiter.rate` or `limiter_2.rate`"),
        ("firewall,nat", {"rule": []}, "Did you mean `rules`?"),
        ("firewall,nat", {"firewal.rules": []}, "Did you mean `firewall`?"),
        ("firewall,nat", {"firewall.rule": []}, "Did you mean `rules`?"),
        ("firewall,natbl", {}, "Did you mean `natlb`?"),
        ("firewall,", {}, "lacks a name"),
        (",".join(["limiter"] * 17), {}, "at most 16"),
    ],
)
def test_a_mistake_in_a_chain_is_named(name, settings, message):
    with pytest.raises(LateenError) as refusal:
        ConfiguredNf(name, settings)
    assert message in str(refusal.value)
