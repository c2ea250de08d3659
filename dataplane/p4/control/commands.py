"""The commands of bmv2's simple_switch_CLI that change state. Handles count from 0, as there."""

import inspect
from collections import defaultdict
from typing import Any

from dataplane.errors import LateenError, NotFoundError, did_you_mean
from dataplane.language.state.counters import Count
from dataplane.language.v1model.externs import Counter, Meter, Register
from dataplane.language.v1model.lists import Replica
from dataplane.language.v1model.names import Field
from dataplane.language.v1model.tables import (
    ActionProfile,
    Call,
    Entry,
    Indirect,
    Match,
    Table,
    ValueSet,
)
from dataplane.p4.control import text
from dataplane.p4.control.pipeline import ExistsError, Pipeline, by_name
from dataplane.p4.control.text import whole

#: Here the lowest priority wins, and in P4Runtime the highest.
_HIGHEST = (1 << 31) - 1


class Commands:
    """Each method whose name begins with `do_` is a command, and takes its words."""

    def __init__(self, pipeline: Pipeline) -> None:
        self.pipeline = pipeline
        self._entries: dict[Table, list[Entry]] = defaultdict(list)
        self._counts: dict[tuple[ActionProfile, str], int] = defaultdict(int)
        #: Each node's replicas; each group's nodes; and the sessions that follow a group.
        self._nodes: list[list[Replica]] = []
        self._groups: dict[int, list[int]] = {}
        self._sessions: dict[int, int] = {}

    def run(self, line: str) -> None:
        name, *words = line.replace("=>", " => ").split()
        if (command := getattr(self, f"do_{name.lower()}", None)) is None:
            known = (each[3:] for each in dir(self) if each.startswith("do_"))
            raise LateenError(
                f"the command `{name[:60]}` is not supported. {did_you_mean(name, known)}"
            )
        try:
            inspect.signature(command).bind(*words)
        except TypeError:
            parameters = inspect.signature(command).parameters.values()
            usage = " ".join(
                p.name.upper() + "..." * (p.kind == p.VAR_POSITIONAL) for p in parameters
            )
            raise LateenError(f"write `{name} {usage}`") from None
        command(*words)

    def find(self, kind: Any, name: str) -> Any:
        return by_name(self.pipeline.all(kind), name, kind.__name__.lower())

    def add(self, table: Table, entry: Entry) -> None:
        self.pipeline.insert(table, entry)
        self._entries[table].append(entry)

    def do_table_add(self, table: str, action: str, *words: str) -> None:
        own = self.find(Table, table)
        match, rest, priority = _split(own, words)
        self.add(own, Entry(match, _call(own, action, rest), priority))

    def do_table_modify(self, table: str, action: str, handle: str, *parameters: str) -> None:
        own = self.find(Table, table)
        call = _call(own, action, [word for word in parameters if word != "=>"])
        self.pipeline.modify(own, self._entry(own, handle)._replace(action=call))

    def do_table_delete(self, table: str, handle: str) -> None:
        self.pipeline.delete(own := self.find(Table, table), self._entry(own, handle))

    def do_table_clear(self, table: str) -> None:
        for entry, _ in [*self.pipeline.entries(own := self.find(Table, table))]:
            self.pipeline.delete(own, entry)
        self._entries[own] = []

    def do_table_set_default(self, table: str, action: str, *parameters: str) -> None:
        own = self.find(Table, table)
        self.pipeline.set_default(
            own, _call(own, action, [word for word in parameters if word != "=>"])
        )

    def do_table_reset_default(self, table: str) -> None:
        self.pipeline.set_default(self.find(Table, table), None)

    def do_act_prof_create_member(self, profile: str, action: str, *parameters: str) -> None:
        own = self.find(ActionProfile, profile)
        self.pipeline.put_member(own, self._counts[own, "members"], _call(own, action, parameters))
        self._counts[own, "members"] += 1

    def do_act_prof_create_group(self, profile: str) -> None:
        own = self.find(ActionProfile, profile)
        self.pipeline.put_group(own, self._counts[own, "groups"], [])
        self._counts[own, "groups"] += 1

    def do_act_prof_add_member_to_group(self, profile: str, member: str, group: str) -> None:
        own, number = self.find(ActionProfile, profile), whole(group, "a group")
        if number >= self._counts[own, "groups"]:
            raise NotFoundError(f"`{own.name}` has no group {number}")
        members = [item.number for item in self.pipeline.list_of(own.groups, number) or ()]
        self.pipeline.put_group(own, number, [*members, whole(member, "a member")])

    def do_table_indirect_add(self, table: str, *words: str) -> None:
        self._add_indirect(table, words, is_group=False)

    def do_table_indirect_add_with_group(self, table: str, *words: str) -> None:
        self._add_indirect(table, words, is_group=True)

    def do_mc_mgrp_create(self, group: str) -> None:
        if (number := whole(group, "a group", 16)) in self._groups:
            raise ExistsError(f"there is a group {number} already")
        self._groups[number] = []
        self._write_group(number)

    def do_mc_node_create(self, rid: str, *ports: str) -> None:
        numbers = sorted({whole(port, "a port", 9) for port in ports})
        self._nodes.append([Replica(port, whole(rid, "a replication id", 16)) for port in numbers])

    def do_mc_node_associate(self, group: str, node: str) -> None:
        number, place = whole(group, "a group"), whole(node, "a node")
        if number not in self._groups or place >= len(self._nodes):
            raise NotFoundError(f"the group {number} and the node {place} must be created first")
        self._groups[number].append(place)
        self._write_group(number)

    def do_mirroring_add(self, session: str, port: str) -> None:
        self._sessions.pop(number := whole(session, "a session"), None)
        self.pipeline.put_list(
            self.pipeline.nf.clone_sessions, number, [Replica(whole(port, "a port", 9))]
        )

    def do_mirroring_add_mc(self, session: str, group: str) -> None:
        self._sessions[whole(session, "a session")] = number = whole(group, "a group", 16)
        self._write_group(number)

    def do_register_write(self, register: str, index: str, value: str) -> None:
        own = self.find(Register, register)
        self.pipeline.storage.put(
            own.values, (_index(own, index),), whole(value, own.name, own.width)
        )

    def do_register_reset(self, register: str) -> None:
        for index in range((own := self.find(Register, register)).size):
            self.pipeline.storage.put(own.values, (index,), 0)

    def do_counter_write(self, counter: str, index: str, packets: str, size: str) -> None:
        own, count = (
            self.find(Counter, counter),
            Count(whole(packets, "packets", 64), whole(size, "bytes", 64)),
        )
        self.pipeline.storage.put(own.counts, (self.index_in(own, index),), count)

    def do_counter_reset(self, counter: str) -> None:
        for index in range((own := self.find(Counter, counter)).size):
            self.pipeline.storage.put(own.counts, (index,), Count())

    def do_meter_set_rates(self, meter: str, index: str, committed: str, peak: str) -> None:
        own = self.find(Meter, meter)
        self.pipeline.set_rates(own, self.index_in(own, index), (*_rate(committed), *_rate(peak)))

    def do_meter_array_set_rates(self, meter: str, committed: str, peak: str) -> None:
        own, rates = self.find(Meter, meter), (*_rate(committed), *_rate(peak))
        for index in range(own.size):
            self.pipeline.set_rates(own, index, rates)

    def do_pvs_add(self, value_set: str, value: str) -> None:
        own, match = self.find(ValueSet, value_set), list[tuple[int, int]]()
        number = whole(value, own.name, sum(field.width for field in own.keys))
        for field in reversed(own.keys):
            match.insert(0, text.match_of([number & field.ones], field))
            number >>= field.width
        self.pipeline.put_value(own, tuple(match))

    def index_in(self, array: Counter | Meter, given: str) -> int:
        """That of a direct one is an entry's handle."""
        if not array.is_direct:
            return _index(array, given)
        table = next(t for t in self.pipeline.all(Table) if array in (t.counter, t.meter))
        if not (found := self.pipeline.find(table, self._entry(table, given))):
            raise NotFoundError(f"the entry {given} of `{table.name}` was deleted")
        return found[1]

    def _entry(self, table: Table, handle: str) -> Entry:
        entries = [*table.initial, *self._entries[table]] if table.initial else self._entries[table]
        if (place := whole(handle, "a handle")) >= len(entries):
            raise NotFoundError(f"`{table.name}` has no entry with the handle {place}")
        return entries[place]

    def _add_indirect(self, table: str, words: tuple[str, ...], *, is_group: bool) -> None:
        match, rest, priority = _split(own := self.find(Table, table), words)
        if len(rest) != 1:
            raise LateenError("a member's or a group's handle follows `=>`")
        self.add(own, Entry(match, Indirect(whole(rest[0], "a handle"), is_group), priority))

    def _write_group(self, number: int) -> None:
        nf, replicas = (
            self.pipeline.nf,
            [r for node in self._groups.get(number, ()) for r in self._nodes[node]],
        )
        if number in self._groups:
            self.pipeline.put_list(nf.multicast_groups, number, replicas)
        for session in (session for session, group in self._sessions.items() if group == number):
            self.pipeline.put_list(nf.clone_sessions, session, replicas)


def _split(table: Table, words: tuple[str, ...]) -> tuple[Match, list[str], int]:
    """The match, what follows it, and the priority."""
    count = words.index("=>") if "=>" in words else min(len(words), len(table.keys))
    keys, rest = words[:count], [word for word in words[count:] if word != "=>"]
    if len(keys) != len(table.keys):
        raise LateenError(
            f"`{table.name}` has the keys ({', '.join(key.name for key in table.keys)})"
        )
    if table.has_priority and not rest:
        raise LateenError(f"an entry of `{table.name}` ends with its priority")
    priority = (
        _HIGHEST - text.number_of(rest.pop(), Field("the priority", 30))
        if table.has_priority
        else 0
    )
    return tuple(map(text.match_in, keys, table.keys)), rest, priority


def _call(owner: Table | ActionProfile, action: str, words: Any) -> Call:
    return text.call_of(by_name(owner.actions, action, f"action of `{owner.name}` named"), words)


def _index(array: Any, given: str) -> int:
    if (index := whole(given, "an index")) >= array.size:
        raise LateenError(f"`{array.name}` has the indexes 0 to {array.size - 1}")
    return index


def _rate(given: str) -> tuple[int, int]:
    """It is given for each microsecond."""
    rate, _, burst = given.partition(":")
    try:
        return round(float(rate) * 10**6), whole(burst, "a burst")
    except (ValueError, OverflowError):
        raise LateenError(f"a rate is written as RATE:BURST, not as `{given[:60]}`") from None
