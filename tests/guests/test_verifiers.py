"""Each kernel's verifier takes some form of each program."""

import pickle
from contextlib import suppress

import pytest

from controlplane.netmon.building import build
from dataplane.bpf import attachment, maps, toolchain
from dataplane.bpf.assembly import SPILL_WORDS
from dataplane.bpf.programs import Kind, Program, TooLargeError
from dataplane.bpf.tail_calls import TailCalls
from dataplane.hooks.compiling import compile_hook
from dataplane.hooks.loading import LoadedHook
from dataplane.language.port_map import PortMap
from dataplane.loading import catalog
from dataplane.loading.configured import ConfiguredNf
from dataplane.native.cpus import FAMILIES
from dataplane.targets.choice import TargetChoice
from dataplane.targets.xdp.design import FORMS, Design
from dataplane.targets.xdp.ports import PortPrograms
from tests.guests import qemu
from tests.support import setups
from tests.support.daemons import NAT
from tests.support.outside import need_bpf
from tests.support.thorough import thorough

SETTINGS = {name: setup.settings for name, setup in setups.SETUPS.items()} | {
    "nat": NAT,
    "nat64": NAT,
}


@pytest.fixture
def loaded(request, monkeypatch):
    """Programs, each with its forms in the order that they are tried. No kernel here sees them."""
    need_bpf()
    found, is_thorough = [], request.node.get_closest_marker("thorough")

    def note(name, code, given, kind=Kind.XDP):
        shapes = {symbol: shape_of(each) for symbol, each in given.items()}
        found.append(
            (f"{name} at {kind.name}", code if type(code) is list else [code], shapes, int(kind))
        )

    def note_forms(design, given, writer):
        # 6.12 leaves this one IPv4 alone.
        is_largest = (design.program.name, writer.__name__) == ("Nids", "TcBumpWriter")
        codes, fewest = [], 2 if is_largest else 3
        for form in (
            form
            for form in FORMS
            if len(form.shortcuts) >= fewest and (is_thorough or not form.spills)
        ):
            with suppress(TooLargeError):
                codes.append(design.code(writer, form))
        spill = maps.PerCpu.create("spill", SPILL_WORDS)
        note(
            f"{design.program.name}, {writer.__name__}",
            codes,
            given | {"spill": spill},
            writer.kind,
        )

    monkeypatch.setattr(Program, "load", note)
    monkeypatch.setattr(Design, "load", note_forms)
    return found


def shape_of(given):
    shapes = {
        maps.Block: [given.value_size],
        maps.PerCpu: [given.value_size // 8],
        maps.Hashed: [given.key_size, given.value_size, given.size],
    }
    return type(given).__name__, shapes.get(type(given), [given.size])


def load_nf(name, *places):
    for is_routed, at_tc in places:
        ports = PortMap(["inside", "outside"], is_live=True, is_routed=is_routed)
        nf = ConfiguredNf(name, SETTINGS.get(name, {}), ports=ports).build()
        design = TargetChoice.of("xdp").compile(nf, durable=True).design
        memory = maps.Block.create("memory", design.layout.size)
        PortPrograms(design, memory, is_routed=is_routed, at_tc=at_tc)


def load_hook(name):
    kind, shared = catalog.find(name, catalog.HOOKS), TailCalls(None)
    for site in ("tc", "xdp", "deployment"):
        hook = LoadedHook(compile_hook(kind(kind.Config()), site, 1).image)
        for each in hook.image.code:
            hook.program(each, shared.maps if each == Kind.XDP else shared.tc_maps)


def verify(system, loaded, folder):
    once = {codes[0]: (title, codes, *rest) for title, codes, *rest in loaded}
    (folder / "programs").write_bytes(pickle.dumps([*once.values()]))
    output = qemu.run(
        system, ["-m", "tests.guests.verifying", folder / "programs"], folder, minutes=20
    )
    assert output.count("accepted") == len(once) > 1


def test_the_oldest_kernel_takes_nat(loaded, tmp_path):
    load_nf("nat", (False, False))
    verify("6.1", loaded, tmp_path)


@pytest.mark.parametrize("system", thorough("6.1", "6.12", "arm64"))
def test_every_built_in_nf_and_hook_passes(system, loaded, tmp_path, monkeypatch):
    cpu = FAMILIES[qemu.family_of(system)]
    if not cpu.is_x86:
        monkeypatch.setattr(toolchain, "build", lambda _, text: toolchain.compile_text(text(), cpu))
    # tcx is newer than 6.1.
    places = [
        (is_routed, at_tc) for is_routed in (False, True) for at_tc in {False, system == "6.12"}
    ]
    for name in catalog.installed_names():
        load_nf(name, *places)
    for name in catalog.installed_names(catalog.HOOKS):
        load_hook(name)
    code = toolchain.build("dispatcher", attachment._dispatcher)
    Program.load("dispatcher", code, {"tail_calls": TailCalls(None).jumps})
    verify(system, loaded, tmp_path)


@pytest.mark.thorough
def test_the_agent_counts_on_the_oldest_kernel(tmp_path):
    (file := tmp_path / "agent.json").write_bytes(build().encoded())
    qemu.run("6.1", ["-m", "tests.support.clsact", file], tmp_path)


@pytest.mark.thorough
@pytest.mark.parametrize(("system", "kind"), [("6.1", "veth"), ("6.12", "netkit")])
def test_the_agent_counts_what_a_cni_redirects(system, kind, tmp_path):
    (file := tmp_path / "agent.json").write_bytes(build().encoded())
    qemu.run(system, ["-m", "tests.support.redirecting", file, kind], tmp_path)
