"""What a NIC tier can do of a program, and what it must hand to the host.

A NIC holds copies of some entries and may change their values. It has copies of the registers that
no packet changes, and counters of its own. Its effects take place together, once the verdict is
known, so a packet that meets an obstacle reaches the host as if the NIC had never seen it.
"""

from typing import Any

from dataplane.compiler import ir, walk
from dataplane.compiler.access import changed_state, is_scan, reparses, sites
from dataplane.compiler.increments import Increments
from dataplane.compiler.sources import Location
from dataplane.language.state.register import Register

SCANS = "it scans the packet's bytes"
COPIES = "the host copies and recirculates packets"
_HOST_ALONE: dict[type[ir.Node], str] = {
    ir.Insert: "the host creates entries",
    ir.Remove: "the host removes entries",
    ir.EntryAt: "the host removes entries",
    ir.SetIdle: "the host keeps the idle times",
    ir.ReadClock: "the host emits records",
    ir.Resize: "it changes the packet's length",
    ir.Copy: COPIES,
    ir.SumWords: "it sums the packet's bytes",
}
#: The library's functions that end in a resize. A NIC is spared what they do before it.
_RESIZING = ("splice", "translate_version", "move_headers")


class Offload:
    def __init__(self, program: ir.Program) -> None:
        self._program = program
        self._paths = {state: path for path, state in program.states.items()}
        at_run_time = [program.run, *program.on_expiry.values()]
        self.changed = changed_state(at_run_time)
        counters = Increments(at_run_time).counters
        nodes = [n for function in walk.reachable([program.run]) for n in walk.nodes(function.body)]

        def states_of(*kinds: type[ir.Node]) -> list[Any]:
            return list({n.state: None for n in nodes if isinstance(n, kinds)})  # type: ignore[attr-defined]

        self.tables: list[ir.Table] = states_of(ir.Lookup, ir.CountEntries)
        #: The tables whose values packets change.
        self.mutable = set(states_of(ir.WriteEntry))
        self.counters: list[Register[Any]] = [
            register for register in states_of(ir.WriteRegister) if register in counters
        ]
        self.mirrored: list[Register[Any]] = [
            register for register in states_of(ir.ReadRegister) if register not in self.changed
        ]

    def obstacle(self, node: ir.Node) -> str | None:
        """Why a packet that comes to this node must go to the host."""
        if isinstance(node, ir.Call):
            if node.function.at.in_library and node.function.own_name in _RESIZING:
                return _HOST_ALONE[ir.Resize]
            if reparses(node.function):
                return COPIES
            return SCANS if is_scan(node.function) else None
        if not isinstance(node, ir.ReadRegister | ir.WriteRegister):
            return _HOST_ALONE.get(type(node))
        if node.state in self.changed and node.state not in self.counters:
            return f"packets both read and change `{self._paths[node.state]}`, so it has one copy"
        return None

    def obstacles(self) -> dict[str, list[Location]]:
        """The lines of the NF's own code that lead to each."""
        found: dict[str, set[Location]] = {}
        for node, at in sites([self._program.run]):
            if (reason := self.obstacle(node)) and not at.in_library:
                found.setdefault(reason, set()).add(at)
        if self._program.copied_at:
            found[COPIES] = self._program.copied_at
        return {reason: sorted(lines, key=lambda at: at[:2]) for reason, lines in found.items()}
