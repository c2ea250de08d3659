"""Removing what the bounds show to be constant or unreachable."""

from collections.abc import Collection

from dataplane.compiler import intervals, ir, walk


def simplify(roots: list[ir.Function], frozen: Collection[ir.Function] = ()) -> None:
    folded: dict[ir.Expr, ir.Expr] = {}

    def fold(node: ir.Expr) -> ir.Expr:
        if node not in folded:
            folded[node] = _fold(node, fold)
        return folded[node]

    for function in walk.reachable(roots):
        if function not in frozen:
            function.body = _fold_block(function.body, fold)


def constant(value: int) -> ir.Const:
    node = ir.Const(value)
    node.bounds = ir.Bounds(value, value)
    return node


def _fold(node: ir.Expr, fold: ir.Rewrite) -> ir.Expr:
    if node.bounds is None:
        # Never evaluated, so its value cannot matter.
        return constant(0)
    if isinstance(node, ir.Const):
        return node
    if node.bounds.low == node.bounds.high:
        return constant(node.bounds.low)
    walk.replace_children(node, fold)
    match node:
        case ir.Unsigned():
            return node.value
        case ir.Select(condition=ir.Const(value=holds)):
            return node.if_true if holds else node.if_false
        case ir.Logical(left=ir.Const(value=term)) if bool(term) == (node.op == "and"):
            return node.right
        case ir.Logical(right=ir.Const(value=term)) if bool(term) == (node.op == "and"):
            return node.left
        case ir.Binary(op="+" | "-" | "|" | "^" | "<<" | ">>", right=ir.Const(value=0)):
            return node.left
        case ir.Binary(op="+" | "|" | "^", left=ir.Const(value=0)):
            return node.right
        case ir.Binary(op="&", right=ir.Const(value=mask)) if node.left.bounds:
            if intervals.is_redundant_mask(node.left.bounds, ir.Bounds(mask, mask)):
                return node.left
    return node


def _fold_block(block: ir.Block, fold: ir.Rewrite) -> ir.Block:
    kept: ir.Block = []
    for statement in block:
        walk.replace_children(statement, fold)
        if isinstance(statement, ir.If) and isinstance(statement.condition, ir.Const):
            taken = statement.if_true if statement.condition.value else statement.if_false
            kept += _fold_block(taken, fold)
        else:
            for inner in walk.blocks(statement):
                inner[:] = _fold_block(inner, fold)
            kept.append(statement)
        if walk.ends(kept):
            break
    return kept
