"""A wrong program or file gets a message that names its line."""

import json
import random
import re

import pytest

from dataplane import LateenError
from dataplane.compiler.pipeline import compile_nf
from dataplane.loading.configured import ConfiguredNf
from dataplane.testing import Harness
from tests.support import p4_programs
from tests.support.outside import ROOT
from tests.support.p4_programs import PROGRAMS
from tests.support.packets import tcp
from tests.support.thorough import IS_THOROUGH

ROUTER = ROOT / "examples/router.p4"
HEADER = "header h_t { bit<8> a; bit<8> b; }\n"
TABLE = "action a() {} table t { %s }"
DOUBLING = "".join(f"#define M{n + 1} M{n} M{n}\n" for n in range(40))
WRONG = [
    ({"ingress": "hdr.h.a = 1 hdr.h.b = 2;"}, "`hdr` cannot be here. Is `;` missing"),
    ({"ingress": "hdr.h.aa = 1;"}, "h_t has no field `aa`"),
    ({"ingress": "hdr.h.a = std.ingress_port;"}, "this needs bit<8>, not bit<9>"),
    ({"ingress": "hdr.h.a = hdr.h.a + 16w1;"}, "needs one type, not bit<8> and bit<16>"),
    ({"ingress": "if (hdr.h.a) {}"}, "this needs bool, not bit<8>"),
    ({"ingress": "hdr.h.a = hdr.h.b[8:1];"}, "this slice is not within bit<8>"),
    ({"ingress": "hdr.h.a = 0b12;"}, "`0b12` is not a number"),
    ({"ingress": "hdr.h.a = hdr.h.b / 0;"}, "divides by zero"),
    ({"ingress": "hdr.h.a = (bit<8>)(int<16>) hdr.h.b;"}, "cannot be cast"),
    ({"ingress": "hdr.h = {1};"}, "h_t takes 2 values, not 1"),
    ({"ingress": "bit<128> w; w = w * w;"}, "`*` on more than 64 bits is not supported"),
    ({"ingress": "recirculate_preserving_field_list(0);"}, "can only be used in egress"),
    ({"ingress": "hdr.h.a = " + "(" * 99 + "1" + ")" * 99 + ";"}, "nest more than 64 deep"),
    ({"ingress": "hdr.h.a = " + "hdr.h.b + " * 5000 + "1;"}, "nests too deeply"),
    ({"ingress": "hdr.h.a = 1 << 1000000000;"}, "a constant has at most"),
    ({"deparser": "hdr.h.a = 1;"}, "this cannot be changed"),
    ({"parser": "state start { transition nowhere; }"}, "there is no state `nowhere`"),
    ({"parser": "state start { p.extract(hdr.h.a); }"}, "this needs a header, not bit<8>"),
    (
        {"types": HEADER + "extern void beep();", "ingress": "beep();"},
        "the extern `beep` is not supported",
    ),
    (
        {"types": HEADER + "bit<8> f(in bool b) { if (b) { return 1; } }", "ingress": "f(true);"},
        "on every path",
    ),
    ({"types": HEADER + "void f(out bit<8> x) {}", "ingress": "f(1);"}, "so it needs a variable"),
    (
        {"declared": TABLE % "key = { hdr.h.a: fuzzy; } actions = { a; }", "ingress": "t.apply();"},
        "match kind `fuzzy` is not supported",
    ),
    (
        {
            "declared": TABLE % "actions = { a; } default_action = NoAction;",
            "ingress": "t.apply();",
        },
        "not among the table's actions",
    ),
    ({"types": "#include <psa.p4>"}, "the architecture psa is not supported"),
    ({"types": '#include "missing.p4"'}, "'missing.p4' not found"),
    ({"types": '#include "program.p4"'}, "includes nest more than 32 deep"),
    ({"types": "#error no good"}, "no good"),
    (
        {"types": "#define M0 1\n" + DOUBLING + "const int x = M40;"},
        "expands to more than 200,000 tokens",
    ),
]


@pytest.mark.parametrize(("parts", "message"), WRONG, ids=[message for _, message in WRONG])
def test_a_wrong_program_is_refused_at_its_line(parts, message, tmp_path):
    with pytest.raises(LateenError, match=re.escape(message)) as caught:
        Harness(path := p4_programs.write(tmp_path, **parts))
    line = path.read_text().splitlines()[
        int(re.match(r"program\.p4:(\d+): ", str(caught.value))[1]) - 1
    ]
    assert any(each in line for part in parts.values() for each in part.splitlines())


def test_controls_that_multiply_and_large_files_are_refused(tmp_path):
    controls = "".join(
        f"control C{n + 1}() {{ apply {{ {f'C{n}.apply(); ' * 9} }} }}\n" for n in range(12)
    )
    path = p4_programs.write(
        tmp_path, types=f"{HEADER} control C0() {{ apply {{}} }} {controls}", ingress="C12.apply();"
    )
    with pytest.raises(LateenError, match="the program is too large"):
        Harness(path)
    with pytest.raises(LateenError, match="at most 2 MiB"):
        Harness(p4_programs.write(tmp_path, types=" " * (2 << 20)))


def test_mutated_programs_compile_or_get_a_message(tmp_path):
    rng, compiled = random.Random(1), 0
    programs = [
        re.findall(r"\w+|\S|\s+", path.read_text()) for path in sorted(PROGRAMS.glob("*.p4"))
    ]
    for number in range(3000 if IS_THOROUGH else 120):
        words = [*programs[number % len(programs)]]
        places = [n for n, word in enumerate(words) if not word.isspace()]
        # Words for words and signs for signs, so that many get past the grammar.
        place = rng.choice(places)
        alike = [words[n] for n in places if words[n].isidentifier() == words[place].isidentifier()]
        words[place] = rng.choice(["", *rng.sample(alike, 7)])
        (path := tmp_path / "mutant.p4").write_text("".join(words))
        try:
            compile_nf(ConfiguredNf(path, {}).build())
            compiled += 1
        except LateenError as error:
            assert re.match(r"mutant\.p4:\d+: (?!\w+Error)", str(error)), error
    assert compiled > 5


def test_a_program_and_its_entries_are_read_as_people_save_them(tmp_path):
    for name, given in (("R.P4", ROUTER), ("routes", ROUTER.with_suffix(".txt"))):
        text = given.read_text().replace("table_add", "\n\tTABLE_ADD").replace("\n", " \r\n")
        (tmp_path / name).write_bytes(b"\xef\xbb\xbf" + text.encode() + b"// caf\xe9")
    result = Harness(tmp_path / "R.P4", entries=[tmp_path / "routes"]).send(
        tcp(("1.1.1.1", 1), ("10.0.0.1", 2))
    )
    assert (result.port, result.packet.dst) == (1, "02:00:00:00:00:01")


def runtime_json(**changes):
    entry = {
        "table": "Route.routes",
        "match": {"hdr.ipv4.dst": ["10.0.0.0", 8]},
        "action_name": "Route.send",
    }
    entry |= {"action_params": {"port": 5, "next_hop": "02:00:00:00:00:07"}} | changes
    return json.dumps({"target": "bmv2", "table_entries": [entry]})


def test_the_tutorials_json_fills_tables_groups_and_sessions(tmp_path):
    (file := tmp_path / "s1.json").write_text(runtime_json())
    assert Harness(ROUTER, entries=[file]).send(tcp(("1.1.1.1", 1), ("10.0.0.1", 2))).port == 5
    replicas = [{"egress_port": 3, "instance": 1}, {"egress_port": 4, "instance": 2}]
    groups = {"multicast_group_entries": [{"multicast_group_id": 7, "replicas": replicas}]}
    sessions = [{"clone_session_id": 5, "replicas": replicas[:1], "packet_length_bytes": 3}]
    file.write_text(json.dumps(groups | {"clone_session_entries": sessions}))
    nf = Harness(PROGRAMS / "copies.p4", entries=[file])
    assert [*nf.send(b"\1" + bytes(5)).by_port] == [3, 4]
    assert nf.send(b"\2" + bytes(5)).by_port[3] == [b"\2\1\1"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("table_add rutes send 10.0.0.0/8 => 1 2", "entries:1: there is no table `rutes`"),
        ("\ntable_add routes send 10.0.0.0/8 => 512 2", "entries:2: `port` has 9 bits"),
        ("table_add routes send 10.0.0.0/33 => 1 2", "has up to 32 bits"),
        ("table_add routes send 10.0.0.0/8 => 1", "takes (port, next_hop)"),
        (
            "table_add routes discard 0/0\ntable_add routes discard 0/0",
            "entries:2: `Route.routes` has an entry",
        ),
        ("table_set_default routes send 1 2", "is constant"),
        ("table_dump routes", "the command `table_dump` is not supported"),
        ("mirroring_add 1", "write `mirroring_add SESSION PORT`"),
        (
            runtime_json(match={"dst": 1}),
            "entries: table_entries.0: `Route.routes` has no key `dst`",
        ),
        (runtime_json(prio=1), "entries: table_entries.0.prio"),
        ("{", "entries: Invalid JSON"),
    ],
)
def test_wrong_entries_are_refused(content, message, tmp_path):
    (tmp_path / "entries").write_text(content)
    with pytest.raises(LateenError, match=re.escape(message)):
        Harness(ROUTER, entries=[tmp_path / "entries"])
