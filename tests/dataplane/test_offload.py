"""What the NIC tier completes, and what it leaves to the host."""

import pytest

from dataplane import LateenError, NetworkFunction, Packet, Register, forward, u64
from dataplane.bpf import programs, toolchain
from dataplane.bpf.assembly import Assembly
from dataplane.compiler.offload import Offload
from dataplane.compiler.pipeline import compile_nf
from dataplane.ports.batch import Frame
from dataplane.targets.xdp import design
from dataplane.targets.xdp.design import FORMS, Design
from dataplane.testing import Harness
from nf.nat import Nat
from tests.support import sources
from tests.support.conformance import observe
from tests.support.outside import need_bpf
from tests.support.packets import assert_becomes, echo, tcp, udp

HOST, SERVER, PUBLIC = ("10.0.0.2", 5000), ("198.51.100.2", 80), ("203.0.113.1", 5000)


@pytest.fixture(scope="module")
def nat():
    need_bpf()
    return Harness(Nat, "xdp", public=PUBLIC[0])


def tier_of(nat, packet, expected=None):
    before = nat._engine.completed_on_nic
    assert_becomes(nat, packet, expected) if expected else nat.send(packet)
    return "nic" if nat._engine.completed_on_nic > before else "host"


@pytest.mark.parametrize("build", [udp, tcp])
def test_both_directions_of_a_resident_flow_are_translated_on_the_nic(nat, build):
    out, back = (
        (build(HOST, SERVER), build(PUBLIC, SERVER)),
        (build(SERVER, PUBLIC), build(SERVER, HOST)),
    )
    assert [tier_of(nat, *pair) for pair in (out, back, out)] == ["host", "nic", "nic"]


def test_what_changes_a_table_or_is_not_plain_goes_to_the_host(nat):
    tier_of(nat, tcp(HOST, SERVER))
    assert tier_of(nat, tcp(HOST, SERVER, "R"), tcp(PUBLIC, SERVER, "R")) == "host"
    assert tier_of(nat, echo("192.0.2.1", "192.0.2.2", 1)) == "host"


def test_the_nic_can_tell_that_the_host_has_no_entry(nat):
    assert tier_of(nat, udp(SERVER, (PUBLIC[0], 9))) == "nic"
    assert nat.drops["no mapping"] == 1


def test_traffic_on_the_nic_keeps_a_flow_from_expiring(nat):
    tiers = []
    for seconds in (400, 200, 200, 200, 301):
        nat.wait(seconds)
        tiers.append(tier_of(nat, udp(HOST, SERVER)))
    assert tiers == ["host", "nic", "nic", "nic", "host"]


@pytest.mark.parametrize(
    ("body", "is_counter"),
    [
        ("self.r[0] += packet.length", True),
        ("n = packet.src_port & 3; self.r[n] = self.r[n] + 1", True),
        ("self.r[0] = self.r[1] + 1", False),
        ("self.r[0] += self.r[0]", False),
        ("self.r[0] = (self.r[0] + 1) & 255", False),
        ("self.r[0] *= 3", False),
        ("old = self.r[0]; self.r[0] = old + 1; packet.src_port = old", False),
        ("n = packet.src_port & 1; old = self.r[n]; n += 1; self.r[n] = old + 1", False),
        ("self.r[0] += 1; packet.src_port = self.r[1]", False),
    ],
)
def test_only_a_register_that_is_merely_added_to_is_kept_on_both_tiers(tmp_path, body, is_counter):
    source = f"""
class Counting(NetworkFunction):
    def __init__(self, config):
        self.r = Register(u64, 4)
    def process(self, packet):
        {body}
        return forward()
"""
    offload = Offload(compile_nf(sources.load(tmp_path, source)(None)))
    assert (bool(offload.counters), bool(offload.obstacles())) == (is_counter, not is_counter)


def test_a_program_that_the_verifier_refuses_gets_one_line():
    need_bpf()
    asm = Assembly()
    asm.finish(asm.load(asm.CONTEXT, 4000))
    with pytest.raises(programs.RefusedError, match=r"^the kernel's verifier refuses it \(.*\)$"):
        programs.Program.load("bad", toolchain.compile_text(asm.text()), {})


def test_registers_that_the_nic_has_no_room_for_are_refused_by_size():
    class Large(NetworkFunction):
        def __init__(self):
            self.counts = Register(u64, 1 << 26)

        def process(self, packet: Packet):
            self.counts[packet.ipv4.src >> 6] += 1
            return forward()

    with pytest.raises(LateenError, match="512 MiB on the NIC"):
        Design(compile_nf(Large()), 1)


@pytest.mark.parametrize("form", [FORMS[1], FORMS[3]])
def test_the_forms_for_older_verifiers_do_the_same(form, tmp_path, monkeypatch):
    body = """
        total = 0
        for outer in range(2):
            for inner in range(8):
                if inner >= packet.ip.ttl & 7:
                    break
                total += self.weights[(total + outer) & 3] + 1
        packet.ip.ttl = total
        return forward()
    """
    function = sources.with_body(tmp_path, body, "self.weights = Register.of(u8, [1, 2, 3, 5])")
    monkeypatch.setattr(design, "FORMS", (form, None))
    packets = [udp(("10.0.0.1", 1), ("10.0.0.2", 2)) for _ in range(8)]
    for ttl, packet in enumerate(packets):
        packet.payload.ttl = ttl
    frames = [Frame(bytes(packet)) for packet in packets]
    need_bpf()
    *found, engine = observe(function(function.Config()), "xdp", frames)
    assert tuple(found) == observe(function(function.Config()), "python", frames)[:3]
    assert engine.completed_on_nic == (2 if form.cuts_searches else 8)
