"""The machine operations that numba lacks. All take 64-bit integers, and most return one.

Importing this module imports numba, so only code that is about to be compiled does.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global, make_concrete_template
from numba.extending import lower_builtin

from dataplane.native.marks import Words

I1, I8, I16, I32, I64, I128 = (ir.IntType(width) for width in (1, 8, 16, 32, 64, 128))
LANES = 16

Operation = Callable[..., int]


def operation(build: Callable[..., Any]) -> Operation:
    """Make an intrinsic from a function that emits its LLVM instructions."""
    operands = [types.int64] * (build.__code__.co_argcount - 1)

    @lower_builtin(build, *operands)  # type: ignore[untyped-decorator]
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        result = build(builder, *arguments)
        return I64(0) if result is None else result

    # One fixed signature types much faster than `numba.extending.intrinsic` does.
    template = make_concrete_template(build.__name__, build, [types.int64(*operands)])
    infer_global(build, types.Function(template))
    return build


def _pointer(builder: Any, base: Any, offset: Any, kind: Any) -> Any:
    byte = builder.gep(builder.inttoptr(base, I8.as_pointer()), [offset])
    return builder.bitcast(byte, kind.as_pointer())


def _in_region(access: Any, region: str) -> Any:
    """Tell LLVM that packets and other memory never overlap."""
    module = access.module
    kind = module.add_metadata([region, module.add_metadata(["lateen"]), I64(0)])
    access.set_metadata("tbaa", module.add_metadata([kind, kind, I64(0)]))
    return access


def _loader(kind: Any, extend: str = "zext") -> Operation:
    def load(builder: Any, base: Any, offset: Any) -> Any:
        value = _in_region(builder.load(_pointer(builder, base, offset, kind), align=1), "state")
        return getattr(builder, extend)(value, I64)

    return operation(load)


def _storer(kind: Any) -> Operation:
    def store(builder: Any, base: Any, offset: Any, value: Any) -> None:
        pointer = _pointer(builder, base, offset, kind)
        _in_region(builder.store(builder.trunc(value, kind), pointer, align=1), "state")

    return operation(store)


load8, load16, load32, load64 = map(_loader, (I8, I16, I32, I64))
load_signed32 = _loader(I32, "sext")
store8, store16, store32, store64 = map(_storer, (I8, I16, I32, I64))


def _for_each_size(builder: Any, size: Any, emit: Callable[[int], None]) -> None:
    """Callers pass a constant size, so only one case outlives inlining."""
    done = builder.append_basic_block()
    switch = builder.switch(size, done)
    for count in range(1, 9):
        builder.position_at_end(builder.append_basic_block())
        switch.add_case(count, builder.block)
        emit(count)
        builder.branch(done)
    builder.position_at_end(done)


def _reverse_bytes(builder: Any, value: Any, count: int) -> Any:
    """At the exact width where there is one, so that LLVM can cancel two reversals."""
    if count in (2, 4, 8):
        return builder.zext(builder.bswap(builder.trunc(value, ir.IntType(8 * count))), I64)
    return builder.lshr(builder.bswap(value), I64(64 - 8 * count))


@operation
def swapped(builder: Any, value: Any, size: Any) -> Any:
    """The low 1 to 8 bytes, in the other byte order."""
    result = cgutils.alloca_once_value(builder, I64(0))
    _for_each_size(
        builder, size, lambda n: builder.store(_reverse_bytes(builder, value, n), result)
    )
    return builder.load(result)


@operation
def load_packet(builder: Any, base: Any, offset: Any, size: Any) -> Any:
    """A big-endian integer of 1 to 8 bytes."""
    result = cgutils.alloca_once_value(builder, I64(0))

    def emit(count: int) -> None:
        pointer = _pointer(builder, base, offset, ir.IntType(8 * count))
        value = _in_region(builder.load(pointer, align=1), "packet")
        builder.store(_reverse_bytes(builder, builder.zext(value, I64), count), result)

    _for_each_size(builder, size, emit)
    return builder.load(result)


@operation
def store_packet(builder: Any, base: Any, offset: Any, size: Any, value: Any) -> None:
    def emit(count: int) -> None:
        kind = ir.IntType(8 * count)
        swapped = builder.trunc(_reverse_bytes(builder, value, count), kind)
        _in_region(builder.store(swapped, _pointer(builder, base, offset, kind), align=1), "packet")

    _for_each_size(builder, size, emit)


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


@operation
def move_memory(builder: Any, target: Any, source: Any, count: Any) -> None:
    pointers = (builder.inttoptr(address, I8.as_pointer()) for address in (target, source))
    _call(builder, "llvm.memmove.p0.p0.i64", ir.VoidType(), *pointers, count, I1(0))


@operation
def zero_memory(builder: Any, target: Any, count: Any) -> None:
    pointer = builder.inttoptr(target, I8.as_pointer())
    _call(builder, "llvm.memset.p0.i64", ir.VoidType(), pointer, I8(0), count, I1(0))


@operation
def prefetch(builder: Any, address: Any) -> None:
    pointer = builder.inttoptr(address, I8.as_pointer())
    _call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, I32(0), I32(3), I32(1))


@operation
def prefetch_to_change(builder: Any, address: Any) -> None:
    """It takes the line from any other core at once, where reading first would take two steps."""
    pointer = builder.inttoptr(address, I8.as_pointer())
    _call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, I32(1), I32(3), I32(1))


@operation
def matching_lanes(builder: Any, address: Any, mask: Any, wanted: Any) -> Any:
    """A bit for each 32-bit lane of a cache line that equals `wanted` under `mask`."""
    vector = ir.VectorType(I32, LANES)

    def spread(value: Any) -> Any:
        first = builder.insert_element(vector(None), builder.trunc(value, I32), I32(0))
        return builder.shuffle_vector(first, first, vector(None))

    line = _in_region(builder.load(_pointer(builder, address, I64(0), vector), align=64), "state")
    differences = builder.and_(builder.xor(line, spread(wanted)), spread(mask))
    hits = builder.icmp_unsigned("==", differences, vector(None))
    return builder.zext(builder.bitcast(hits, ir.IntType(LANES)), I64)


@operation
def same_16_bytes(builder: Any, left: Any, right: Any) -> Any:
    """One vector comparison, of what lies at two addresses."""
    places = (_pointer(builder, address, I64(0), I128) for address in (left, right))
    first, second = (_in_region(builder.load(place, align=8), "state") for place in places)
    return builder.zext(builder.icmp_unsigned("==", first, second), I64)


@operation
def folded_product(builder: Any, left: Any, right: Any) -> Any:
    """The two halves of a 128-bit product, XORed."""
    product = builder.mul(builder.zext(left, I128), builder.zext(right, I128))
    high = builder.trunc(builder.lshr(product, I128(64)), I64)
    return builder.xor(high, builder.trunc(product, I64))


@operation
def high_product(builder: Any, left: Any, right: Any) -> Any:
    """The upper half of a 128-bit product."""
    product = builder.mul(builder.zext(left, I128), builder.zext(right, I128))
    return builder.trunc(builder.lshr(product, I128(64)), I64)


@operation
def trailing_zeros(builder: Any, value: Any) -> Any:
    return builder.cttz(value, I1(0))


@operation
def count_ones(builder: Any, value: Any) -> Any:
    return builder.ctpop(value)


@operation
def bit_length(builder: Any, value: Any) -> Any:
    return builder.sub(I64(64), builder.ctlz(value, I1(0)))


@operation
def one_if(builder: Any, condition: Any) -> Any:
    """A truth value as an integer, to which the call itself converts it."""
    return condition


@operation
def rarely(builder: Any, value: Any) -> Any:
    """`value`, which is expected to be 0."""
    return _call(builder, "llvm.expect.i64", I64, value, I64(0))


@operation
def usually(builder: Any, value: Any) -> Any:
    """`value`, which is expected to be 1."""
    return _call(builder, "llvm.expect.i64", I64, value, I64(1))


@operation
def masked(builder: Any, truth: Any, value: Any) -> Any:
    """`value` or 0. Empty assembly hides the truth's origin, or LLVM would branch on it."""
    hide = ir.InlineAsm(ir.FunctionType(I64, [I64]), "", "=r,0")
    hidden = builder.call(hide, [builder.neg(truth)], attrs=("nounwind", "readnone"))
    return builder.and_(hidden, value)


@operation
def unreachable(builder: Any) -> None:
    """A promise that control never gets here, so that the tests which lead here can go."""
    _call(builder, "llvm.assume", ir.VoidType(), I1(0))


@operation
def in_order(builder: Any) -> None:
    """No access to memory moves past this, as far as a signal could tell."""
    builder.fence("seq_cst", "singlethread")


@operation
def synchronise(builder: Any) -> None:
    """Put this after reading another thread's flag, and before setting one for it."""
    builder.fence("acq_rel")


@operation
def exchange(builder: Any, address: Any, expected: Any, new: Any) -> Any:
    """Atomically replace a word if it is as expected, as a full fence. Return what it was."""
    place = _pointer(builder, address, I64(0), I64)
    pair = builder.cmpxchg(place, expected, new, "seq_cst", "seq_cst")
    # On an Arm without atomic instructions, plain accesses could otherwise pass its store.
    builder.fence("acq_rel")
    return builder.extract_value(pair, 0)


@operation
def call(builder: Any, address: Any, a: Any, b: Any, c: Any, d: Any, e: Any, f: Any) -> Any:
    """Call a C function of up to six integers. It ignores those that it does not take."""
    function = builder.inttoptr(address, ir.FunctionType(I64, [I64] * 6).as_pointer())
    return builder.call(function, [a, b, c, d, e, f])


@operation
def below(builder: Any, left: Any, right: Any) -> Any:
    """`left < right`, for unsigned words."""
    return builder.zext(builder.icmp_unsigned("<", left, right), I64)


@operation
def shift_left(builder: Any, value: Any, count: Any) -> Any:
    in_range = builder.icmp_unsigned("<", count, I64(64))
    return builder.select(in_range, builder.shl(value, count), I64(0))


@operation
def shift_right(builder: Any, value: Any, count: Any) -> Any:
    in_range = builder.icmp_unsigned("<", count, I64(64))
    return builder.select(in_range, builder.lshr(value, count), I64(0))


@operation
def shift_right_signed(builder: Any, value: Any, count: Any) -> Any:
    in_range = builder.icmp_unsigned("<", count, I64(64))
    return builder.ashr(value, builder.select(in_range, count, I64(63)))


def _instruction(name: str) -> Operation:
    def binary(builder: Any, left: Any, right: Any) -> Any:
        return getattr(builder, name)(left, right)

    return operation(binary)


# numba's own operators are signed, and may assume that nothing overflows.
wrapping_add, wrapping_subtract, wrapping_multiply = map(_instruction, ("add", "sub", "mul"))
divide, remainder = map(_instruction, ("udiv", "urem"))


def stack_words(count: int) -> Words:
    """A constant number of zeroed words on the stack."""
    raise NotImplementedError("this exists in compiled code only")


@infer_global(stack_words)
class _StackWords(AbstractTemplate):  # type: ignore[misc]
    prefer_literal = True

    def generic(self, arguments: Any, named: Any) -> Any:
        return types.CPointer(types.int64)(*arguments)


@lower_builtin(stack_words, types.IntegerLiteral)  # type: ignore[untyped-decorator]
def _stack_words(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    zeros = ir.ArrayType(I64, signature.args[0].literal_value)(None)
    return builder.bitcast(cgutils.alloca_once_value(builder, zeros), I64.as_pointer())


def floats_at(address: int) -> list[float]:
    """A pointer to 32-bit floats."""
    raise NotImplementedError("this exists in compiled code only")


_FLOATS = types.CPointer(types.float32)
infer_global(
    floats_at,
    types.Function(make_concrete_template("floats_at", floats_at, [_FLOATS(types.int64)])),
)


@lower_builtin(floats_at, types.int64)  # type: ignore[untyped-decorator]
def _floats_at(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.inttoptr(arguments[0], context.get_value_type(_FLOATS))
