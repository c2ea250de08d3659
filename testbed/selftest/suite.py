"""Playing the script through a driver: over cables, or into the model."""

import logging
import selectors
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field

from scapy.arch.linux import L2Socket

from dataplane import LateenError
from dataplane.compiler.pipeline import compile_nf
from dataplane.loading.configured import ConfiguredNf
from dataplane.native.library import call_directly
from dataplane.ports.batch import Batch, Frame
from dataplane.ports.counts import ON_NIC
from dataplane.targets.doca import toolchain
from dataplane.targets.doca.lowering.pipeline import Pipeline
from dataplane.targets.doca.tier import DocaTier, Driver
from dataplane.targets.site import Site
from dataplane.targets.soft.engine import SoftEngine
from testbed.selftest.script import FUNCTIONS, Line, lines_for

log = logging.getLogger("lateen")

#: Seconds: of silence that means a drop, and for a card's counters to catch up.
_SILENCE, _COUNTERS = 0.1, 1.5
_OWN_MAC = bytes.fromhex("020000000001")


@dataclass
class Result:
    nf: str
    packets: int = 0
    in_switch: int = 0
    failed_rules: int = 0
    wrong: list[str] = field(default_factory=list)


def run(cables: Sequence[str], *, on_model: bool) -> Iterator[Result]:
    """Each cable is PORT=PEER. Only the model can do without them."""
    if not on_model:
        toolchain.sdk_flags()
    ends = [[name.strip() for name in cable.split("=")] for cable in cables]
    if (ends or not on_model) and [len(set(filter(None, pair))) for pair in ends] != [2, 2]:
        raise LateenError(
            "give --cable PORT=PEER twice: each of the card's ports, and an interface of this "
            "machine that is cabled to it. No other traffic may use them."
        )
    with ExitStack() as stack:
        sockets = [[stack.enter_context(_open(name)) for name in pair] for pair in ends]
        for title, (name, settings) in FUNCTIONS.items():
            log.info("Testing %s.", title)
            trial = _Trial(ConfiguredNf(name, settings), [pair[0] for pair in ends], on_model)
            try:
                yield trial.play(Result(title), sockets)
            finally:
                trial.tier.close()


def _open(interface: str) -> L2Socket:
    try:
        return L2Socket(interface, promisc=True)
    except (OSError, ValueError) as error:
        raise LateenError(f"cannot open {interface}: {error}") from None


class _Trial:
    def __init__(self, configured: ConfiguredNf, ports: list[str], on_model: bool) -> None:
        self._configured, nf = configured, configured.build()
        program = compile_nf(nf)
        driver = Driver(Pipeline(program), on_model=on_model)
        self._host = SoftEngine(nf, program, 0)
        self.tier = DocaTier(driver, self._host, Site(), 64, ports)
        self.tier.begin()

    def play(self, result: Result, sockets: list[list[L2Socket]]) -> Result:
        for line in lines_for(self._configured.build()):
            found = self._over_cables(line, sockets) if sockets else self._in_model(line)
            result.packets += 1
            if found != line.expected:
                shown = [each.hex() if each else "nothing" for each in (line.expected, found)]
                result.wrong.append("{} should give {}, not {}".format(line.frame.hex(), *shown))
        time.sleep(0 if self.tier.driver.model else _COUNTERS)
        self.tier.write_back()
        result.in_switch = self.tier.counts()[ON_NIC]
        result.failed_rules = self.tier.shared.failures
        if not result.in_switch and not (sockets and self.tier.driver.model):
            result.wrong.append("the switch completed no packet")
        return result

    def _in_model(self, line: Line) -> bytes | None:
        self.tier.process(batch := Batch.of([Frame(line.frame)]))
        return _forwarded(batch)

    def _over_cables(self, line: Line, sockets: list[list[L2Socket]]) -> bytes | None:
        """A frame either comes to this host as a miss, or leaves the card by itself."""
        (near, sender), (far, receiver) = sockets[line.port], sockets[1 - line.port]
        sender.outs.send(line.frame)
        selector = selectors.PollSelector()
        for each in (near, receiver):
            selector.register(each.ins, selectors.EVENT_READ, each)
        deadline = time.monotonic() + _SILENCE
        while (left := deadline - time.monotonic()) > 0:
            for ready in (key.data for key, _ in selector.select(left)):
                frame: bytes | None = ready.recv_raw()[1]
                if not frame or frame[6:12] != _OWN_MAC:
                    continue
                if ready is receiver:
                    return frame
                if sent := self._on_host(frame, line.port):
                    far.outs.send(sent)
                deadline = time.monotonic() + _SILENCE
        return None

    def _on_host(self, frame: bytes, port: int) -> bytes | None:
        self._host.lend_spare(batch := Batch.of([Frame(frame)]), 0)
        batch.descriptors[0].origin = port
        process = self.tier.driver.function("process")
        call_directly(process, self.tier.address, batch.table.address, 1, 0)
        self.tier.manager.review(self._host.now)
        return _forwarded(batch)


def _forwarded(batch: Batch) -> bytes | None:
    (packet,) = batch
    return None if packet.verdict else packet.data
