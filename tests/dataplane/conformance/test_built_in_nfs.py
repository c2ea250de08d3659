import pytest

from dataplane import SECOND, Packet, ip, targets
from dataplane.language.bits import IPV4_MAPPED
from dataplane.language.packets.common_frames import ALL_SHORTCUTS
from dataplane.ports.batch import Batch, Frame
from dataplane.state.arena import BURST
from nf.nat import Nat
from nf.nids.nids import LIMIT, SIGNATURE, SOURCE, Nids, Rule, Traits
from nf.nids.rule_table import RuleTable
from nf.nids.summaries import MASKS
from nf.passthrough import Passthrough
from testbed.two_way import TwoWay
from tests.support import random_packets, setups
from tests.support.conformance import assert_conforms, in_bursts
from tests.support.packets import udp
from tests.support.thorough import IS_THOROUGH, thorough

TIGHT = {
    "sessions": 12,
    "ports": "1023-1026",
    "udp_timeout": "200ms",
    "tcp_transitory_timeout": "50ms",
}
CHAINS = [name for name in setups.SETUPS if "," in name]
SINGLES = [name for name in setups.SETUPS if name not in CHAINS]
# The large ones take long to compile for the emulator.
ON_NFP = [name for name in SINGLES if IS_THOROUGH or name not in ("lb", "natlb")]
FORWARDS = [{"protocol": "udp", "port": 53, "to": "10.0.0.2", "to_port": 80}]


@pytest.mark.parametrize(
    "settings",
    [
        *thorough({"public": "203.0.113.1", "sessions": 1000}),
        {"public": ["203.0.113.1", "203.0.113.2"], "forwards": FORWARDS, **TIGHT},
        *thorough({"public": "203.0.113.1", "filtering": "address-dependent", **TIGHT}),
    ],
)
def test_nat(settings):
    fates = assert_conforms(
        lambda: Nat(Nat.Config(**settings)),
        random_packets.frames(1, 5000),
        on_nic=500,
        also={"doca": 100} | ({"nfp": 500} if "forwards" in settings else {}),
    )
    assert {"malformed", "no mapping", "ICMP error without a session"} <= set(fates)


@pytest.mark.parametrize("name", ["natlb", *thorough("firewall,natlb")])
def test_a_deployments_code_does_the_same(name):
    frames = random_packets.frames(5, 4000)
    assert_conforms(
        lambda: setups.make(name), [*in_bursts(frames[:3000]), *frames[3000:]], also={"deployed": 0}
    )


def test_entries_expire_between_batches_after_a_whole_burst():
    nat = Nat(Nat.Config(public="203.0.113.1", sessions=1000))
    engine = targets.start(nat)
    flows = (udp(("10.0.0.1", port), ("8.8.8.8", 53)) for port in range(1024, 1024 + 15 * BURST))
    engine.process(Batch.of(Frame(bytes(flow)) for flow in flows))
    assert len(nat.mappings) == 15 * BURST
    engine.advance(1000 * SECOND)
    assert len(nat.mappings) == 0


@pytest.mark.parametrize("name", [*SINGLES, *thorough(*CHAINS)])
def test_the_library(name):
    frames = list(random_packets.frames(5, 4000))
    fates = assert_conforms(
        lambda: setups.make(name),
        frames,
        on_nic=0 if name == "sketch" else 500,
        also={"doca": 0 if name in ("limiter", "sketch") else 50}
        | ({"nfp": 100} if name in ON_NFP else {}),
    )
    assert setups.SETUPS[name].drops <= set(fates)
    changed = sum(
        isinstance(f, tuple) and f[0] != p.data for f, p in zip(fates, frames, strict=True)
    )
    assert (changed > 20) == ("lb" in name)


def test_nids_and_its_meter():
    def add_rules(engine):
        """Once it has started, since the run's seed decides a rule's page."""
        shared, udp_only = (
            RuleTable(engine.nf),
            (MASKS["protocol"], Traits(17, 0, 0, 0, 0).packed()),
        )
        for rule in (
            Rule(SOURCE, IPV4_MAPPED | ip("8.8.8.8"), IPV4_MAPPED | ip("10.0.0.1"), 0, 0),
            Rule(SIGNATURE, IPV4_MAPPED | ip("203.0.113.1"), 0, *udp_only, 0, True),
            Rule(LIMIT, ip("2001:db8::1"), 0, 0, 0, SECOND),
        ):
            shared.add(rule, 1 << 62)

    fates = assert_conforms(
        lambda: Nids(Nids.Config(flows=24, records=16, timeout=2, allow=["10.0.0.2/32"])),
        random_packets.frames(5, 4000),
        on_nic=100,
        is_large=True,
        also={"nfp": 100, "doca": 0},
        prepare=add_rules,
    )
    assert {"attack source", "attack signature", "over the limit on new flows"} <= set(fates)


@pytest.mark.thorough
def test_nat_two_way(monkeypatch):
    monkeypatch.setattr("testbed.two_way.MAX_FLOWS", 100)
    config = Nat.Config(public="203.0.113.1", sessions=1000)
    assert_conforms(lambda: TwoWay(Nat(config)), random_packets.frames(1, 5000), on_nic=500)


def test_passthrough_changes_nothing():
    frames = list(random_packets.frames(5, 4000))
    fates = assert_conforms(
        lambda: Passthrough(Passthrough.Config()),
        frames,
        on_nic=1000,
        also={"nfp": 1000, "doca": 500},
    )
    assert [data for data, _ in fates] == [frame.data for frame in frames]


@pytest.mark.parametrize("shortcut", ALL_SHORTCUTS)
def test_a_shortcut_parses_exactly_as_the_parser_does(shortcut):
    def cells(parse, frame):
        packet = Packet()
        packet._begin(frame.data, frame.wire or 0, 0, frame.link)
        if not parse(packet):
            return None
        return {
            (p._name, c.name): value
            for p in packet._parts
            for c, value in p._cells.items()
            if value
        }

    taken = 0
    for frame in random_packets.frames(4, 6000):
        if (quick := cells(shortcut.parse, frame)) is not None:
            assert quick == cells(Packet._parse_frame, frame), frame
            assert len(frame.data) >= shortcut.size
            taken += 1
    assert taken > 100
