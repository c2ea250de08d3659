"""A start may skip the frontend only if the frontend would make the same program again."""

import textwrap

import pytest

from dataplane.compiler import pipeline
from dataplane.loading.configured import ConfiguredNf
from tests.support.outside import lateen, lateen_json

NF = """
from lateen import *
import helper

LARGEST = 100

class Sized(NetworkFunction):
    class Config(Settings):
        reason: str = "long"

    def process(self, packet):
        if helper.size(packet) > LARGEST:
            return drop(self.config.reason)
        return forward()
"""

#: Each reads a NUMBER in another way: what stands before the class, and the expression.
WAYS = {
    "a default": ("def get(n=NUMBER): return n", "get()"),
    "a closure": (
        "def make(n):\n    def get(): return n\n    return get\nget = make(NUMBER)",
        "get()",
    ),
    "a class": ("class A: n = NUMBER\nclass B(A): pass\nb = B()", "b.n"),
    "a list": ("items = [0, NUMBER]", "items[packet.length & 1]"),
    "a dict": ("items = {'n': [NUMBER]}", "items['n'][0]"),
    "an enum": ("import enum\nE = enum.IntEnum('E', {'N': NUMBER})", "E.N"),
    "a record": ("class R(Record): n: u8 = NUMBER", "R().n"),
    "a width": ("class R(Record): n: bits(NUMBER)", "R(packet.length).n"),
    "a rate": ("rate = Rate(NUMBER)", "rate.per_second"),
    "a truth": ("class T:\n    def __bool__(self): return NUMBER == 2\nt = T()", "1 if t else 2"),
    "an operator": ("class T:\n    def __add__(self, n): return NUMBER\nt = T()", "t + 1"),
    "a descriptor": (
        "class D:\n    def __get__(self, *_): return NUMBER\nclass T: n = D()\nt = T()",
        "t.n",
    ),
}


class Store(dict):
    read, write = dict.get, dict.__setitem__


def test_a_cached_start_follows_a_helper_a_global_and_a_setting(tmp_path):
    nf, helper, capture = tmp_path / "sized.py", tmp_path / "helper.py", tmp_path / "in.pcap"
    lateen("generate", "-o", capture, "--packets", "10", "--size", "64")
    nf.write_text(NF)
    helper.write_text("def size(packet):\n    return packet.length\n")

    def drops(*settings):
        return lateen_json("replay", nf, capture, *settings)["drops"]

    assert drops() == drops() == {}
    helper.write_text("def size(packet):\n    return 2 * packet.length\n")
    assert drops() == {"long": 10}
    assert drops("--set", "reason=large") == {"large": 10}
    nf.write_text(NF.replace("100", "200"))
    assert drops() == {}


@pytest.mark.parametrize("way", WAYS)
def test_a_change_outside_the_source_is_noticed(way, tmp_path):
    before, expression = WAYS[way]
    source = tmp_path / "subject.py"
    source.write_text(
        f"from lateen import *\nimport os\nNUMBER = int(os.environ['NUMBER'])\n{before}\n"
        + textwrap.dedent(f"""
        class Subject(NetworkFunction):
            def process(self, packet):
                packet.ip.ttl = {expression}
                return forward()
        """)
    )
    code, store = compile(source.read_text(), source, "exec"), Store()

    def digest(number, store):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("NUMBER", str(number))
            exec(code, names := {"__name__": "subject"})
        program = pipeline.compile_nf(names["Subject"](None), store=store)
        return program.digest, [list(constants) for constants in program.states.values()]

    assert digest(2, store) != digest(3, store) == digest(3, None) == digest(3, store)
    assert bool(store) == (way != "an operator")


@pytest.mark.parametrize("name", ["nat", "natlb", "firewall", "limiter", "sketch", "flowmeter"])
def test_an_unchanged_nf_skips_the_frontend(name, monkeypatch):
    configured, store = ConfiguredNf(name, {}, assume=True), Store()
    first = pipeline.compile_nf(configured.build(), store=store)
    monkeypatch.delattr(pipeline, "_compile")
    second = pipeline.compile_nf(configured.build(), store=store)
    assert pipeline.digest_of_program(second) == first.digest
    assert not {*first.states.values()} & {*second.states.values()}
