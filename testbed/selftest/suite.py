"""Playing the script: into the model, or through a deployment from the far ends of its ports."""

import logging
import select
import socket
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial

from scapy.arch.linux import L2Socket

from controlplane.client import Client
from dataplane import LateenError, targets
from dataplane.loading.configured import ConfiguredNf
from dataplane.ports.batch import Batch, Frame
from dataplane.targets.doca import toolchain
from dataplane.targets.doca.tier import FAILED_RULES, DocaTier
from dataplane.targets.engine import Engine
from testbed.lab.daemon import Daemon
from testbed.selftest.script import FUNCTIONS, Line, lines_for

log = logging.getLogger("lateen")

#: Seconds: of silence that means a drop, and for a deployment to read the switch's counters.
_SILENCE, _COUNTERS = 0.25, 8
#: So that the residency policy has its turns within the script.
_PAUSE = 0.02
_OWN_MAC = bytes.fromhex("020000000001")
_NAME = "self-test"


@dataclass
class Result:
    nf: str
    packets: int = 0
    in_switch: int = 0
    failed_rules: int = 0
    wrong: list[str] = field(default_factory=list)


def run(
    cables: Sequence[str], *, on_model: bool, connect: Callable[[], Client] = Client
) -> Iterator[Result]:
    """Each cable is PORT=PEER. Ports that this machine lacks are the daemon's at `connect`."""
    if not cables and on_model:
        yield from map(_in_model, FUNCTIONS)
        return
    ends = [[name.strip() for name in cable.split("=")] for cable in cables]
    is_local = {pair[0] for pair in ends} <= {name for _, name in socket.if_nameindex()}
    if is_local and not on_model:
        toolchain.sdk_flags()
    if [len(set(filter(None, pair))) for pair in ends] != [2, 2]:
        raise LateenError(
            "give --cable PORT=PEER twice: a port of the switch, and this machine's interface at "
            "its far end, as in pf0hpf=enp3s0f0np0. No other traffic may use them."
        )
    with ExitStack() as stack:
        peers = [stack.enter_context(_open(peer)) for _, peer in ends]
        if is_local:
            client = Daemon(stack, environment={"LATEEN_DOCA": "model" * on_model}).client
        else:
            client = stack.enter_context(connect())
        ports = {"first": ends[0][0], "second": ends[1][0]}
        for title in FUNCTIONS:
            yield _over_cables(title, client, ports, peers, on_model)


def _open(interface: str) -> L2Socket:
    try:
        return L2Socket(interface, promisc=True)
    except (OSError, ValueError) as error:
        raise LateenError(f"cannot open {interface}: {error}") from None


def _in_model(title: str) -> Result:
    engine = targets.start(ConfiguredNf(*FUNCTIONS[title]).build(), "doca", nic_entries=64)
    result = _play(title, partial(_replayed, engine))
    assert isinstance(engine.tier, DocaTier)
    result.failed_rules = engine.tier.switch.shared.failures
    return _counted(result, engine.completed_on_nic)


def _over_cables(
    title: str, client: Client, ports: dict[str, str], peers: list[L2Socket], on_model: bool
) -> Result:
    name, settings = FUNCTIONS[title]
    change = client.deploy(name, _NAME, settings, target="doca", ports=ports, nic_entries=64)
    try:
        if not on_model and any("LATEEN_DOCA" in warning for warning in change.warnings):
            raise LateenError("that daemon runs the model, and no card. Add --model.")
        client.residency(_NAME, "first-come")
        result, deadline = _play(title, partial(_sent, peers)), time.monotonic() + _COUNTERS
        while not client.counters(_NAME).on_nic and time.monotonic() < deadline:
            time.sleep(_SILENCE)
        for event in client.events(_NAME, past=True, wait=False):
            count, is_about_rules, _ = event.message.partition(FAILED_RULES)
            result.failed_rules = int(count) if is_about_rules else result.failed_rules
        return _counted(result, client.counters(_NAME).on_nic)
    finally:
        client.remove(_NAME)


def _play(title: str, outcome_of: Callable[[Line], bytes | None]) -> Result:
    log.info("Testing %s.", title)
    result = Result(title)
    for line in lines_for(ConfiguredNf(*FUNCTIONS[title]).build()):
        result.packets += 1
        if (found := outcome_of(line)) != line.expected:
            shown = [each.hex() if each else "nothing" for each in (line.expected, found)]
            result.wrong.append("{} should give {}, not {}".format(line.frame.hex(), *shown))
    return result


def _counted(result: Result, in_switch: int) -> Result:
    result.in_switch = in_switch
    result.wrong += ["the switch completed no packet"] * (not in_switch)
    return result


def _replayed(engine: Engine, line: Line) -> bytes | None:
    engine.process(batch := Batch.of([Frame(line.frame)]))
    (packet,) = batch
    return None if packet.verdict else packet.data


def _sent(peers: list[L2Socket], line: Line) -> bytes | None:
    time.sleep(_PAUSE)
    peers[line.port].outs.send(line.frame)
    receiver = peers[1 - line.port]
    deadline = time.monotonic() + _SILENCE * (4 if line.expected else 1)
    while select.select([receiver.ins], [], [], max(deadline - time.monotonic(), 0))[0]:
        frame: bytes | None = receiver.recv_raw()[1]
        if frame and frame[6:12] == _OWN_MAC:
            return frame
    return None
