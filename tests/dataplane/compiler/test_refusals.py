"""What is outside the language is refused at its line, with what to do instead."""

import pytest

from dataplane import LateenError
from dataplane.compiler.pipeline import compile_nf
from dataplane.testing import Harness
from tests.support import sources

SETUP = (
    "self.table = Table(u32, Pair, size=4); self.other = Table(u32, Pair, size=4); "
    "self.words = Register(u64, 4); self.counter = Counter(4); self.items = [1, 2]; self.total = 0"
)

# The body, the line of it that is blamed, and words from the problem and from the remedy.
CASES = [
    ("while packet.length:\n    pass", 1, "constant bound", "range(N)"),
    ("for i in range(packet.length):\n    pass", 1, "constant bound", "break"),
    ("for i in range(5000):\n    pass", 1, "at most 4096", "table"),
    ("for i in range(999):\n    for j in range(99):\n        pass", 2, "nested loops", "table"),
    ("for word in self.words:\n    pass", 1, "cannot run over", "range(N)"),
    ("for item in self.items:\n    break", 2, "`break` needs", "return"),
    ("for i in range(3):\n    pass\npacket.ip.ttl = i", 3, "after its loop", "Copy"),
    ("x = [packet.length]", 1, "list cannot be built", "tuple"),
    ("x = sum(i for i in (1, 2))", 1, "generators", "`for` loop"),
    ("x = packet.length / 2", 1, "`/`", "`//`"),
    ("x = packet.length * 1.5", 1, "not an integer", "whole units"),
    ("x = 10 // packet.ip.ttl", 1, "divisor may be zero", "max(x, 1)"),
    ("x = 1 << packet.ip.ttl - 1", 1, "shift may be negative", "& 63"),
    ("x = self.words[0] * 3 > 7", 1, "may not fit 64 bits", "u64("),
    ("x = packet.ipv6.src + 1", 1, "128-bit", "join128"),
    ("x = packet.ipv4.src == '10.0.0.1'", 1, "text cannot", "ip("),
    ("self.words[packet.ip.ttl] = 1", 1, "may be 255, outside 0 to 3", "% 4"),
    ("x = self.words[(packet.ip.ttl & 3) - 1]", 1, "may be -1", "% 4"),
    ("x = self.items[packet.ip.ttl & 3]", 1, "outside 0 to 1", "% 2"),
    ("pass\nself.counter.count(packet, packet.src_port)", 2, "outside 0 to 3", "% 4"),
    ("i = 0\nfor _ in range(5):\n    self.words[i] = 1\n    i += 1", 3, "may be 4", "% 4"),
    ("x = packet.read(self.words[0], u8)", 1, "offset may be huge", "u16("),
    ("entry = self.table.lookup(1)\nentry.left = 2", 2, "may be None", "is None"),
    (
        "e = self.table.lookup(1)\nif e or packet.length:\n    x = e.left",
        3,
        "may be None",
        "is None",
    ),
    ("e = self.table.lookup(1)\nif e:\n    self.other.remove(e)", 3, "of this table", "lookup"),
    ("x = self.table[1]", 1, "cannot be indexed", "lookup(key)"),
    ("x = self.table.lookup(Pair(1, packet.length))", 1, "expected an integer", ""),
    ("self.table.add(1)", 1, "outside `process`", "insert"),
    ("if self.table:\n    pass", 1, "neither true nor false", "len"),
    ("pair = Pair(1, packet.length)\npair.left = 2", 2, "cannot be changed", "new record"),
    ("x = Pair(lft=1)", 1, "no field `lft`", "`left`"),
    ("self.total += 1", 1, "cannot be set", "Register"),
    ("self.items.append(1)", 1, "cannot be called", "__init__"),
    ("packet.tcp.src_prot = 1", 1, "no attribute", "`src_port`"),
    ("x = pakcet.length", 1, "not defined", "`packet`"),
    ("packet.length = 1", 1, "read-only", "field"),
    ("packet.tcp._room = 9999", 1, "private", ""),
    ("packet.udp.pop()", 1, "decapsulate", ""),
    ("if packet.tcp:\n    pass", 1, "always true", "valid"),
    ("if packet.length:\n    x = 1\npacket.ip.ttl = x", 3, "not set on every path", "value first"),
    ("x = packet.tcp if packet.tcp.valid else packet.udp", 1, "on one path", "each branch"),
    ("self.process(packet)", 1, "calls itself", "loop"),
    ("try:\n    pass\nexcept ValueError:\n    pass", 1, "`try`", "drop("),
    ("raise ValueError('no')", 1, "`raise`", "drop("),
    ("import time", 1, "imported", "top of the file"),
    ("x = open('file')", 1, "cannot be called", "__init__"),
    ("print(packet.length)", 1, "python target only", "--target python"),
    ("drop('forgot to return')", 1, "no effect", "return"),
    ("return drop(f'{packet.length}')", 1, "text cannot be built", "literal"),
    ("return drop('')", 1, "needs a reason", "table full"),
    ("if packet.length:\n    return 1", 2, "instead of a verdict", "forward()"),
]


@pytest.mark.parametrize(("body", "line", "problem", "remedy"), CASES)
def test_it_is_refused_at_its_line(tmp_path, body, line, problem, remedy):
    function = sources.with_body(tmp_path, f"{body}\nreturn forward()", SETUP)
    with pytest.raises(LateenError) as caught:
        compile_nf(function(None))
    heading, excerpt, _ = str(caught.value).split("\n", 2)
    assert heading.startswith(f"user_nf.py:{7 + line}: ")
    assert problem in heading
    assert excerpt.strip() == body.splitlines()[line - 1].strip()
    assert remedy in str(caught.value)


def test_the_message_points_at_the_construct(tmp_path):
    function = sources.with_body(tmp_path, "while packet.length < 9:\n    pass")
    with pytest.raises(LateenError) as caught:
        Harness(function)
    assert str(caught.value) == (
        "user_nf.py:8: a loop needs a constant bound\n"
        "    while packet.length < 9:\n"
        "    ^^^^^\n"
        "Use `for _ in range(N)`, or compute the result directly."
    )


def test_a_path_without_a_verdict_is_refused(tmp_path):
    function = sources.with_body(tmp_path, "if packet.length:\n    return forward()")
    with pytest.raises(LateenError, match=r"user_nf.py:7: `process` can return None"):
        Harness(function)


def test_state_outside_the_nf_is_refused(tmp_path):
    source = """
        GLOBAL = Register(u8)
        class Subject(NetworkFunction):
            def process(self, packet):
                GLOBAL[0] = 1
                return forward()
    """
    with pytest.raises(LateenError, match="does not belong to the NF"):
        Harness(sources.load(tmp_path, source))


def test_an_nf_that_expands_without_limit_is_refused(tmp_path):
    loops = "".join(f"{'    ' * depth}for _ in (0,) * 200:\n" for depth in range(4))
    function = sources.with_body(tmp_path, f"{loops}{'    ' * 4}packet.ip.ttl\nreturn forward()")
    with pytest.raises(LateenError, match="too large"):
        Harness(function)


@pytest.mark.parametrize(
    "body",
    [
        "i = packet.ip.ttl\nif i < 4:\n    self.words[i] = 1",
        "i = packet.ip.ttl\nif i >= 4:\n    return forward()\nself.words[i] = 1",
        "n = packet.ip.ttl\nx = 10 // n if n else 0",
        "i = 0\nfor _ in range(4):\n    self.words[i] = 1\n    i += 1",
        "e = self.table.lookup(1)\nif e is not None and e.left:\n    e.right = 1",
        "t = self.table\ne = t.lookup(1) or t.insert(1)\n"
        "if not e:\n    return forward()\ne.left = 1",
        "e = None\nfor i in range(3):\n    e = self.table.lookup(i)\n    if e:\n        break",
        "self.words[0] = self.words[1] * self.words[2] - packet.time",
    ],
)
def test_what_is_provably_safe_is_accepted(tmp_path, body):
    function = sources.with_body(tmp_path, f"{body}\nreturn forward()", SETUP)
    assert Harness(function).send(bytes(60)).forwarded


def test_print_works_on_the_python_target(tmp_path, capsys):
    function = sources.with_body(tmp_path, "print(f'{packet.length} bytes')\nreturn forward()")
    Harness(function).send(bytes(60))
    assert capsys.readouterr().out == "60 bytes\n"
