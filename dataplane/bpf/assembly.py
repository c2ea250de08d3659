"""One BPF program, written as LLVM IR. Values are 64-bit integers unless a method says not."""

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from enum import IntEnum
from itertools import count
from typing import TypeAlias

from dataplane.bpf.programs import TooLargeError

#: A constant, or the name of an instruction's result.
Value: TypeAlias = int | str

#: Before optimisation. Calls are inlined, so a short NF can be long here.
MAX_LINES = 400_000
SPILL_WORDS = 2048
BARRIER = 'call void asm sideeffect "", "~{memory}"() nounwind willreturn'
#: BPF has no fence, but an exchange with any word is a full one.
FENCE = "atomicrmw volatile xchg ptr %fence, i64 0 seq_cst"
_INTRINSICS = [
    *(f"i{bits} @llvm.bswap.i{bits}(i{bits})" for bits in (16, 32, 64)),
    *(f"i64 @llvm.{name}.i64(i64, i64)" for name in ("smin", "smax", "umin", "umax")),
    "i64 @llvm.ctlz.i64(i64, i1)",
    "i1 @llvm.is.constant.i64(i64)",
    "i1 @llvm.expect.i1(i1, i1)",
]


class Helper(IntEnum):
    """From linux/bpf.h."""

    MAP_LOOKUP_ELEM = 1
    MAP_UPDATE_ELEM = 2
    MAP_DELETE_ELEM = 3
    KTIME_GET_NS = 5
    L4_CSUM_REPLACE = 11
    TAIL_CALL = 12
    REDIRECT = 23
    SKB_LOAD_BYTES = 26
    SKB_CHANGE_TAIL = 38
    SKB_PULL_DATA = 39
    CSUM_UPDATE = 40
    RINGBUF_OUTPUT = 130
    KTIME_GET_COARSE_NS = 160
    XDP_GET_BUFF_LEN = 188
    XDP_LOAD_BYTES = 189


class Assembly:
    CONTEXT = "%context"

    def __init__(self, *, obscures: bool = False) -> None:
        """With `obscures`, the program is a little slower, and easier for an older verifier."""
        self._obscures = obscures
        self._numbers = count()
        # The verifier lets nothing be exchanged that was never written.
        self._entry = ["  %fence = alloca i64, align 8", "  store i64 0, ptr %fence"]
        self._lines: list[str] = []
        self._symbols: dict[str, None] = {}
        self._rooms: dict[Hashable, str] = {}
        self._spill: str | None = None
        self._spill_lines: list[str] = []
        self._spill_words = 0
        self._targets: set[str] = set()
        #: Whether control can come to the next instruction. If not, it is left out.
        self.is_reachable = True

    def text(self) -> str:
        assert not self.is_reachable
        if self._spill_words > SPILL_WORDS:
            raise TooLargeError("it has too many variables for BPF")
        return "\n".join(
            [
                *(f"declare {signature}" for signature in _INTRINSICS),
                *(f"{symbol} = external global [0 x i8], align 8" for symbol in self._symbols),
                f'define i64 @program(ptr {self.CONTEXT}) nounwind "no-jump-tables"="true" '
                '"no-builtins" {',
                *self._entry,
                *self._spill_lines,
                *self._lines,
                "}",
            ]
        )

    def note(self, comment: str) -> None:
        self.do(f"; {comment!a}")

    def do(self, instruction: str) -> None:
        if self.is_reachable:
            self._lines.append(f"  {instruction}")
            if len(self._lines) > MAX_LINES:
                raise TooLargeError("it is too long for BPF once its calls are inlined")

    def get(self, instruction: str) -> str:
        name = f"%v{next(self._numbers)}"
        self.do(f"{name} = {instruction}")
        return name

    # Arithmetic.

    def op(self, operation: str, first: Value, *others: Value) -> Value:
        for other in others:
            first = self.get(f"{operation} i64 {first}, {other}")
        return first

    def test(self, predicate: str, left: Value, right: Value = 0) -> str:
        """A truth value."""
        return self.get(f"icmp {predicate} i64 {left}, {right}")

    def both(self, left: str, right: str) -> str:
        return self.get(f"and i1 {left}, {right}")

    def choose(self, truth: str, if_true: Value, if_false: Value) -> str:
        return self.get(f"select i1 {truth}, i64 {if_true}, i64 {if_false}")

    def extreme(self, kind: str, left: Value, right: Value) -> str:
        return self.get(f"call i64 @llvm.{kind}.i64(i64 {left}, i64 {right})")

    def swapped(self, value: Value, size: int) -> Value:
        """The low `size` bytes in the other order."""
        if size == 1:
            return self.op("and", value, 0xFF)
        whole = next(each for each in (2, 4, 8) if each >= size)
        kind = f"i{8 * whole}"
        turned = self.get(f"call {kind} @llvm.bswap.{kind}({kind} {self._narrow(value, whole)})")
        return self.op("lshr", self._widen(turned, whole), 8 * (whole - size))

    def confined(self, value: Value, limit: int) -> Value:
        """A value that is below `limit`, in a way that the verifier sees and LLVM must keep.

        The verifier takes it to reach the next power of two, so memory needs room for that.
        """
        if isinstance(value, int) or limit == 1:
            return value if limit > 1 else 0
        return self.op("and", self.hidden(value), (1 << (limit - 1).bit_length()) - 1)

    def hidden(self, value: Value, kind: str = "i64") -> str:
        """The same value, of which LLVM knows nothing."""
        return self.get(
            f'call {kind} asm "", "=r,0"({kind} {value}) nounwind willreturn memory(none)'
        )

    def obscured(self, value: Value) -> Value:
        """The same value, whose bounds the verifier forgets.

        Linux 6.1's follows every value that a loop can give an offset, and refuses an index whose
        bounds contradict each other on a path that cannot be taken.
        """
        if isinstance(value, int) or not self._obscures:
            return value
        return self.swapped(self.hidden(self.swapped(value, 8)), 8)

    # Memory. Places are pointers.

    def symbol(self, name: str, offset: int = 0) -> str:
        """A map, or a part of one. LLVM takes parts that begin apart not to overlap."""
        symbol = f"@{name}${offset}".removesuffix("$0")
        self._symbols[symbol] = None
        return symbol

    def variable(self, words: int = 1, *, zeroed: bool = False) -> str:
        name = f"%s{next(self._numbers)}"
        self._entry.append(f"  {name} = alloca [{words} x i64], align 8")
        if zeroed:
            self._entry.append(f"  store [{words} x i64] zeroinitializer, ptr {name}")
        return name

    def reused(self, purpose: Hashable) -> str:
        """A variable. LLVM's time grows with their number, so a purpose has one."""
        if purpose not in self._rooms:
            self._rooms[purpose] = self.variable()
        return self._rooms[purpose]

    def room(self, purpose: Hashable, words: int = 1, *, zeroed: bool = False) -> str:
        """Words that stay in memory, if used as `shared`. A purpose has one such place."""
        if purpose not in self._rooms:
            if self._spill is None:
                self._rooms[purpose], lines = self.variable(words), self._entry
            else:
                self._rooms[purpose], lines = f"%r{next(self._numbers)}", self._spill_lines
                place = f"getelementptr i8, ptr {self._spill}, i64 {8 * self._spill_words}"
                lines.append(f"  {self._rooms[purpose]} = {place}")
                self._spill_words += words
            lines += [f"  store volatile i64 0, ptr {self._rooms[purpose]}"] * zeroed
        return self._rooms[purpose]

    def open_spill(self, name: str, otherwise: int) -> None:
        """Before all else. Rooms are then in this per-CPU map, and spare the small stack."""
        self._spill = self.own_words(name, otherwise)
        self._spill_lines, self._lines = self._lines, []

    def at(self, place: str, offset: Value) -> str:
        return self.get(f"getelementptr i8, ptr {place}, i64 {offset}") if offset else place

    def load(self, place: str, offset: Value = 0, size: int = 8, *, shared: bool = False) -> Value:
        """If it is `shared` with another CPU, LLVM neither repeats nor moves the access."""
        # BPF allows unaligned access where the CPU does, but LLVM would split it into bytes.
        access = f"load{' volatile' * shared} i{8 * size}, ptr {self.at(place, offset)}"
        return self._widen(self.get(f"{access}, align {size}"), size)

    def store(
        self, value: Value, place: str, offset: Value = 0, size: int = 8, *, shared: bool = False
    ) -> None:
        operands = f"i{8 * size} {self._narrow(value, size)}, ptr {self.at(place, offset)}"
        self.do(f"store{' volatile' * shared} {operands}, align {size}")

    def add_to(self, place: str, offset: Value, amount: Value) -> None:
        self.store(self.op("add", self.load(place, offset), amount), place, offset)

    def add_atomically(self, place: str, amount: Value, size: int = 8) -> Value:
        """What was there before."""
        operand = f"i{8 * size} {self._narrow(amount, size)}"
        return self._widen(self.get(f"atomicrmw add ptr {place}, {operand} seq_cst"), size)

    def replace(self, place: str, expected: Value, new: Value) -> str:
        """Whether the word was as expected, and so has been replaced."""
        pair = self.get(f"cmpxchg ptr {place}, i64 {expected}, i64 {new} seq_cst seq_cst")
        return self.get(f"extractvalue {{i64, i1}} {pair}, 1")

    def keep_order(self) -> None:
        """LLVM moves no access to memory past this, though the processor may."""
        self.do(BARRIER)

    def fence(self) -> None:
        """Other cores see no load move past another here, and no store past another."""
        self.get(FENCE)

    # Calling the kernel.

    def helper(self, number: Helper, *arguments: Value, returns: str = "i64") -> str:
        """An argument that is a place is given as `ptr NAME`."""
        typed = (each if str(each).startswith("ptr ") else f"i64 {each}" for each in arguments)
        return self.get(
            f"call {returns} inttoptr (i64 {number} to ptr)({', '.join(map(str, typed))})"
        )

    def own_words(self, name: str, otherwise: int) -> str:
        """This CPU's part of a map. The verifier insists on a result for when there is none."""
        key = self.variable()
        self.store(0, key)
        arguments = f"ptr {self.symbol(name)}", f"ptr {key}"
        place = self.helper(Helper.MAP_LOOKUP_ELEM, *arguments, returns="ptr")
        with self.when(self.get(f"icmp eq ptr {place}, null")):
            self.finish(otherwise)
        return place

    def go_on_to(self, jumps: str, places: range) -> None:
        """The first of these programs that is present takes over. If none is, control stays."""
        for place in places:
            self.helper(Helper.TAIL_CALL, f"ptr {self.CONTEXT}", f"ptr {self.symbol(jumps)}", place)

    # Control.

    def label(self) -> str:
        return f"b{next(self._numbers)}"

    def start(self, label: str) -> None:
        self.jump(label)
        self.is_reachable = label in self._targets
        if self.is_reachable:
            self._lines.append(f"{label}:")

    def jump(self, label: str) -> None:
        self._end(f"br label %{label}", label)

    def branch(self, truth: str, if_true: str, if_false: str) -> None:
        self._end(f"br i1 {truth}, label %{if_true}, label %{if_false}", if_true, if_false)

    def leave_if(self, truth: str, label: str) -> None:
        """Jump, which is the exception."""
        onward = self.label()
        self.branch(self.expect(truth, False), label, onward)
        self.start(onward)

    def expect(self, truth: str, usually: bool) -> str:
        return self.get(f"call i1 @llvm.expect.i1(i1 {truth}, i1 {int(usually)})")

    def finish(self, result: Value) -> None:
        self._end(f"ret i64 {result}")

    @contextmanager
    def when(self, truth: str) -> Iterator[None]:
        inside, after = self.label(), self.label()
        self.branch(truth, inside, after)
        self.start(inside)
        yield
        self.start(after)

    def _end(self, instruction: str, *targets: str) -> None:
        if self.is_reachable:
            self.do(instruction)
            self._targets.update(targets)
            self.is_reachable = False

    def _narrow(self, value: Value, size: int) -> Value:
        return value if size == 8 else self.get(f"trunc i64 {value} to i{8 * size}")

    def _widen(self, value: Value, size: int) -> Value:
        return value if size == 8 else self.get(f"zext i{8 * size} {value} to i64")
