"""Running one STF file. As with bmv2, each port's packets are compared in order, at the end."""

import re
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple

from dataplane import LateenError
from dataplane.compiler.frontend.arithmetic import COMPARISONS
from dataplane.compiler.sources import CompileError, Location
from dataplane.language.port_map import PortMap, made_for
from dataplane.language.v1model.externs import Counter
from dataplane.language.v1model.switch import V1Switch
from dataplane.p4.control import files
from dataplane.p4.control.commands import Commands
from dataplane.p4.control.pipeline import Pipeline
from dataplane.p4.control.storage import OwnStorage
from dataplane.p4.control.text import whole
from dataplane.testing import Harness
from testbed.stf import tables

_COUNTER_CHECK = re.compile(r"(\S+?)\s*\(\s*(\w+)\s*\)\s*(packets|bytes)\s*([=!]=|[<>]=?)\s*(\w+)")


class Outcome(NamedTuple):
    #: A test is refused if its program or its file cannot be run at all.
    result: Literal["passed", "failed", "refused"]
    message: str = ""


class _Expected(NamedTuple):
    at: Location
    #: Hex digits, with `*` for any. Unless it ends in `$`, a packet may be longer.
    pattern: str


def run(program: str, path: Path, target: str, settings: Mapping[str, Any]) -> Outcome:
    try:
        lines = files.lines_of(str(path), files.read_text(path))
        test = _Test(program, lines, target, settings)
        for at, line in lines:
            try:
                test.run(at, line)
            except LateenError as error:
                raise CompileError(at, str(error)) from None
    except LateenError as error:
        return Outcome("refused", str(error))
    failure = next(iter(test.failures()), None)
    return Outcome("passed") if failure is None else Outcome("failed", failure)


class _Test:
    def __init__(
        self,
        program: str,
        lines: list[tuple[Location, str]],
        target: str,
        settings: Mapping[str, Any],
    ) -> None:
        named = (re.match(r"(?i)(?:packet|expect)\s+(\d{1,3})\b", line) for _, line in lines)
        numbers = sorted({int(found[1]) for found in named if found and int(found[1]) < 512})
        # A Python NF may flood, or just forward, so it needs to know its ports.
        is_p4 = program.lower().endswith(".p4")
        with made_for(PortMap([] if is_p4 else [*map(str, numbers)])):
            self._harness: Harness[Any] = Harness(program, target, **settings)
        self._storage, nf = OwnStorage(), self._harness.nf
        self._commands = Commands(Pipeline(nf, self._storage)) if isinstance(nf, V1Switch) else None
        self._expected: dict[int, list[_Expected]] = defaultdict(list)
        self._sent: dict[int, list[tuple[Location, bytes]]] = defaultdict(list)
        self._notes: list[str] = []
        self._drops: list[str] = []

    def run(self, at: Location, line: str) -> None:
        word, rest = (*line.split(None, 1), "")[:2]
        match word.lower():
            case "packet":
                self._send(at, *_port_and_digits(rest, r"([0-9a-f]{2})+"))
            case "expect":
                port, pattern = _port_and_digits(rest, r"[0-9a-f*]*\$?")
                self._expected[port].append(_Expected(at, pattern))
            case "wait" | "no_packet":
                # Each packet is done before the next line, and any that is not expected fails.
                pass
            case "add" if self._commands is None:
                tables.add_to_python(
                    self._harness._engine.program.states, self._storage, tables.Addition.of(rest)
                )
            case _ if self._commands is None:
                raise LateenError("an NF in Python takes only `packet`, `expect` and `add`")
            case "add" | "setdefault" as verb:
                tables.add_to_p4(self._commands, tables.Addition.of(rest), is_default=verb != "add")
            case "check_counter":
                self._check_counter(self._commands, at, rest)
            case _:
                self._commands.run(line)

    def failures(self) -> list[str]:
        found = [*self._notes]
        for port in sorted({*self._expected, *self._sent}):
            expected, sent = self._expected[port], self._sent[port]
            # A bare `expect PORT` stands for whatever leaves by it.
            if [each.pattern for each in expected] == [""]:
                continue
            for (at, pattern), (_, data) in zip(expected, sent, strict=False):
                if not re.match(pattern.replace("*", "."), data.hex()):
                    both = f"\n    expected {pattern}\n    received {data.hex()}"
                    found.append(f"{at}: port {port} sent another packet{both}")
            found += (
                f"{at}: port {port} sent no such packet" + "".join(self._drops[-3:])
                for at, _ in expected[len(sent) :]
            )
            found += (
                f"{at}: port {port} sent a packet that is not expected\n    {data.hex()}"
                for at, data in sent[len(expected) :]
            )
        return found

    def _send(self, at: Location, port: int, digits: str) -> None:
        self._storage.commit()
        result = self._harness.send(bytes.fromhex(digits), port=port)
        for each in (*result.copies, result):
            if each.data is not None and each.port is not None:
                self._sent[each.port].append((at, each.data))
            else:
                self._drops.append(f"\n    the packet of {at} was dropped: {each.reason}")

    def _check_counter(self, commands: Commands, at: Location, rest: str) -> None:
        if not (found := _COUNTER_CHECK.fullmatch(rest)):
            raise LateenError("write `check_counter NAME(INDEX) packets == N`")
        counter = commands.find(Counter, found[1])
        self._harness._engine.add_up_counters()
        count = getattr(
            self._storage.get(counter.counts, (commands.index_in(counter, found[2]),)), found[3]
        )
        if not COMPARISONS[found[4]](count, whole(found[5], "a count", 64)):
            self._notes.append(f"{at}: `{counter.name}` has counted {count} {found[3]}")


def _port_and_digits(rest: str, form: str) -> tuple[int, str]:
    port, *words = rest.lower().split() or [""]
    if not re.fullmatch(form, digits := "".join(words)):
        raise LateenError("a port's number is followed by the packet's bytes, in hex")
    return whole(port, "a port", 9), digits
