"""The wheel works away from the checkout, with no compiler on the path."""

import json
import shutil
import subprocess
import sys
import sysconfig
import venv

from tests.support.captures import FRAME, pcap
from tests.support.outside import ROOT


def test_the_wheel_replays_a_capture(tmp_path):
    source, environment = tmp_path / "source", tmp_path / "venv"
    shutil.copytree(
        ROOT, source, ignore=shutil.ignore_patterns(".*", "build", "*.egg-info", "*.pcap*")
    )
    pip = [sys.executable, "-m", "pip", "--quiet"]
    offline = ["--no-deps", "--no-index"]
    subprocess.run(
        [*pip, "wheel", *offline, "--no-build-isolation", "-w", tmp_path, source], check=True
    )
    shutil.rmtree(source)
    venv.create(environment)
    python = environment / "bin" / "python"
    subprocess.run(
        [*pip, "--python", python, "install", *offline, *tmp_path.glob("*.whl")], check=True
    )
    # The dependencies are borrowed. That leaves out this checkout, which a hook would have to add.
    (packages,) = environment.glob("lib/*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    assert (packages / "testbed/bench/peers/nat.c").exists()

    bare = {"PATH": "", "HOME": str(tmp_path)}
    subprocess.run([environment / "bin/lateen", "examples"], cwd=tmp_path, env=bare, check=True)
    written, kept = ({p.name for p in (at / "examples").glob("*.*")} for at in (tmp_path, ROOT))
    assert written == {name for name in kept if not name.startswith(".")}
    subprocess.run([environment / "bin/lateen", "new", "guard"], cwd=tmp_path, env=bare, check=True)

    (tmp_path / "in.pcap").write_bytes(pcap([(1, 0, FRAME, len(FRAME))]))
    command = [
        environment / "bin" / "lateen",
        "replay",
        "nat",
        "in.pcap",
        "--set",
        "public=203.0.113.1",
    ]
    output = subprocess.check_output([*command, "-o", "out.pcap", "--json"], cwd=tmp_path, env=bare)
    assert json.loads(output)["forwarded"] == 1
    assert bytes([203, 0, 113, 1]) in (tmp_path / "out.pcap").read_bytes()
