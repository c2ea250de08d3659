"""libyaml reads a long file as ruamel.yaml would, or leaves it to ruamel.yaml."""

from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ruamel.yaml import YAML

from dataplane import LateenError
from dataplane.loading import configuration, plain_yaml
from testbed.bench import settings as large

SCALARS = (
    "22:22 no On true null ~ 017 0o17 0x1f 1_000 -5 1e3 .5 2024-01-01 10.0.0.1:80 10.0.0.0/8 "
    "fe80:: ::1 2001:db8::/32 '5' \"a\\tb\" a#b ?a << = *a &a !!str é 80-90"
).split()
SHAPES = ["k: {}", "k: [{}, {}]", "k: {{a: {}, b: {}}}", "k:\n- {}\n- j: {}", "{}: {}", "k: {} {}"]


def by_ruamel(content):
    return YAML(typ="safe", pure=True).load(content)


@settings(max_examples=600)
@given(st.sampled_from(SHAPES), st.sampled_from(SCALARS), st.sampled_from(SCALARS))
def test_it_agrees_or_declines(shape, first, second):
    content = shape.format(first, second).encode()
    with suppress(plain_yaml.NotPlainError):
        assert repr(plain_yaml.load(content, 32)) == repr(by_ruamel(content))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_ordinary_files_are_plain(encoding):
    content = f"{large.firewall(30)}\n\n{large.services(9)}".replace("\n", "\r\n").encode(encoding)
    assert plain_yaml.load(content, 32) == by_ruamel(content)


@pytest.mark.parametrize(
    ("ending", "problem"),
    [("rules: []", "line 502: found duplicate"), ("a: " + "[" * 9999, "depth")],
)
def test_a_mistake_in_a_long_file_is_named(ending, problem):
    with pytest.raises(LateenError, match=problem):
        configuration.parse("f", f"{large.firewall(100)}\n{ending}".encode(), as_json=False)
