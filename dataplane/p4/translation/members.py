"""Fields, elements, and the methods of headers and stacks."""

from dataclasses import replace

from dataplane.errors import did_you_mean
from dataplane.p4.syntax.parsing import Node
from dataplane.p4.translation import expressions, operators, scalars, storage
from dataplane.p4.translation.context import Context
from dataplane.p4.translation.scalars import constant
from dataplane.p4.translation.types import (
    BOOL,
    ERROR,
    INT,
    MAX_STACK,
    Aggregate,
    Bits,
    Declared,
    Enum,
    Stack,
    Type,
    is_header,
    is_wide,
    width_of,
)
from dataplane.p4.translation.values import (
    Applied,
    Instance,
    Listed,
    Method,
    Place,
    Scalar,
    Selection,
    Table,
    Value,
)

_SIZES = ("minSizeInBits", "minSizeInBytes", "maxSizeInBits", "maxSizeInBytes")
_OF_HEADERS, _OF_STACKS = ("isValid", "setValid", "setInvalid"), ("push_front", "pop_front")


def member(cx: Context, owner: Value, name: str) -> Value:
    kind, name = getattr(owner, "type", None), str(name)
    if isinstance(owner, Enum) or owner == ERROR:
        numbers = owner.members if isinstance(owner, Enum) else cx.errors
        if name in numbers:
            return constant(owner, numbers[name])
        if name not in _SIZES:
            cx.refuse(f"{owner} has no member `{name}`", did_you_mean(name, numbers))
    if isinstance(owner, Applied):
        return _outcome(cx, owner, name)
    if isinstance(kind, Aggregate) and name in kind.fields:
        return storage.field(cx, owner, name)
    if isinstance(owner, Instance | Table | Declared) or name in (
        *_SIZES,
        *_OF_HEADERS,
        *_OF_STACKS,
    ):
        return Method(owner, name)
    if isinstance(kind, Stack):
        return _of_stack(cx, owner, kind, name)
    if isinstance(kind, Aggregate):
        return storage.field(cx, owner, name)
    if isinstance(owner, Listed) and name in owner.names:
        return owner.items[owner.names.index(name)]
    cx.refuse(f"{storage.describe(owner)} has no member `{name}`")


def _outcome(cx: Context, applied: Applied, name: str) -> Value:
    if name == "action_run":
        return Method(applied, name)
    if name not in ("hit", "miss"):
        cx.refuse(f"a table gives `hit`, `miss` and `action_run`, but no `{name}`")
    return Scalar(BOOL, "not " * (name == "miss") + applied.hit)


def _of_stack(cx: Context, stack: Value, kind: Stack, name: str) -> Value:
    if name == "size":
        return constant(Bits(32), kind.size)
    if name not in ("next", "last", "lastIndex", "nextIndex") or not isinstance(stack, Place):
        cx.refuse(f"{kind} has no member `{name}`")
    if cx.frame.kind != "parser":
        cx.refuse(f"`{name}` can only be used in a parser")
    index = Scalar(Bits(32), f"{storage.loaded(cx, stack).code}.next_index")
    if name.startswith("last"):
        index = operators.binary(cx, "-", index, constant(INT, 1))
    if name.endswith("Index"):
        return index
    with cx.block(f"if {index.code} >= {kind.size}"):
        cx.emit(f"phv.fail({cx.errors['StackOutOfBounds']})")
        cx.emit("return REJECT")
    return _selected(cx, stack, kind, index)


def element(cx: Context, owner: Value, node: Node) -> Value:
    if isinstance(owner, Type):
        return _stack_of(cx, owner, expressions.integer(cx, node))
    kind, index = getattr(owner, "type", None), scalars.underlying(expressions.scalar(cx, node))
    is_tuple = kind.kind == "tuple" if isinstance(kind, Aggregate) else isinstance(owner, Listed)
    if not (is_tuple or isinstance(kind, Stack)):
        cx.refuse(f"{storage.describe(owner)} cannot be indexed")
    if not (index.type == INT or isinstance(index.type, Bits)) or is_wide(index.type):
        cx.refuse(f"an index is an integer of up to 64 bits, not {index.type}")
    if isinstance(kind, Stack) and index.constant is None:
        return _selected(
            cx, owner if isinstance(owner, Place) else storage.whole(cx, owner), kind, index
        )
    parts, place = storage.parts(cx, owner), expressions.known(cx, index)
    if not 0 <= place < len(parts):
        cx.refuse(f"the index {place} is outside {storage.describe(owner)}")
    return parts[place]


def _stack_of(cx: Context, element: Type, size: int) -> Stack:
    if not (isinstance(element, Aggregate) and element.kind in ("header", "header_union")):
        cx.unsupported(f"an array of {element}", "A stack holds headers, or unions.")
    if not 1 <= size <= MAX_STACK:
        cx.refuse(f"a stack has 1 to {MAX_STACK} elements, not {size}")
    return Stack(element, size)


def _selected(cx: Context, stack: Place, kind: Stack, index: Scalar) -> Place:
    copy = cx.variable("element", kind.element)
    selection = Selection(stack.code, cx.local("index", index.code), copy.code)
    return replace(copy, is_writable=stack.is_writable, selections=(*stack.selections, selection))


def call(cx: Context, method: Method, arguments: list[Node]) -> Value:
    owner, name = method
    kind = owner if isinstance(owner, Type) else getattr(owner, "type", None)
    if len(arguments) != (name in _OF_STACKS):
        cx.refuse(f"`{name}` takes {'one argument' if name in _OF_STACKS else 'no arguments'}")
    if name in _SIZES and kind:
        width = width_of(kind, with_varbits=name.startswith("max"))
        return constant(INT, width if name.endswith("Bits") else (width + 7) // 8)
    if name == "isValid" and isinstance(kind, Aggregate) and kind.kind.startswith("header"):
        return storage.validity(storage.read(cx, owner))
    if name in _OF_HEADERS and kind and is_header(kind):
        step = "set_valid()" if name == "setValid" else "set_invalid()"
    elif name in _OF_STACKS and isinstance(kind, Stack):
        given = arguments[0].children[1] if arguments[0].data == "named" else arguments[0]
        if (count := expressions.integer(cx, given)) < 0:
            cx.refuse(f"`{name}` takes a count, not {count}")
        step = f"{name}({min(count, kind.size)})"
    else:
        cx.refuse(f"{storage.describe(owner)} has no method `{name}`")
    with storage.changing(cx, owner) as place:
        cx.emit(f"{place.code}.{step}")
    return None
