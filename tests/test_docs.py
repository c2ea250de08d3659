"""The manual's examples work."""

import re
import shlex
import subprocess
import sys

import pytest

from dataplane import NetworkFunction
from dataplane.testing import Harness
from tests.support import sources
from tests.support.outside import ROOT, lateen

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([^)#:]+)(?:#[^)]*)?\)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_run(page, tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    (tmp_path / "my_nf.py").write_text(blocks(ROOT / "docs/tutorial.md", "python")[0])
    for line in "".join(blocks(page, "sh")).splitlines():
        words = shlex.split(line, comments=True)
        if words[:1] == ["lateen"] and words[1] != "bench" and "your.pcap" not in words:
            done = lateen(*words[1:], cwd=tmp_path)
            assert done.returncode == 0, f"{line}\n{done.stderr}"


def test_whole_nfs_compile_and_run(tmp_path):
    whole = [
        block
        for page in PAGES
        for block in blocks(page, "python")
        if "(NetworkFunction)" in block and "def process" in block
    ]
    assert len(whole) >= 4
    for number, block in enumerate(whole):
        function = sources.load(tmp_path, block, f"example{number}.py")
        assert issubclass(function, NetworkFunction)
        Harness(function).send(bytes(60))


def test_the_tutorial_quotes_its_example_files():
    example = "".join(path.read_text() for path in sorted((ROOT / "examples").glob("*.py")))
    for block in blocks(ROOT / "docs/tutorial.md", "python")[1:]:
        # Methods are quoted without their class's indentation.
        assert " ".join(block.split()) in " ".join(example.split())


def test_the_tutorials_unit_test_passes():
    command = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", "--import-mode=prepend"]
    subprocess.run([*command, "test_knock.py"], cwd=ROOT / "examples", check=True)
