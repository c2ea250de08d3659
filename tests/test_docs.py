"""The manual's examples work."""

import asyncio
import re
import shlex
import subprocess
import sys
from contextlib import ExitStack

import pytest

from dataplane import NetworkFunction
from dataplane.loading import configuration
from dataplane.testing import Harness
from tests.support import sources
from tests.support.daemons import GATEWAY, running_daemon
from tests.support.manual import PAGES, blocks
from tests.support.outside import ROOT, lateen


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([^)#:]+)(?:#[^)]*)?\)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
    for target, anchor in re.findall(r"\]\(([^)#:]*)#([^)]*)\)", page.read_text()):
        headings = re.findall(r"(?m)^#+ (.*)", (page.parent / (target or page.name)).read_text())
        assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


@pytest.mark.parametrize("name", ["firewall", "lb", "limiter", "nat", "nat64", "natlb", "sketch"])
def test_example_settings_make_an_nf(name):
    settings = configuration.read_file(ROOT / f"examples/{name}.yaml")
    assert Harness(name, **settings).send(bytes(60)).forwarded


@pytest.mark.parametrize("name", [page.name for page in PAGES])
def test_commands_run(name, tmp_path, monkeypatch):
    (page,) = [page for page in PAGES if page.name == name]
    lateen("examples", cwd=tmp_path)
    (tmp_path / "my_nf.py").write_text(blocks(ROOT / "docs/tutorial.md", "python")[0])
    with ExitStack() as cleanup:
        for line in "".join(blocks(page, "sh")).splitlines():
            words = shlex.split(line, comments=True)
            if words[:2] == ["lateen", "serve"]:
                monkeypatch.setenv(
                    "LATEEN_ADDRESS", cleanup.enter_context(running_daemon()).address
                )
            elif words[:1] == ["python"]:
                subprocess.run([sys.executable, *words[1:]], cwd=tmp_path, check=True)
            elif words[:1] == ["lateen"] and words[1] != "bench" and "your.pcap" not in words:
                done = lateen(*words[1:], cwd=tmp_path)
                assert done.returncode == 0, f"{line}\n{done.stderr}"


def test_the_apis_examples_run(monkeypatch, tmp_path):
    alone, with_client, with_finsy = blocks(ROOT / "docs/api.md", "python")
    assert b"over rate" in subprocess.check_output([sys.executable, "-c", alone], cwd=tmp_path)
    with running_daemon() as daemon:
        monkeypatch.setenv("LATEEN_ADDRESS", daemon.address)
        shown = subprocess.check_output([sys.executable, "-c", with_client], cwd=ROOT, text=True)
        assert "192.0.2.0/24" in shown
        exec(with_finsy, names := {})
        device = daemon.client.deploy(GATEWAY, "gateway").deployment.device_id
        asyncio.run(names["add_route"](daemon.address, device))
        assert daemon.client.table("gateway", "routes").get({"key": "192.0.2.0/24"})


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


def test_the_manual_quotes_its_example_files():
    example = "".join(path.read_text() for path in sorted((ROOT / "examples").glob("*.py")))
    pages = (
        ROOT / f"docs/{name}.md" for name in ("tutorial", "hooks", "example", "gnn", "extending")
    )
    # The tutorial's first is the reader's own file.
    for block in [block for page in pages for block in blocks(page, "python")][1:]:
        # Methods are quoted without their class's indentation.
        assert " ".join(block.split()) in " ".join(example.split())


def test_the_tutorials_unit_test_passes():
    command = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", "--import-mode=prepend"]
    subprocess.run([*command, "test_knock.py"], cwd=ROOT / "examples", check=True)
