"""Removing what the bounds show to be constant or unreachable, and then what nothing uses."""

from dataplane.compiler import intervals, ir


def simplify(program: ir.Program) -> None:
    folded: dict[ir.Expr, ir.Expr] = {}

    def fold(node: ir.Expr) -> ir.Expr:
        if node not in folded:
            folded[node] = _fold(node, fold)
        return folded[node]

    for function in ir.reachable(program.roots):
        function.body = _fold_block(function.body, fold)
    remove_unused(program.roots)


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
    ir.replace_children(node, fold)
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
        ir.replace_children(statement, fold)
        if isinstance(statement, ir.If) and isinstance(statement.condition, ir.Const):
            taken = statement.if_true if statement.condition.value else statement.if_false
            kept += _fold_block(taken, fold)
        else:
            for inner in ir.blocks(statement):
                inner[:] = _fold_block(inner, fold)
            kept.append(statement)
        if ir.ends(kept):
            break
    return kept


def remove_unused(roots: list[ir.Function]) -> None:
    """Drop assignments that nothing reads, and the calls and branches that they leave empty."""
    changed = True
    while changed:
        functions = ir.reachable(roots)
        used: set[ir.Var | ir.Cell] = set()
        for function in functions:
            for node in ir.nodes(function.body):
                if isinstance(node, ir.Var):
                    used.add(node)
                elif isinstance(node, ir.ReadCell):
                    used.add(node.cell)
                elif isinstance(node, ir.ReadHeader | ir.WriteHeader):
                    used |= {node.header.start, node.header.room}
        idle: set[ir.Function] = set()
        changed = False
        for function in functions:
            changed |= _sweep(function.body, used, idle)
            if all(_is_local(statement, idle) for statement in ir.statements(function.body)):
                idle.add(function)


def _sweep(block: ir.Block, used: set[ir.Var | ir.Cell], idle: set[ir.Function]) -> bool:
    changed, kept = False, []
    for node in block:
        for inner in ir.blocks(node):
            changed |= _sweep(inner, used, idle)
        if isinstance(node, ir.Assign) and not used.issuperset(node.targets):
            pairs = [pair for pair in zip(node.targets, node.values, strict=True) if pair[0] in used]
            node.targets, node.values = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
            changed = True
        if _is_needed(node, used, idle):
            kept.append(node)
    changed |= len(kept) < len(block)
    block[:] = kept
    return changed


def _is_needed(node: ir.Stmt, used: set[ir.Var | ir.Cell], idle: set[ir.Function]) -> bool:
    match node:
        case ir.Assign():
            return bool(node.targets)
        case ir.SetCell():
            return node.cell in used
        case ir.If() | ir.Loop():
            return any(ir.blocks(node))
        case ir.Call():
            return node.function not in idle or not used.isdisjoint(node.targets)
    return True


def _is_local(node: ir.Stmt, idle: set[ir.Function]) -> bool:
    if isinstance(node, ir.Call):
        return node.function in idle
    return isinstance(node, ir.Assign | ir.If | ir.Loop | ir.Break | ir.Continue | ir.Return)
