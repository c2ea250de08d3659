import logging
import shutil

from dataplane import targets
from dataplane.native import environment
from dataplane.native.library import Library
from dataplane.ports.batch import Batch, Frame
from dataplane.targets.soft import toolchain
from tests.support import sources
from tests.support.outside import ROOT

SOURCE = """
from dataplane.native.marks import native

@native
def triple(number):
    return 3 * number

__all__ = ["triple"]
"""


def compilations(caplog, source=SOURCE, result=21):
    caplog.clear()
    with caplog.at_level(logging.INFO, "lateen"):
        library = Library("a test", source)
    assert library.function("triple", 1)(7) == result
    return len(caplog.records)


def test_code_is_compiled_again_only_if_it_changed_or_is_damaged(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("LATEEN_CACHE_DIR", str(tmp_path))
    assert [compilations(caplog), compilations(caplog)] == [1, 0]
    (stored,) = tmp_path.glob("*.lateen")
    stored.write_bytes(stored.read_bytes()[:-9])
    assert [compilations(caplog), compilations(caplog)] == [1, 0]
    assert compilations(caplog, SOURCE.replace("3 *", "4 *"), 28) == 1


def test_numba_compiles_the_runtime_once_and_no_nf(tmp_path, monkeypatch):
    toolchain.runtime(), toolchain.runtime(toolchain.LOOK_AHEAD)
    monkeypatch.setenv("LATEEN_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.delattr("dataplane.native.toolchain.lower_with_numba")
    function = sources.with_body(tmp_path, "return drop('new')")
    engine = targets.start(function(None))
    engine.process(Batch.of([Frame(bytes(60))]))
    assert engine.drops() == {"new": 1}


def test_editing_a_target_leaves_the_others_code_cached(tmp_path, monkeypatch):
    package = shutil.copytree(ROOT / "dataplane", tmp_path / "dataplane")
    monkeypatch.setattr(environment, "_PACKAGE", package)
    for name in ("environment", "_digest"):
        monkeypatch.setattr(environment, name, getattr(environment, name).__wrapped__)
    names = ["soft", "xdp", "nfp", "doca"]

    def outdated_by(file):
        before = [environment.environment_of(f"dataplane.targets.{name}") for name in names]
        (package / file).write_text("edited = True")
        after = [environment.environment_of(f"dataplane.targets.{name}") for name in names]
        return [name for name, old, new in zip(names, before, after, strict=True) if old != new]

    assert outdated_by("targets/xdp/kernels/moves.py") == ["xdp"]
    assert outdated_by("targets/soft/codegen/steps.py") == ["soft"]
    assert outdated_by("state/kernels/index.py") == outdated_by("targets/tier.py") == names


def test_it_works_without_a_cache(tmp_path, monkeypatch, caplog):
    (tmp_path / "file").touch()
    monkeypatch.setenv("LATEEN_CACHE_DIR", str(tmp_path / "file" / "cache"))
    assert compilations(caplog) == 1
