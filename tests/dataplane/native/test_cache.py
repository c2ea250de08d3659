import logging

from dataplane.native.library import Library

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


def test_a_function_is_reused_only_with_the_same_constants_and_callees(
    tmp_path, monkeypatch, caplog
):
    monkeypatch.setenv("LATEEN_CACHE_DIR", str(tmp_path))
    source = SOURCE.replace("3 * number", "twice(number) + EXTRA")
    source += "@native\ndef twice(number):\n    return 2 * number\nEXTRA = 7\n"
    assert compilations(caplog, source) == compilations(caplog, source.replace("= 7", "= 8"), 22)
    assert compilations(caplog, source.replace("2 *", "5 *"), 42)
    assert len(list(tmp_path.glob("functions/*"))) == 4


def test_it_works_without_a_cache(tmp_path, monkeypatch, caplog):
    (tmp_path / "file").touch()
    monkeypatch.setenv("LATEEN_CACHE_DIR", str(tmp_path / "file" / "cache"))
    assert compilations(caplog) == 1
