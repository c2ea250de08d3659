"""The files that `--in` and `--out` give to ports."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

from controlplane.api.names import check_name
from controlplane.runtime.playback import Merged, Source
from dataplane import LateenError
from dataplane.language.port_map import MAX_PORT_NUMBER, PortMap, number_in
from dataplane.output import CAPTURES, format_of

Pairs = Sequence[tuple[str, str]]


@dataclass(frozen=True)
class PortFiles:
    """Each pair is a port's role or number, and a file."""

    inputs: Pairs = ()
    outputs: Pairs = ()

    @classmethod
    def of(
        cls, inputs: Iterable[tuple[object, str]], outputs: Iterable[tuple[object, str]]
    ) -> Self:
        return cls(*([(_role(port), file) for port, file in each] for each in (inputs, outputs)))

    @classmethod
    def of_options(cls, inputs: Iterable[str] | None, outputs: Iterable[str] | None) -> Self:
        return cls.of(_pairs("--in", inputs or ()), _pairs("--out", outputs or ()))

    def __bool__(self) -> bool:
        return bool(self.inputs or self.outputs)

    def port_map(self) -> PortMap:
        """A capture that has no port comes from port 1."""
        roles = [*["1"] * (not self.inputs), *(role for role, _ in (*self.inputs, *self.outputs))]
        return PortMap([*dict.fromkeys(roles)], is_closed=bool(self.outputs))

    def captures(self, others: Sequence[str]) -> list[str]:
        if self.inputs and others:
            raise LateenError(f"with --in, every capture needs its port: --in PORT={others[0]}")
        return [*others, *(file for _, file in self.inputs)]

    def sources(self, ports: PortMap, others: Sequence[str]) -> Sequence[Source]:
        numbered = [(ports.require(role), file) for role, file in self.inputs]
        return [Merged(numbered)] if numbered else others

    def files_by_port(self, ports: PortMap) -> dict[int, str]:
        files: dict[int, str] = {}
        for role, file in self.outputs:
            format_of(file, CAPTURES)
            if files.setdefault(ports.require(role), file) != file:
                raise LateenError(f"the port `{role}` has two files to write. Give it one.")
        return files


def _pairs(option: str, given: Iterable[str]) -> list[tuple[str, str]]:
    pairs = [text.partition("=")[::2] for text in given]
    for port, file in pairs:
        if not (port.strip() and file):
            raise LateenError(f"{option} takes PORT=FILE, such as 1=a.pcap, not `{port or file}`")
    return pairs


def _role(port: object) -> str:
    role = str(port).strip().lower()
    check_name(role, "a port's role")
    if role.isdecimal() and number_in(role := str(int(role))) is None:
        raise LateenError(f"a port's number is from 0 to {MAX_PORT_NUMBER}, not {role}")
    return role
