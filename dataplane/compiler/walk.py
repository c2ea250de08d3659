"""Walking the IR."""

from collections.abc import Iterator

from dataplane.compiler import ir


def children(node: ir.Node) -> Iterator[ir.Expr]:
    for name in node.operands:
        operand = getattr(node, name)
        if isinstance(operand, list):
            yield from operand
        else:
            yield operand


def replace_children(node: ir.Node, replace: ir.Rewrite) -> None:
    for name in node.operands:
        operand = getattr(node, name)
        is_list = isinstance(operand, list)
        setattr(node, name, [replace(item) for item in operand] if is_list else replace(operand))


def expressions(node: ir.Node) -> Iterator[ir.Expr]:
    """Every expression in a node, at any depth, but not in the blocks that it holds."""
    pending = list(children(node))
    while pending:
        expression = pending.pop()
        yield expression
        if expression.operands:
            pending += children(expression)


def blocks(statement: ir.Stmt) -> tuple[ir.Block, ...]:
    if isinstance(statement, ir.If):
        return statement.if_true, statement.if_false
    return (statement.body,) if isinstance(statement, ir.Loop) else ()


def statements(block: ir.Block) -> Iterator[ir.Stmt]:
    """Every statement in a block, at any depth."""
    for statement in block:
        yield statement
        for inner in blocks(statement):
            yield from statements(inner)


def nodes(block: ir.Block) -> Iterator[ir.Node]:
    for statement in statements(block):
        yield statement
        yield from expressions(statement)


def reachable(roots: list[ir.Function]) -> list[ir.Function]:
    """The functions that `roots` lead to, each after all that it calls."""
    ordered: dict[ir.Function, None] = {}

    def visit(function: ir.Function) -> None:
        if function not in ordered:
            for statement in statements(function.body):
                if isinstance(statement, ir.Call):
                    visit(statement.function)
            ordered[function] = None

    for root in roots:
        visit(root)
    return list(ordered)


def ends(block: ir.Block) -> bool:
    """Whether control never runs off the end of a block."""
    last = block[-1] if block else None
    if isinstance(last, ir.If):
        return ends(last.if_true) and ends(last.if_false)
    return isinstance(last, ir.Return | ir.Break | ir.Continue)
