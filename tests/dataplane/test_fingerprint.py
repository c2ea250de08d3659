"""Compiled code is cached under a program's fingerprint, so that must tell programs apart."""

import pytest

from dataplane.compiler.pipeline import compile_nf
from dataplane.compiler.sharding.plan import Sharding
from dataplane.loading.configured import ConfiguredNf
from dataplane.state.arena import Arena
from dataplane.state.fingerprint import fingerprint


def fingerprint_of(sharded=False, **settings):
    program = compile_nf(ConfiguredNf("nat", {"public": "203.0.113.1"} | settings).build())
    sharding = Sharding(program) if sharded else None
    if sharding:
        program.states["owners"] = sharding.owners
    return fingerprint(program, Arena(program), sharding)


@pytest.mark.parametrize("sharded", [False, True])
def test_the_same_program_has_the_same_fingerprint(sharded):
    assert fingerprint_of(sharded) == fingerprint_of(sharded)


def test_whatever_changes_the_code_changes_the_fingerprint():
    changes = [{}, {"sharded": True}, {"inside": "10.0.0.0/8"}, {"sessions": 1000}]
    changes += [{"udp_timeout": 9}, {"icmp_timeout": 9}, {"filtering": "address-dependent"}]
    assert len({fingerprint_of(**change) for change in changes}) == len(changes)


def test_a_live_setting_is_no_part_of_the_fingerprint():
    assert fingerprint_of(public="203.0.113.2") == fingerprint_of()
