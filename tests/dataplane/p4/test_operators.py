"""Random expressions, against the specification's arithmetic done on Python's integers."""

import operator
import random

import pytest

from dataplane.testing import Harness
from tests.support import p4_programs
from tests.support.thorough import thorough

WIDTHS = (1, 7, 8, 33, 63, 64, 65, 128, 200)
TYPES = [(width, signed) for width in WIDTHS for signed in (False, True)]
PLAIN = {
    "+": operator.add,
    "-": operator.sub,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
}
ORDERS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}


def name_of(kind):
    return f"{'int' if kind[1] else 'bit'}<{kind[0]}>"


def wrap(number, kind):
    least = -(1 << kind[0] - 1) * kind[1]
    return (number - least) % (1 << kind[0]) + least


def clamp(number, kind):
    least = -(1 << kind[0] - 1) * kind[1]
    return min(max(number, least), least + (1 << kind[0]) - 1)


def number(rng, kind):
    edges = (0, 1, -1, 1 << kind[0] - 1, (1 << kind[0] - 1) - 1, (1 << 64) - 1, 5)
    return wrap(rng.choice([*edges, *(rng.getrandbits(kind[0]) for _ in range(4))]), kind)


def expression(rng, kind, depth):
    """Its text, and a function from the inputs to its value."""
    width, signed = kind
    if depth == 0:
        if rng.random() < 0.25:
            value = number(rng, kind)
            return f"(({name_of(kind)})({value}))", lambda _: value
        field = f"f{TYPES.index(kind)}"
        return f"hdr.given.{field}", lambda inputs: inputs[field]
    (a, left), (b, right) = (expression(rng, kind, rng.randrange(depth)) for _ in range(2))
    forms = [(f"({a} {op} {b})", lambda i, f=f: f(left(i), right(i))) for op, f in PLAIN.items()]
    forms += [(f"(~{a})", lambda i: ~left(i)), (f"(-{a})", lambda i: -left(i))]
    count, steps = rng.choice(
        [expression(rng, (8, False), 0), ("3", lambda _: 3), ("70", lambda _: 70)]
    )
    forms.append((f"({a} << {count})", lambda i: left(i) << steps(i)))
    if width <= 64 or not signed:
        forms.append((f"({a} >> {count})", lambda i: left(i) >> steps(i)))
    if width <= 64:
        forms.append((f"({a} * {b})", lambda i: left(i) * right(i)))
        forms.append((f"({a} |+| {b})", lambda i: clamp(left(i) + right(i), kind)))
        forms.append((f"({a} |-| {b})", lambda i: clamp(left(i) - right(i), kind)))
    if width <= 64 and not signed:
        forms.append((f"({a} / ({b} | 1))", lambda i: left(i) // (right(i) | 1)))
        forms.append((f"({a} % ({b} | 1))", lambda i: left(i) % (right(i) | 1)))
    other = rng.choice(WIDTHS), signed
    (c, first), (d, second) = (expression(rng, other, rng.randrange(depth)) for _ in range(2))
    op, holds = rng.choice([*ORDERS.items()])
    forms += [
        (
            f"({c} {op} {d} ? {a} : {b})",
            lambda i: left(i) if holds(first(i), second(i)) else right(i),
        )
    ] * 3
    forms += [(f"(({name_of(kind)}){c})", first)] * 2
    low = rng.randrange(other[0] + 1)
    joined = f"(({name_of(kind)})({a} ++ {c})[{low + width - 1}:{low}])"
    forms += [(joined, lambda i: (left(i) << other[0] | first(i) % (1 << other[0])) >> low)] * 2
    text, value = rng.choice(forms)
    return text, lambda inputs: wrap(value(inputs), kind)


def packed(kinds, numbers):
    bits = "".join(
        f"{n % (1 << width):0{width}b}" for (width, _), n in zip(kinds, numbers, strict=True)
    )
    return int(bits + "0" * (size := -len(bits) % 8 + 8), 2).to_bytes((len(bits) + size) // 8)


def header(name, kinds):
    fields = " ".join(f"{name_of(kind)} f{place};" for place, kind in enumerate(kinds))
    return f"header {name} {{ {fields} bit<{-sum(w for w, _ in kinds) % 8 + 8}> pad; }}"


@pytest.mark.parametrize("seed", [1, *thorough(*range(2, 12))])
def test_integers_of_every_width(seed, target, tmp_path):
    rng, kinds = random.Random(f"{seed} {target}"), TYPES * 3
    expressions = [expression(rng, kind, 3) for kind in kinds]
    path = p4_programs.write(
        tmp_path,
        types=header("given_t", TYPES) + header("found_t", kinds),
        headers="given_t given; found_t found;",
        parser="state start { p.extract(hdr.given); p.extract(hdr.found); transition accept; }",
        ingress="\n".join(f"hdr.found.f{n} = {text};" for n, (text, _) in enumerate(expressions)),
        deparser="p.emit(hdr.found);",
    )
    nf = Harness(path, target)
    for _ in range(40):
        inputs = {f"f{place}": number(rng, kind) for place, kind in enumerate(TYPES)}
        frame = packed(TYPES, inputs.values()) + packed(kinds, [0] * len(kinds))
        assert nf.send(frame).data == packed(kinds, [value(inputs) for _, value in expressions])
