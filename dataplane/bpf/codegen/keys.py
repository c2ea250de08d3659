"""Keys, packed into words as the soft target has them."""

from dataplane.bpf.assembly import Assembly, Value
from dataplane.compiler import ir
from dataplane.language.layout import Leaf
from dataplane.state.arena import is_swapped, key_parts


def word_count(table: ir.Table) -> int:
    return 1 + max(part.word for part in key_parts(table).values())


def packed(asm: Assembly, table: ir.Table, leaves: list[Value]) -> list[Value]:
    words: list[Value] = [0] * word_count(table)
    for (leaf, part), value in zip(key_parts(table).items(), leaves, strict=True):
        stored = asm.swapped(value, leaf.size) if is_swapped(leaf) else value
        words[part.word] = asm.op("or", words[part.word], asm.op("shl", stored, part.shift))
    return words


def leaf_of(asm: Assembly, table: ir.Table, key: str, leaf: Leaf) -> Value:
    word, shift = key_parts(table)[leaf]
    if is_swapped(leaf) and shift % leaf.width == 0:
        return asm.swapped(asm.load(key, 8 * word + shift // 8, leaf.size), leaf.size)
    stored = asm.op("lshr", asm.load(key, 8 * word), shift)
    if is_swapped(leaf):
        return asm.swapped(stored, leaf.size)
    return asm.op("and", stored, (1 << leaf.width) - 1)
