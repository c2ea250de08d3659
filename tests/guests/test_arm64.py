"""The conformance suite on arm64, with code that was compiled here."""

import os
import subprocess
import sys

import pytest

from dataplane.native.cached_code import BUILD_FOR
from tests.guests import debian, qemu
from tests.support.outside import ROOT, need_program

pytestmark = pytest.mark.thorough
SUITE = ROOT / "tests/dataplane/conformance"
PYTEST = "-m", "pytest", "-v", "--tb=short", "--color=no", "-p", "no:cacheprovider"


def run(*command, **environment):
    usual = {name: value for name, value in os.environ.items() if name != "LATEEN_THOROUGH"}
    subprocess.run([*map(str, command)], env=usual | environment, cwd=ROOT, check=True)


def compile_for(folder, *tests):
    run(sys.executable, *PYTEST, *tests, **{BUILD_FOR: f"arm64:{folder / 'cache'}"})


@pytest.mark.parametrize("file", sorted(SUITE.glob("test_*.py")), ids=lambda file: file.stem)
def test_every_target_but_xdp_conforms_under_qemu_user(file, tmp_path):
    need_program("qemu-aarch64")
    compile_for(tmp_path, file)
    system = debian.unpacked("arm64")
    run(
        *("qemu-aarch64", "-cpu", "neoverse-n1", system / "usr/bin/python3.11", *PYTEST, file),
        QEMU_LD_PREFIX=str(system),
        LATEEN_CACHE_DIR=str(tmp_path / "cache"),
        PYTHONPATH=str(ROOT),
        CC="aarch64-linux-gnu-gcc",
        CI="1",
    )


def test_xdp_conforms_in_a_guest(tmp_path):
    test = "-m", "thorough", f"{SUITE}/test_built_in_nfs.py::test_nat_two_way"
    compile_for(tmp_path, *test)
    assert "1 passed" in qemu.run("arm64", [*PYTEST, *test], tmp_path, minutes=30)
