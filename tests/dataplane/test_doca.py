"""The generated driver, on the model of DOCA Flow."""

import os
import subprocess
import sys

import pytest
from scapy.layers.inet import TCP

from dataplane import SECOND, targets
from dataplane.errors import UnsupportedError
from dataplane.loading.configured import ConfiguredNf
from dataplane.ports.batch import Batch, Frame
from dataplane.ports.loop import PacketLoop
from dataplane.targets.choice import TargetChoice
from dataplane.targets.doca import machine, toolchain
from dataplane.targets.site import Site
from testbed.selftest import script
from testbed.selftest.script import frame_between, reply_to
from tests.support import random_packets, setups, sources
from tests.support.conformance import observe
from tests.support.outside import ROOT, lateen, lateen_error, lateen_json, need_program
from tests.support.packets import udp
from tests.support.thorough import thorough

NATLB = ("natlb", "-c", ROOT / "examples/natlb.yaml")
FAULTS = {
    "full tables": {"room": 2},
    "failed completions": {"fail_one_in": 3},
    "late completions": {"most_delay": 9},
    "a port restart": {"reset_after": 60},
    "all at once": {"room": 4, "fail_one_in": 5, "most_delay": 4, "reset_after": 90},
}


# The next test runs it too.
@pytest.mark.thorough
def test_faults_mistranslate_no_packet_and_leak_no_entry():
    frames = list(random_packets.frames(5, 4000))
    expected = observe(setups.make("lb"), "python", frames)[:3]
    for name, faults in FAULTS.items():

        def break_it(engine, faults=faults):
            for fault, amount in faults.items():
                setattr(engine.tier.switch.model, fault, amount)

        *found, engine = observe(setups.make("lb"), "doca", frames, break_it)
        shared, model = engine.tier.switch.shared, engine.tier.switch.model
        assert tuple(found) == expected, name
        assert engine.completed_on_nic > 10, name
        assert bool(shared.failures + shared.restarts) == (name != "late completions"), name
        model.fail_one_in = 0
        for hour in (1, 2):
            engine.process(Batch.of([Frame(b"", engine.now + 3600 * hour * SECOND)]))
        assert (shared.rules, model.entries) == (0, 0), name
        engine.tier.switch.close()
        assert (model.objects, model.complaint) == (0, b""), name


MISTAKES = {
    "needs switch mode": ("ports.c", '"switch,hws,expert"', '"vnf,hws"'),
    "DPDK probes it first": (
        "devices.c",
        "return TRY(doca_dpdk_port",
        "return 1 || TRY(doca_dpdk_port",
    ),
    "past the pipes": ("devices.c", "fdb_def_rule_en=0,", ""),
    "log backend": ("devices.c", "TRY(doca_log_backend_set_sdk", "// TRY(doca_log_backend_set_sdk"),
    "once in a process": ("ports.c", "driver->is_initialised || ", ""),
    "cannot forward there": ("pipes.c", "DOCA_FLOW_FWD_RSS", "DOCA_FLOW_FWD_TARGET"),
    "encapsulation resources": ("ports.c", "RESOURCE_ENCAP, tunnels", "RESOURCE_ENCAP, 0"),
}


@pytest.mark.parametrize("complaint", [*[*MISTAKES][:2], *thorough(*[*MISTAKES][2:])])
def test_the_model_refuses_what_a_card_would(complaint, monkeypatch):
    name, right, wrong = MISTAKES[complaint]
    files = toolchain.driver_files()
    assert right in files[name]
    files[name] = files[name].replace(right, wrong)
    monkeypatch.setattr(toolchain, "driver_files", lambda: files)
    monkeypatch.setenv("CFLAGS", "-O0")
    nf = ConfiguredNf(*script.FUNCTIONS["lb, IP in IP"])
    with pytest.raises((UnsupportedError, RuntimeError), match=complaint):
        engine = targets.start(nf.build(), "doca")
        engine.process(Batch.of(frames := [Frame(x.frame) for x in script.lines_for(nf.build())]))
        engine.tier.switch.model.reset_after = 1
        engine.process(Batch.of(frames))


def test_a_match_that_is_too_wide_leaves_its_frames_to_the_cores():
    nf, events = ConfiguredNf(*script.FUNCTIONS["lb, IP in IP"]), []
    described = TargetChoice.of("doca").compile(nf.build()).offload().fields["switch"]
    assert [pipe["name"] for pipe in described["pipes"]] == ["tcp4", "udp4"]
    assert described["too_wide"]["tcp6"] == "it would match 49 bytes, and the switch can 44"

    nf = ConfiguredNf(*script.FUNCTIONS["lb"])
    site = Site(PacketLoop(emit=lambda kind, message, *more: events.append(message)))
    (target := TargetChoice.of("doca").compile(nf.build())).prepare()
    engine = target.start(0, 1, site)
    engine.tier.switch.model.widest_match = 32
    engine.tier.begin()
    assert "tcp6, udp6 stay on the Arm cores" in events[0]
    completed = {4: 0, 6: 0}
    for line in script.lines_for(nf.build()):
        before = engine.completed_on_nic
        engine.process(batch := Batch.of([Frame(line.frame)]))
        assert [None if packet.verdict else packet.data for packet in batch] == [line.expected]
        completed[6 if line.frame[12] == 0x86 else 4] += engine.completed_on_nic - before
    assert (completed[4] > 10, completed[6]) == (True, 0)


def test_the_doctor_says_how_to_prepare_a_card(tmp_path):
    def unmet():
        return {each.name: each.remedy for each in machine.requirements(tmp_path) if not each.ok}

    def add(name, port_name):
        (folder := tmp_path / "class/net" / name).mkdir(parents=True)
        (folder / "phys_port_name").write_text(f"{port_name}\n")
        (folder / "device").symlink_to(card)
        return folder

    (card := tmp_path / "devices/0000:03:00.0").mkdir(parents=True)
    (card / "driver").symlink_to(tmp_path / "bus/pci/drivers/mlx5_core")
    (bridge := tmp_path / "class/net/ovs-system").mkdir(parents=True)
    (pages := tmp_path / "kernel/mm/hugepages/hugepages-2048kB").mkdir(parents=True)
    (pages / "nr_hugepages").write_text("512\n")
    (master := add("p0", "p0") / "master").symlink_to(bridge)
    remedies = " ".join(unmet().values())
    for command in ("mlxconfig -d 0000:03:00.0 set", "del-port p0", "vm.nr_hugepages=1024"):
        assert command in remedies
    add("pf0hpf", "c1pf0"), master.unlink(), (pages / "nr_hugepages").write_text("1024\n")
    assert list(unmet()) == ["the DOCA SDK"]


@pytest.mark.thorough
def test_the_sanitizers_find_nothing():
    need_program("gcc")
    runtime = subprocess.check_output(["gcc", "-print-file-name=libasan.so"], text=True).strip()
    flags = "-g -fsanitize=address,undefined -fno-sanitize-recover=all -Wall -Werror"
    # Python leaks by design. The model's own count of objects shows the driver's leaks.
    options = {
        "CC": "gcc",
        "CFLAGS": flags,
        "LD_PRELOAD": runtime,
        "ASAN_OPTIONS": "detect_leaks=0",
    }
    test = test_faults_mistranslate_no_packet_and_leak_no_entry.__name__
    command = [sys.executable, "-c", f"from tests.dataplane.test_doca import *; {test}()"]
    done = subprocess.run(command, env=os.environ | options, cwd=ROOT, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()[-3000:]


def test_natlb_completes_long_flows_in_the_switch():
    engines = [targets.start(setups.make("natlb"), t) for t in ("python", "doca")]

    def both(packet):
        batches = [Batch.of([Frame(bytes(packet))]) for _ in engines]
        for engine, batch in zip(engines, batches, strict=True):
            engine.process(batch)
        (expected,), (found,) = batches
        assert (found.verdict, found.data) == (0, expected.data)
        return found.data

    for flags, answer in [("S", "SA"), *[("A", "A")] * 100, ("FA", "FA")]:
        request = frame_between(("192.168.0.1", 4000), ("203.0.113.1", 80), TCP, flags, 100)
        both(reply_to(both(request), answer))
    assert engines[1].completed_on_nic >= 0.95 * 204


def test_a_change_to_a_table_takes_the_rules_that_rest_on_it_away(tmp_path):
    body = """
        entry = self.ports.lookup(packet.ports.dst_port)
        if entry is None:
            return drop("closed")
        if packet.ports.src_port == 0:
            self.ports.remove(entry)
            return forward()
        if packet.ports.src_port < 9:
            entry.left = packet.ports.src_port
        packet.ports.dst_port = entry.left
        return forward()
    """
    function = sources.with_body(tmp_path, body, "self.ports = Table(u16, Pair, size=8)")
    engine = targets.start(nf := function(function.Config()), "doca")

    def send(port, count=1):
        frame = Frame(bytes(udp(("10.0.0.1", port), ("10.0.0.2", 53))))
        engine.process(batch := Batch.of([frame] * count))
        return {None if p.verdict else int.from_bytes(p.data[36:38]) for p in batch}

    def ports_sent():
        before, ports = engine.completed_on_nic, send(9, 100)
        assert engine.completed_on_nic > before
        return ports

    assert ports_sent() == {None}
    nf.ports.add(53)
    assert ports_sent() == {0}
    send(2)
    assert ports_sent() == {2}
    send(0)
    assert ports_sent() == {None}


def test_hardware_meters_are_asked_for_and_keep_the_rate():
    burst = [
        Frame(bytes(udp(("10.0.0.1", 9), ("10.0.0.2", 53))), n * SECOND // 20) for n in range(400)
    ]
    passed = []
    for hardware_meters in (False, True):
        engine = targets.start(setups.make("limiter"), "doca", hardware_meters=hardware_meters)
        engine.process(Batch.of(burst))
        passed.append(400 - engine.drops()["over rate"])
        assert engine.completed_on_nic >= 390 if hardware_meters else engine.completed_on_nic == 0
    assert passed[1] == pytest.approx(passed[0], abs=3)


def test_explain_gives_each_path_or_the_line_that_prevents_it():
    switch = lateen_json("explain", *NATLB, "--target", "DOCA")["switch"]
    assert switch["pipes"][0]["rewrites"] == ["ipv4_src", "ipv4_dst", "src_port", "dst_port"]
    assert any("tcp4" in path["offloaded"] for path in switch["paths"])
    assert any("pool.taken" in (path["because"] or "") for path in switch["paths"])
    assert b"--hardware-meters allows" in lateen("explain", "limiter", "--target", "doca").stdout


def test_the_build_cross_compiles_with_meson(tmp_path):
    need_program("meson"), need_program("aarch64-linux-gnu-gcc")
    assert lateen("build", *NATLB, "--target", "doca", "-o", tmp_path).returncode == 0
    machine = "system='linux'\ncpu_family='aarch64'\ncpu='aarch64'\nendian='little'"
    cross = f"[binaries]\nc='aarch64-linux-gnu-gcc'\n[host_machine]\n{machine}\n"
    (tmp_path / "arm.ini").write_text(cross)
    for command in ("setup b --cross-file arm.ini --werror -Dmodel=true", "compile -C b"):
        done = subprocess.run(["meson", *command.split()], cwd=tmp_path, capture_output=True)
        assert done.returncode == 0, done.stdout.decode()[-3000:]
    assert (tmp_path / "b/liblateen_doca.so").read_bytes()[18] == 183  # EM_AARCH64


def test_a_build_replaces_no_file_of_the_users(tmp_path):
    (tmp_path / "soft.py").write_text("mine")
    assert "is not from a build" in lateen_error("build", "passthrough", "-o", tmp_path)
    assert "cannot write" in lateen_error("build", "passthrough", "-o", tmp_path / "soft.py")
    assert (tmp_path / "soft.py").read_text() == "mine"
