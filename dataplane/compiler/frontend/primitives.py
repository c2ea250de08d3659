"""The calls that the compiler knows itself: Python's built-ins, and the library's foundations."""

from collections.abc import Callable
from functools import reduce
from typing import Any

from dataplane.compiler import ir
from dataplane.compiler.footprint import CONSTANTS
from dataplane.compiler.frontend import arithmetic, attributes, calls, conditions, loops, storage
from dataplane.compiler.frontend.arithmetic import word
from dataplane.compiler.frontend.scope import Scope
from dataplane.compiler.frontend.values import (
    Decision,
    Entry,
    Maybe,
    Struct,
    Value,
    describe,
    is_static,
    record_kind,
)
from dataplane.compiler.sources import Location
from dataplane.language import bits, verdicts
from dataplane.language.layout import layout_of
from dataplane.language.likelihood import mask_if, rarely
from dataplane.language.packets import checksums
from dataplane.language.packets.header import Header
from dataplane.language.packets.packet import Packet, words_of
from dataplane.language.packets.parts import MAX_LENGTH
from dataplane.language.records import Kind, Record
from dataplane.language.state.record_queue import RecordQueue
from dataplane.language.state.register import Register
from dataplane.language.state.table import ExactTable, milliseconds

Handler = Callable[..., Value]

#: By identity, since not every callee can be hashed.
_HANDLERS: dict[int, Handler] = {}
_CONSTANT_METHODS = ("items", "keys", "values", "get", "index", "count", "bit_length", "bit_count")


def handler_for(callee: Value) -> Any:
    owner = getattr(callee, "__self__", None)
    if isinstance(owner, int | tuple | list | dict) and callee.__name__ in _CONSTANT_METHODS:
        return _constant(callee, f"`{callee.__name__}` needs constants", "Use a Table.")
    return _HANDLERS.get(id(callee))


def _handles(*callees: Any) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        _HANDLERS.update(dict.fromkeys(map(id, callees), handler))
        return handler

    return register


def _constant(function: Any, problem: str, remedy: str) -> Handler:
    def run_now(scope: Scope, *arguments: Value, **named: Value) -> Value:
        if not is_static((*arguments, *named.values())):
            scope.refuse(problem, remedy)
        return scope.fold(function, *arguments, **named)

    return run_now


for _function, _problem, _remedy in (
    (range, "a loop needs a constant bound", "Use `for i in range(N)`, and `break` when done."),
    (verdicts.reply, "`reply` takes no arguments", ""),
    (verdicts.drop, "a drop's reason is constant text", 'Write it as in `drop("table full")`.'),
    (bits.ip, "`ip` reads constant text", "Header fields are integers already."),
    (bits.address, "`address` reads a constant", "`packet.ip.src` is an Address already."),
    (words_of, "`matches` compares with constant bytes", "For many, use `Patterns`."),
    (bits.bits, "a type's width is a constant", ""),
    (isinstance, "`isinstance` needs a constant", "A variable has one type on every path."),
):
    _handles(_function)(_constant(_function, _problem, _remedy))


# Python's built-ins


def _extreme(name: str) -> Handler:
    def pick(scope: Scope, first: Value, *rest: Value) -> Value:
        values = (first, *rest) if rest else loops.unrolled_items(scope, first)
        if not values:
            scope.refuse(f"`{name}` needs a value")
        return reduce(lambda a, b: arithmetic.binary(scope, name, a, b), values)

    return pick


_handles(min)(_extreme("min"))
_handles(max)(_extreme("max"))


@_handles(abs)
def _abs(scope: Scope, value: Value) -> Value:
    value = scope.pin(value)
    largest = arithmetic.binary(scope, "max", value, arithmetic.binary(scope, "-", 0, value))
    return arithmetic.binary(scope, "max", largest, 0)


@_handles(int)
def _int(scope: Scope, value: Value) -> Value:
    if is_static(value):
        return scope.fold(int, value)
    arithmetic.require_integer(scope, value)
    return value


@_handles(bool)
def _bool(scope: Scope, value: Value) -> Value:
    return conditions.truth_of(scope, value)


@_handles(int.bit_length)
def _bit_length(scope: Scope, value: Value) -> Value:
    return ir.BitLength(word(scope, value), scope.at)


@_handles(len)
def _len(scope: Scope, value: Value) -> Value:
    if isinstance(value, (range, str, *loops.COLLECTIONS)):
        return scope.attempt(len, value)
    return calls.call_special(scope, value, "__len__")


@_handles(tuple)
def _tuple(scope: Scope, items: Value) -> Value:
    return loops.unrolled_items(scope, items)


@_handles(enumerate)
def _enumerate(scope: Scope, items: Value, start: Value = 0) -> Value:
    return tuple(scope.attempt(enumerate, loops.unrolled_items(scope, items), start))


@_handles(zip)
def _zip(scope: Scope, *columns: Value, strict: Value = False) -> Value:
    rows = zip(*(loops.unrolled_items(scope, column) for column in columns), strict=strict)
    return scope.attempt(tuple, rows)


@_handles(getattr)
def _getattr(scope: Scope, owner: Value, name: Value) -> Value:
    if not isinstance(name, str):
        scope.refuse("`getattr` needs a constant name")
    return attributes.read(scope, owner, name)


@_handles(setattr)
def _setattr(scope: Scope, owner: Value, name: Value, value: Value) -> None:
    if not isinstance(name, str):
        scope.refuse("`setattr` needs a constant name")
    attributes.write(scope, owner, name, value)


@_handles(type)
def _type(scope: Scope, value: Value) -> Value:
    if not (is_static(value) or record_kind(value)):
        scope.refuse("`type` needs a record or a constant")
    return record_kind(value) or type(value)


@_handles(super)
def _super(scope: Scope) -> Value:
    code = scope.function.__code__
    if "__class__" not in code.co_freevars or not scope.function.__closure__:
        scope.refuse("`super()` works inside a method only")
    cls = scope.compilation.observed.name(scope.function, "__class__")
    return attributes.Super(cls, scope.locals[code.co_varnames[0]])


@_handles(bits.join128)
def _join128(scope: Scope, high: Value, low: Value) -> Value:
    return arithmetic.join(*(arithmetic.binary(scope, "&", half, ir.WORD) for half in (high, low)))


@_handles(rarely)
def _rarely(scope: Scope, condition: Value) -> Value:
    truth = conditions.truth_of(scope, condition)
    return truth if isinstance(truth, bool) else ir.Expect(truth, False)


@_handles(mask_if)
def _mask_if(scope: Scope, condition: Value) -> Value:
    truth = conditions.truth_of(scope, condition)
    if isinstance(truth, bool):
        return mask_if(truth)
    return ir.Binary("mask", truth, ir.Const(ir.WORD), scope.at)


# Verdicts


@_handles(verdicts.forward)
def _forward(scope: Scope, port: Value = None) -> Value:
    if port is None:
        return verdicts.forward()
    if isinstance(port, str):
        scope.refuse("a port is a number", f"To name one, put `{port} = Role()` in the class.")
    arithmetic.require_integer(scope, port)
    scope.compilation.features.add(verdicts.UNICAST)
    if is_static(port):
        return verdicts.forward(port)
    return _by_way(scope, calls.call(scope, verdicts.way_to, [port]))


@_handles(verdicts.flood)
def _flood(scope: Scope) -> Value:
    return _by_way(scope, verdicts.FLOOD)


@_handles(verdicts.recirculate)
def _recirculate(scope: Scope) -> Value:
    return _by_way(scope, verdicts.RECIRCULATE)


@_handles(verdicts.by_way)
def _by_way(scope: Scope, way: Value) -> Value:
    if is_static(way):
        if way >= verdicts.FLOOD and not scope.blame.in_library:
            scope.compilation.copied_at.add(Location(*scope.blame[:2]))
        return verdicts.by_way(way)
    return Decision(word(scope, arithmetic.binary(scope, "-", 0, way)))


@_handles(verdicts.may_use)
def _may_use(scope: Scope, verdict: Value, *features: int) -> Value:
    if isinstance(verdict, verdicts.Verdict):
        scope.note_way(verdict._way)
    used = scope.compilation.features
    return bool(used.intersection(features) if features else used)


# The packet


@_handles(checksums.swapped)
def _swapped(scope: Scope, value: Value, size: int) -> Value:
    if is_static(value):
        return checksums.swapped(value, size)
    return ir.Binary("swap", word(scope, value), ir.Const(size), scope.at)


@_handles(Header._load)
def _load(scope: Scope, header: Header, start: Value, size: int) -> Value:
    return ir.ReadHeader(scope.compilation.header(header), word(scope, start), size, scope.at)


@_handles(Header._store)
def _store(scope: Scope, header: Header, start: Value, size: int, value: Value) -> None:
    window = scope.compilation.header(header)
    scope.emit(ir.WriteHeader(scope.at, window, word(scope, start), size, word(scope, value)))


@_handles(Packet._sum)
def _sum(scope: Scope, packet: Packet, start: Value, count: Value) -> Value:
    return ir.SumWords(word(scope, start), word(scope, count), scope.at)


@_handles(Packet._held)
def _held(scope: Scope, packet: Packet, reason: Value) -> Value:
    verdict = calls.call(scope, verdicts.drop, [reason])
    scope.compilation.held.add(scope.verdict_code(verdict).value)
    if len(scope.compilation.held) > verdicts.MAX_HELD_REASONS:
        scope.refuse(f"an NF has at most {verdicts.MAX_HELD_REASONS} reasons to hold a packet")
    return verdict


@_handles(Packet._resize)
def _resize(scope: Scope, packet: Packet, offset: Value, change: Value) -> Value:
    done, operands = ir.Var("resized"), (word(scope, offset), word(scope, change))
    scope.emit(ir.Resize(scope.at, [done], *operands, *_lengths_of(scope, packet)))
    return done


def _lengths_of(scope: Scope, packet: Packet) -> tuple[ir.Cell, ir.Cell]:
    cell, cells = scope.compilation.cell, vars(Packet)
    return cell(packet, cells["length"]), cell(packet, cells["captured_length"])


@_handles(Packet._note)
def _note(scope: Scope, packet: Packet, feature: int) -> None:
    scope.compilation.features.add(feature)
    scope.compilation.copied_at.add(Location(*scope.blame[:2]))


@_handles(Packet._add_copy)
def _add_copy(scope: Scope, packet: Packet, mark: Value, most: Value) -> None:
    _copy_step(scope, packet, "add", mark, most)


@_handles(Packet._enter_copy)
def _enter_copy(scope: Scope, packet: Packet, mark: Value) -> None:
    _copy_step(scope, packet, "enter", mark, MAX_LENGTH)


@_handles(Packet._next_copy)
def _next_copy(scope: Scope, packet: Packet) -> Value:
    return _copy_step(scope, packet, "next", 0, 0)


@_handles(Packet._close_copy)
def _close_copy(scope: Scope, packet: Packet, verdict: Value, way: Value) -> None:
    code = verdict.code if isinstance(verdict, Decision) else scope.verdict_code(verdict)
    _copy_step(scope, packet, "close", code, way)


def _copy_step(scope: Scope, packet: Packet, step: Any, first: Value, second: Value) -> ir.Var:
    mark, operands = ir.Var("mark"), (word(scope, first), word(scope, second))
    scope.emit(ir.Copy(scope.at, [mark], *operands, *_lengths_of(scope, packet), step))
    return mark


# Registers


@_handles(Register.__getitem__)
def _read_register(scope: Scope, register: Register[Any], index: Value) -> Value:
    scope.check_owned(register)
    layout = register._layout
    position = word(scope, scope.pin(index, "index") if len(layout.leaves) > 1 else index)
    reads = (ir.ReadRegister(register, position, leaf, scope.at) for leaf in layout.leaves)
    return storage.from_leaves(layout.kind, reads)


@_handles(Register.__setitem__)
def _write_register(scope: Scope, register: Register[Any], index: Value, value: Value) -> None:
    scope.check_owned(register)
    values = storage.to_leaves(scope, register._layout.kind, value)
    if len(values) > 1:
        index, *values = scope.pin((index, *values))
    scope.emit(ir.WriteRegister(scope.at, register, word(scope, index), values))


def read_constant(scope: Scope, items: Value, index: Value) -> Value:
    """Index a list that `__init__` made, by moving it to a register."""
    kind = None if isinstance(items, dict | str) else _element_kind(items)
    if kind is None:
        scope.refuse(
            f"{describe(items)} of these cannot be indexed by a run-time value",
            "That takes unsigned integers, or records of one type. Otherwise use a Table, "
            "or loop over the items themselves: `for item in items`.",
        )
    constants, key = scope.compilation.constants, (kind, *items)
    if key not in constants:
        constants[key] = scope.fold(Register.of, kind, items)
        scope.compilation.states[f"{CONSTANTS} {scope.blame} ({len(constants)})"] = constants[key]
    layout, position = constants[key]._layout, word(scope, scope.pin(index, "index"))
    # A field that all the items share is a constant, and so is whatever depends on it alone.
    columns = [{*column} for column in zip(*map(layout.split, items), strict=True)]
    reads: list[ir.Expr] = [
        ir.ReadRegister(constants[key], position, leaf, scope.at) for leaf in layout.leaves
    ]
    # Whichever fields are used, the index must be proved to be in range.
    scope.pin(tuple(reads[:1]))
    known = (ir.Const(*c) if len(c) == 1 else read for c, read in zip(columns, reads, strict=True))
    return storage.from_leaves(layout.kind, known)


def _element_kind(items: Value) -> "Kind | None":
    if items and all(isinstance(item, int) and 0 <= item < 1 << 128 for item in items):
        width = max(max(items).bit_length(), 1)
        return bits.bits(width if width <= 64 else 128)  # type: ignore[no-any-return]
    kinds = {type(item) for item in items}
    return kinds.pop() if len(kinds) == 1 and isinstance(items[0], Record) else None


# Exact-match tables


def _handle_of(scope: Scope, table: ir.Table, entry: Value) -> ir.Expr:
    if isinstance(entry, Maybe):
        arithmetic.require_integer(scope, entry)
    if not isinstance(entry, Entry) or entry.table is not table:
        scope.refuse(
            f"expected an entry of this table, not {describe(entry)}",
            "Pass what its `lookup` or `insert` returned.",
        )
    return entry.handle


@_handles(ExactTable._find)
def _find(scope: Scope, table: ir.Table, side: int, key: Value, refresh: bool) -> Value:
    scope.check_owned(table)
    handle = ir.Var("entry")
    leaves = storage.to_leaves(scope, table._key, key)
    scope.emit(ir.Lookup(scope.at, [handle], table, side, leaves, refresh))
    return Maybe(handle, Entry(table, handle))


@_handles(ExactTable._insert)
def _insert(scope: Scope, table: ir.Table, keys: tuple[Value, ...], value: Value) -> Value:
    scope.check_owned(table)
    stored = _as_stored(scope, table, table._blank if value is None else value)
    initial = scope.pin(tuple(storage.to_leaves(scope, table._value, stored)))
    handle = ir.Var("entry")
    leaves = [leaf for key in keys for leaf in storage.to_leaves(scope, table._key, key)]
    scope.emit(ir.Insert(scope.at, [handle], table, leaves))
    if any(arithmetic.known(part) != 0 for part in initial):
        write = ir.WriteEntry(scope.at, table, handle, layout_of(table._value).leaves, [*initial])
        inserted = ir.Compare("!=", handle, ir.Const(0), scope.at)
        scope.emit(ir.If(scope.at, inserted, [write], []))
    return Maybe(handle, Entry(table, handle))


def _as_stored(scope: Scope, table: ir.Table, value: Value) -> Value:
    """As `MatchTable._stored`: one of a table's several actions goes inside a `Choice`."""
    actions = getattr(table._value, "_actions", ())
    if record_kind(value) not in actions:
        return value
    number = actions.index(record_kind(value))
    fields = storage.as_struct(table._blank).fields
    fields |= {"choice": number, f"action{number}": storage.as_struct(value)}
    return Struct(table._value, fields)  # type: ignore[arg-type]


@_handles(ExactTable._key_of)
def _key_of(scope: Scope, table: ir.Table, side: int, entry: Value) -> Value:
    handle = _handle_of(scope, table, entry)
    reads = (ir.ReadKey(table, side, handle, leaf) for leaf in layout_of(table._key).leaves)
    return storage.from_leaves(table._key, reads)


@_handles(ExactTable._remove)
def _remove(scope: Scope, table: ir.Table, entry: Value, evicts: bool = False) -> None:
    scope.emit(ir.Remove(scope.at, table, _handle_of(scope, table, entry), evicts))


@_handles(ExactTable._entry_at)
def _entry_at(scope: Scope, table: ir.Table, number: Value) -> Value:
    handle, idle = ir.Var("entry"), ir.Var("idle")
    scope.emit(ir.EntryAt(scope.at, [handle, idle], table, word(scope, number)))
    return Maybe(handle, Entry(table, handle)), idle


@_handles(ExactTable._slots_used)
def _slots_used(scope: Scope, table: ir.Table) -> Value:
    return ir.CountEntries(table, counts_slots=True)


@_handles(ExactTable.set_idle)
def _set_idle(scope: Scope, table: ir.Table, entry: Value, seconds: Value) -> None:
    if not is_static(seconds):
        scope.refuse("an idle time is a constant", "Call `set_idle` in each branch of an `if`.")
    idle = scope.fold(milliseconds, seconds)
    scope.emit(ir.SetIdle(scope.at, table, _handle_of(scope, table, entry), idle))


@_handles(ExactTable.__len__)
def _count_entries(scope: Scope, table: ir.Table) -> Value:
    scope.check_owned(table)
    return ir.CountEntries(table)


@_handles(RecordQueue._now)
def _now(scope: Scope, queue: Value) -> Value:
    return ir.ReadClock()


@_handles(RecordQueue.take)
def _take_records(scope: Scope, queue: Value) -> Value:
    scope.refuse("this is for Python code outside `process`", "Packets can only `emit` records.")


@_handles(ExactTable._add, ExactTable.items, ExactTable.replace)
def _outside_only(scope: Scope, *arguments: Value) -> Value:
    scope.refuse("this is for Python code outside `process`", "Here, use `insert` and `lookup`.")
