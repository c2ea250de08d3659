"""A generated module, from Python to LLVM IR.

numba needs about 30 ms for a function, and an NF has hundreds. Generated code needs none of its
type inference: every value is a word, a truth, the frame or a constant. It means here what it would
mean to numba, and calls what numba has compiled.
"""

import ast
from collections.abc import Mapping
from importlib import import_module
from itertools import count
from typing import Any, NamedTuple

from dataplane.native import marks
from dataplane.native.toolchain import Signature

_WORD, _TRUTH = "i64", "i1"
_ARITHMETIC: dict[type, str] = {
    ast.Add: "add nsw",
    ast.Sub: "sub nsw",
    ast.Mult: "mul nsw",
    ast.BitAnd: "and",
    ast.BitOr: "or",
    ast.BitXor: "xor",
    ast.LShift: "shl",
    ast.RShift: "ashr",
}
_COMPARISONS: dict[type, str] = {
    ast.Eq: "eq",
    ast.NotEq: "ne",
    ast.Lt: "slt",
    ast.LtE: "sle",
    ast.Gt: "sgt",
    ast.GtE: "sge",
}
#: LLVM heeds these only in the function whose branch they are about, so they cannot be calls.
_EXPECTED = {"rarely": 0, "usually": 1}
_BUILT_IN = {"one_if", "stack_words", "unreachable", *_EXPECTED}


class Translation(NamedTuple):
    text: str
    exports: list[str]


class _Value(NamedTuple):
    kind: str
    text: str

    def __str__(self) -> str:
        return f"{self.kind} {self.text}"


def translate(source: str, compiled: Mapping[str, Signature]) -> Translation:
    """What the module imports is either `compiled`, a mark or a constant."""
    constants: dict[str, Any] = {}
    definitions = []
    for node in ast.parse(source).body:
        if isinstance(node, ast.FunctionDef):
            definitions.append(node)
        elif isinstance(node, ast.ImportFrom):
            for name in {alias.name for alias in node.names} - compiled.keys() - _BUILT_IN:
                constants[name] = getattr(import_module(str(node.module)), name)
        else:
            exec(compile(ast.Module([node], []), "<generated>", "exec"), constants)
    own = {node.name: _signature_of(node) for node in definitions}
    lines = ["declare i64 @llvm.expect.i64(i64, i64)"]
    for name, (convention, result, parameters) in compiled.items():
        lines.append(f"declare {convention} {result} @{name}({', '.join(parameters)})")
    signatures = {**compiled, **own}
    symbols = {name: marks.GENERATED + name for name in own.keys() - constants["__all__"]}
    for node in definitions:
        lines += _Function(signatures, symbols, constants).define(node)
    return Translation("\n".join(lines), constants["__all__"])


def _attributes_of(node: ast.FunctionDef) -> tuple[str, ...]:
    return marks.ATTRIBUTES[ast.unparse(node.decorator_list[0])]


def _signature_of(node: ast.FunctionDef) -> Signature:
    match node.returns:
        case ast.Subscript(slice=ast.Tuple(elts=items)):
            result = f"[{len(items)} x i64]"
        case ast.Constant():
            result = "void"
        case _:
            result = _WORD
    convention = marks.COLD_CONVENTION if "cold" in _attributes_of(node) else ""
    return Signature(convention, result, ["ptr" if a.annotation else _WORD for a in node.args.args])


class _Function:
    """Each variable is a word on the stack, which LLVM then moves to registers."""

    def __init__(
        self,
        signatures: Mapping[str, Signature],
        symbols: dict[str, str],
        constants: dict[str, Any],
    ) -> None:
        self._signatures, self._symbols, self._constants = signatures, symbols, constants
        self._numbers = count()
        self._variables: dict[str, None] = {}
        self._pointers: dict[str, str] = {}
        self._entry: list[str] = []
        self._lines: list[str] = []
        #: For each enclosing loop, where `continue` and `break` go.
        self._loops: list[tuple[str, str]] = []

    def define(self, node: ast.FunctionDef) -> list[str]:
        convention, self._result, kinds = self._signatures[node.name]
        parameters = [_Value(k, f"%{a.arg}.in") for k, a in zip(kinds, node.args.args, strict=True)]
        for argument, parameter in zip(node.args.args, parameters, strict=True):
            if parameter.kind == _WORD:
                self._do(f"store {parameter}, ptr {self._variable(argument.arg)}")
            else:
                self._pointers[argument.arg] = parameter.text
        self._block(node.body)
        symbol = self._symbols.get(node.name, node.name)
        return [
            f"define {convention} {self._result} @{symbol}({', '.join(map(str, parameters))}) "
            f"{' '.join(_attributes_of(node))} nounwind {{",
            *(f"%{name}.at = alloca i64" for name in self._variables),
            *self._entry,
            *self._lines,
            "ret void" if self._result == "void" else "unreachable",
            "}",
        ]

    def _block(self, block: list[ast.stmt]) -> None:
        for node in block:
            match node:
                case ast.Assign(targets=[target]):
                    self._assign(target, node.value)
                case ast.If():
                    true, false, after = self._label(), self._label(), self._label()
                    self._branch(node.test, true, false)
                    for label, body in ((true, node.body), (false, node.orelse)):
                        self._start(label)
                        self._block(body)
                        self._do(f"br label %{after}")
                    self._start(after)
                case ast.Expr():
                    self._value(node.value)
                case ast.Return():
                    self._leave(f"ret {self._returned(node.value)}")
                case ast.For() | ast.While():
                    self._loop(node)
                case ast.Break() | ast.Continue():
                    self._leave(f"br label %{self._loops[-1][isinstance(node, ast.Break)]}")
                case _:
                    assert isinstance(node, ast.Pass), ast.unparse(node)

    def _assign(self, target: ast.expr, value: ast.expr) -> None:
        match target, value:
            case ast.Name(id=name), ast.Call(func=ast.Name(id="stack_words"), args=[size]):
                self._pointers[name] = frame = f"%v{next(self._numbers)}"
                kind = f"[{self._word(size)} x i64]"
                self._entry.append(f"{frame} = alloca {kind}")
                self._do(f"store {kind} zeroinitializer, ptr {frame}")
                return
            case ast.Tuple(elts=targets), ast.Tuple(elts=values):
                words = [self._word(each) for each in values]
            case ast.Tuple(elts=targets), _:
                whole = self._value(value)
                words = [self._get(f"extractvalue {whole}, {n}") for n in range(len(targets))]
            case _:
                targets, words = [target], [self._word(value)]
        for each, word in zip(targets, words, strict=True):
            self._do(f"store i64 {word}, ptr {self._place(each)}")

    def _returned(self, node: ast.expr | None) -> str:
        if not isinstance(node, ast.Tuple):
            return f"i64 {self._word(node)}" if node else "void"
        whole = "poison"
        for number, word in enumerate([self._word(each) for each in node.elts]):
            whole = self._get(f"insertvalue {self._result} {whole}, i64 {word}, {number}")
        return f"{self._result} {whole}"

    def _loop(self, node: ast.For | ast.While) -> None:
        head, body, after = self._label(), self._label(), self._label()
        if isinstance(node, ast.For):
            assert isinstance(node.iter, ast.Call)
            start, stop, step, *_ = *map(self._word, node.iter.args), "1"
            upcoming = self._variable(head)
            self._do(f"store i64 {start}, ptr {upcoming}")
        self._do(f"br label %{head}")
        self._start(head)
        if isinstance(node, ast.For):
            counter = self._get(f"load i64, ptr {upcoming}")
            goes_on = self._get(f"icmp {'slt' if int(step) > 0 else 'sgt'} i64 {counter}, {stop}")
            self._do(f"br i1 {goes_on}, label %{body}, label %{after}")
            self._start(body)
            self._do(f"store i64 {counter}, ptr {self._place(node.target)}")
            self._do(f"store i64 {self._get(f'add nsw i64 {counter}, {step}')}, ptr {upcoming}")
        else:
            self._branch(node.test, body, after)
            self._start(body)
        self._loops.append((head, after))
        self._block(node.body)
        self._loops.pop()
        self._do(f"br label %{head}")
        self._start(after)

    def _branch(self, node: ast.expr, true: str, false: str) -> None:
        match node:
            case ast.BoolOp(values=[*firsts, last]):
                for term in firsts:
                    onward = self._label()
                    ways = (onward, false) if isinstance(node.op, ast.And) else (true, onward)
                    self._branch(term, *ways)
                    self._start(onward)
                self._branch(last, true, false)
            case ast.UnaryOp(op=ast.Not()):
                self._branch(node.operand, false, true)
            case _:
                kind, truth = self._value(node)
                if kind == _WORD:
                    truth = self._get(f"icmp ne i64 {truth}, 0")
                self._do(f"br i1 {truth}, label %{true}, label %{false}")

    def _word(self, node: ast.expr) -> str:
        kind, text = self._value(node)
        return self._get(f"zext i1 {text} to i64") if kind == _TRUTH else text

    def _value(self, node: ast.expr) -> _Value:
        match node:
            case ast.Name(id=name) if name in self._constants:
                return _constant(self._constants[name])
            case ast.Name(id=name) if name in self._pointers:
                return _Value("ptr", self._pointers[name])
            case ast.Name() | ast.Subscript():
                return _Value(_WORD, self._get(f"load i64, ptr {self._place(node)}"))
            case ast.Constant(value=int(number)):
                return _constant(number)
            case ast.Call(func=ast.Name(id=name)):
                return self._call(name, node.args)
            case ast.Compare(ops=[op], comparators=[right]):
                operands = f"{self._word(node.left)}, {self._word(right)}"
                return _Value(_TRUTH, self._get(f"icmp {_COMPARISONS[type(op)]} i64 {operands}"))
            case ast.BinOp():
                return _Value(_WORD, self._binary(node))
            case ast.Attribute(value=ast.Name(id=name)):
                return _constant(getattr(self._constants[name], node.attr))
            case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int(number))):
                return _constant(-number)
            case ast.IfExp():
                return self._choice(node.test, node.body, node.orelse)
            case ast.BoolOp():
                return self._choice(node, ast.Constant(1), ast.Constant(0))
        raise NotImplementedError(ast.unparse(node))

    def _binary(self, node: ast.BinOp) -> str:
        left, right = self._word(node.left), self._word(node.right)
        if type(node.op) in _ARITHMETIC:
            return self._get(f"{_ARITHMETIC[type(node.op)]} i64 {left}, {right}")
        # A divisor is positive. Python rounds down, and the machine towards zero.
        rest = self._get(f"srem i64 {left}, {right}")
        sign = self._get(f"ashr i64 {rest}, 63")
        if isinstance(node.op, ast.Mod):
            return self._get(f"add i64 {rest}, {self._get(f'and i64 {sign}, {right}')}")
        assert isinstance(node.op, ast.FloorDiv)
        return self._get(f"add i64 {self._get(f'sdiv i64 {left}, {right}')}, {sign}")

    def _choice(self, test: ast.expr, if_true: ast.expr, if_false: ast.expr) -> _Value:
        true, false, after = self._label(), self._label(), self._label()
        result = self._variable(after)
        self._branch(test, true, false)
        for label, node in ((true, if_true), (false, if_false)):
            self._start(label)
            self._do(f"store i64 {self._word(node)}, ptr {result}")
            self._do(f"br label %{after}")
        self._start(after)
        return _Value(_WORD, self._get(f"load i64, ptr {result}"))

    def _call(self, name: str, nodes: list[ast.expr]) -> _Value:
        if name == "unreachable":
            self._leave("unreachable")
            return _constant(0)
        words = [self._word(each) for each in nodes]
        if name in _EXPECTED:
            words[0] = self._get(
                f"call i64 @llvm.expect.i64(i64 {words[0]}, i64 {_EXPECTED[name]})"
            )
        if name in _BUILT_IN:
            return _Value(_WORD, words[0])
        convention, result, kinds = self._signatures[name]
        arguments = ", ".join(f"{kind} {word}" for kind, word in zip(kinds, words, strict=True))
        call = f"call {convention} {result} @{self._symbols.get(name, name)}({arguments})"
        if result == "void":
            self._do(call)
            return _constant(0)
        return _Value(result, self._get(call))

    def _place(self, node: ast.expr) -> str:
        if isinstance(node, ast.Name):
            return self._variable(node.id)
        assert isinstance(node, ast.Subscript)
        frame, index = self._value(node.value), self._word(node.slice)
        return self._get(f"getelementptr inbounds i64, {frame}, i64 {index}")

    def _variable(self, name: str) -> str:
        self._variables[name] = None
        return f"%{name}.at"

    def _label(self) -> str:
        return f".{next(self._numbers)}"

    def _start(self, label: str) -> None:
        self._do(f"{label}:")

    def _leave(self, instruction: str) -> None:
        """Whatever follows goes into a block that nothing leads to."""
        self._do(instruction)
        self._start(self._label())

    def _do(self, instruction: str) -> None:
        self._lines.append(instruction)

    def _get(self, instruction: str) -> str:
        name = f"%v{next(self._numbers)}"
        self._lines.append(f"{name} = {instruction}")
        return name


def _constant(value: int | tuple[int, ...]) -> _Value:
    if isinstance(value, tuple):
        return _Value(f"[{len(value)} x i64]", f"[{', '.join(f'i64 {each}' for each in value)}]")
    return _Value(_WORD, str(int(value)))
