"""Settings as people type and save them."""

import json

import pytest

from dataplane import LateenError, Settings
from dataplane.loading import configuration
from nf.nat import Nat

CLEAN = """\
public: [203.0.113.1, 203.0.113.2]
sessions: 1000
udp_timeout: 90
filtering: address-dependent
forwards:
  - {protocol: udp, port: 53, to: 10.0.0.2}
"""
AS_DATA = {
    "public": ["203.0.113.1", "203.0.113.2"],
    "sessions": 1000,
    "udp_timeout": 90,
    "filtering": "address-dependent",
    "forwards": [{"protocol": "udp", "port": 53, "to": "10.0.0.2"}],
}
EXPECTED = Nat.Config(**AS_DATA)


@pytest.fixture
def load(tmp_path):
    def load(content=CLEAN, *assignments, name="nat.yaml"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return configuration.check(Nat, configuration.gather(tmp_path / name, assignments))

    return load


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        f"# mine\n---\nlateen: 1\n\n{CLEAN}\n\n",
        CLEAN.replace("udp_timeout", "UDP-Timeout").replace("address-dep", "Address_Dep"),
        CLEAN.replace("udp,", "UDP,").replace("53", '"53"').replace("  - {", "  {"),
        CLEAN.replace("[203.0.113.1, 203.0.113.2]", "203.0.113.1; 203.0.113.2"),
        json.dumps(AS_DATA),
    ],
)
def test_yaml_as_people_save_it(load, content):
    assert load(content) == EXPECTED


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_json_as_people_save_it(load, encoding):
    assert load(json.dumps(AS_DATA, indent="\t").encode(encoding), name="NAT.JSON") == EXPECTED


@pytest.mark.parametrize(
    "assignment",
    [
        "sessions=1k",
        "Sessions = 1_000",
        "sessions=0.001M",
        "sessions='1000'",
        "udp-timeout=1m30s",
        "udp_timeout=1.5 min",
        "udp_timeout=90000ms",
        "public=203.0.113.1,203.0.113.2",
        "ports=1 - 65535",
    ],
)
def test_values_as_people_type_them(load, assignment):
    assert load(CLEAN, assignment) == EXPECTED


def test_an_assignment_overrides_the_file(load):
    assert load(CLEAN, "SESSIONS=1Mi").sessions == 1 << 20


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("pubic=1.2.3.4", "no setting `pubic`. Did you mean `public`?"),
        ("public=203.0.113.256", "`public[0]` cannot be '203.0.113.256'"),
        ("public=10", "`public[0]` cannot be '10'"),
        ("public=fe80::", "`public[0]` cannot be 'fe80::'"),
        ("public=", "`public`"),
        ("public=[1.1.1.1, 1.1.1.1]", "an address twice"),
        ("inside=192.168.1.5/24", "has host bits set"),
        ("filtering=adress-dependent", "Did you mean `address-dependent`?"),
        ("sessions=1.5", "`sessions`"),
        ("sessions=true", "`sessions`"),
        ("sessions=1,000", "`sessions`"),
        ("sessions=99G", "less than or equal to"),
        ("udp_timeout=5 weeks", "expected a duration"),
        ("udp_timeout=1m30", "needs its unit"),
        ("ports=9-1", "a range such as"),
        ("forwards={prot: tcp, port: 1, to: 10.0.0.1}", "Did you mean `port`?"),
        ("forwards={protocol: tpc, port: 1, to: 10.0.0.1}", "`forwards[0].protocol`"),
        ("forwards={port: 1, to: 8.8.8.8}", "not an `inside` host"),
        ("forwards=[{port: 1, to: 10.0.0.1}, {port: 1, to: 10.0.0.2}]", "`forwards[1]` shares"),
        ("public=[", "--set public"),
        ("public", "KEY=VALUE"),
    ],
)
def test_a_wrong_setting_is_named(load, assignment, message):
    with pytest.raises(LateenError) as caught:
        load(CLEAN, assignment)
    assert message in str(caught.value)


BOMB = "a0: &a0 [x, x, x, x]\n" + "".join(
    f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(20)
)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "`public` is missing. Give it with --set public=203.0.113.1"),
        ("public=1.2.3.4", "`key: value`"),
        (CLEAN + "sessions: 5\n", "line 7: found duplicate key"),
        (CLEAN + "Sessions: 5\n", "given twice"),
        (CLEAN + "\tports: 5\n", "line 7"),
        (CLEAN + "lateen: 2\n", "format 2"),
        ("public: " + "[" * 5000, "nat.yaml"),
        (BOMB, "more than 5,000,000 values"),
        (b"\xff\x00\xfe", "nat.yaml"),
        ("%YAML 1.3\n---\n" + CLEAN, "nat.yaml"),
        *((f"public: !!{tag} x", "nat.yaml") for tag in ("bool", "int", "float", "timestamp")),
    ],
    ids=range(14),
)
def test_a_wrong_file_is_named(load, content, message):
    with pytest.raises(LateenError) as caught:
        load(content)
    assert message in str(caught.value)


@pytest.mark.parametrize("text", ["a.com,b-c.com", " a.com , b-c.com,", "[a.com, b-c.com]"])
def test_a_list_of_text_is_split_at_commas(text):
    class Config(Settings):
        names: list[str]

    assert Config(**configuration.gather(None, [f"names={text}"])).names == ["a.com", "b-c.com"]


def test_a_no_break_space_and_a_missing_value_are_named(load):
    with pytest.raises(LateenError, match="no-break space"):
        load(CLEAN.replace("sessions: ", "sessions:\N{NO-BREAK SPACE}"))
    with pytest.raises(LateenError, match="`sessions` has no value"):
        load(CLEAN.replace("1000", ""))


def test_an_empty_file_gets_a_warning(load, caplog):
    load("# nothing yet\n", "public=203.0.113.1")
    assert "holds no settings" in caplog.text
