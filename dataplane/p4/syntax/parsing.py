"""A program's syntax tree, with the places and annotations of its nodes."""

import functools
import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NoReturn

import lark
from lark import Lark, Token, Tree, UnexpectedToken

from dataplane.compiler.sources import CompileError, Location
from dataplane.native import cache
from dataplane.p4.syntax.preprocessor import preprocess
from dataplane.p4.syntax.tokens import Annotation, Tagger, take_annotations

Node = Tree[Any]
_EXPECTED = {"SEMICOLON": "`;`", "RPAR": "`)`", "RBRACE": "`}`", "COLON": "`:`", "NAME": "a name"}


class Source:
    def __init__(self, path: Path) -> None:
        self._text, self._origins, self.files = preprocess(path)
        self.path = self.files[0]
        tokens = _parser().lex(self._text)
        kept, self._annotations = take_annotations(tokens, self._refuse)
        self._tagger = Tagger(self._refuse)
        self.tree: Node = self._parse(self._tagger.tagged(kept), "start")

    def place_of(self, node: Node | Token) -> Location:
        line = node.line if isinstance(node, Token) else getattr(node.meta, "line", None)
        return self._origins[line - 1] if line else Location(str(self.path), 1)

    def text_of(self, node: Node) -> str:
        return self._text[node.meta.start_pos : node.meta.end_pos]

    def annotations(self, node: Node) -> list[Annotation]:
        """Those before it, and those before its last token, as a key has them."""
        if node.meta.empty:
            return []
        ends = (node.meta.start_pos, node.meta.end_pos - 1)
        return [each for position in ends for each in self._annotations.get(position, ())]

    def annotation(self, node: Node, name: str) -> Annotation | None:
        return next((each for each in self.annotations(node) if each.name == name), None)

    def expressions_in(self, annotation: Annotation) -> list[Node]:
        tokens = [token.update() for token in annotation.body or ()]
        return self._parse(self._tagger.tagged(tokens), "expressions").children if tokens else []

    def _refuse(self, token: Token, problem: str) -> NoReturn:
        raise CompileError(self.place_of(token), problem) from None

    def _parse(self, tokens: list[Token], start: str) -> Node:
        parser = _parser().parse_interactive(start=start)
        try:
            for token in tokens:
                parser.feed_token(token)
            return parser.feed_eof(tokens[-1] if tokens else None)  # type: ignore[no-any-return,no-untyped-call]
        except UnexpectedToken as error:
            if error.token.type == "$END":
                self._refuse(error.token, "the program ends too soon: a `}` or a `;` is missing")
            hint = next((text for name, text in _EXPECTED.items() if name in error.expected), "")
            problem = f"`{error.token[:40]}` cannot be here"
            self._refuse(error.token, problem + f". Is {hint} missing before it?" * bool(hint))


class _KeepAll:
    """Lark drops the terminals that no rule has, unless a post-lexer asks for them."""

    always_accept = ("AT", "OTHER")

    def process(self, stream: Iterator[Token]) -> Iterator[Token]:
        return stream


@functools.cache
def _parser() -> Lark:
    grammar = Path(__file__).with_name("grammar.lark").read_text()
    options: dict[str, Any] = {"postlex": _KeepAll(), "propagate_positions": True}
    options["start"] = ["start", "expressions"]
    key = cache.key_for(grammar, str(options["start"]), lark.__version__)
    if stored := cache.read(key):
        return Lark.load(io.BytesIO(stored))
    parser, file = Lark(grammar, parser="lalr", lexer="basic", **options), io.BytesIO()
    parser.save(file)
    cache.write(key, file.getvalue())
    return parser
