"""What one token of look-ahead cannot tell: annotations, casts, type brackets and soft keywords."""

from collections.abc import Callable, Iterable
from typing import NamedTuple, NoReturn

from lark import Token

MAX_NESTING = 64
_BUILT_IN_TYPES = "bit int varbit bool error string void tuple list value_set _".split()
_DECLARING = ("header", "header_union", "struct", "extern", "parser", "control", "package")
_OPENING, _CLOSING = ("(", "[", "{"), (")", "]", "}")
_TABLE_WORDS = {"key": "_KEY", "actions": "_ACTIONS", "entries": "_ENTRIES"}
#: The most tokens between a type's brackets.
_LONGEST_TYPE = 500

Refuse = Callable[[Token, str], NoReturn]


class Annotation(NamedTuple):
    name: str
    #: What is between its brackets, or None if it has none.
    body: list[Token] | None
    is_structured: bool = False


def take_annotations(
    given: Iterable[Token], refuse: Refuse
) -> tuple[list[Token], dict[int, list[Annotation]]]:
    """The other tokens; and the annotations, by the position of the token that follows them."""
    tokens, kept, pending = [*given], list[Token](), list[Annotation]()
    found: dict[int, list[Annotation]] = {}
    place = 0
    while place < len(tokens):
        token, following = tokens[place], tokens[place + 1 : place + 3]
        if token != "@" or not following:
            found |= {token.start_pos or 0: pending} if pending else {}
            kept.append(token)
            pending, place = [], place + 1
        elif following[0] == "pragma":
            end = next((n for n in range(place, len(tokens)) if tokens[n].line != token.line), None)
            place = end or len(tokens)
        elif following[1:] in (["("], ["["]):
            end = _end_of(tokens, place + 2, len(tokens)) or refuse(token, "this is never closed")
            pending.append(
                Annotation(str(following[0]), tokens[place + 3 : end], following[1] == "[")
            )
            place = end + 1
        else:
            pending.append(Annotation(str(following[0]), None))
            place += 2
    return kept, found


def _end_of(tokens: list[Token], start: int, limit: int) -> int | None:
    depth = 0
    for place in range(start, min(limit, len(tokens))):
        depth += (tokens[place] in _OPENING) - (tokens[place] in _CLOSING)
        if depth == 0:
            return place
    return None


class Tagger:
    """It changes tokens' types. A name counts as a type's from its first declaration as one."""

    def __init__(self, refuse: Refuse) -> None:
        self._tokens, self._refuse = list[Token](), refuse
        self._types = set(_BUILT_IN_TYPES)
        #: The open brackets. A table's and an extern's are noted by that word, and a cast's too.
        self._open: list[str] = []
        self._after_cast = -1
        self._declaring = self._extern = ""

    def tagged(self, tokens: list[Token]) -> list[Token]:
        self._tokens, merged = tokens, list[Token]()
        for place, token in enumerate(self._tokens):
            self._tag(place, token)
            last = merged[-1] if merged else None
            is_pair = last == ">" and last.type == "MORETHAN" and last.end_pos == token.start_pos
            if is_pair and token in (">", ">="):
                merged[-1] = token.update("SHIFT_RIGHT" if token == ">" else "UPDATE", f">{token}")
            else:
                merged.append(token)
        return merged

    def _at(self, place: int) -> str:
        return self._tokens[place] if 0 <= place < len(self._tokens) else ""

    def _tag(self, place: int, token: Token) -> None:
        before, after = self._at(place - 1), self._at(place + 1)
        if token.isidentifier():
            self._tag_word(place, token, before, after)
        elif token == "<" and token.type != "_LEFT_ANGLE":
            self._tag_angles(place)
        elif token == ";" and self._declaring and not self._open:
            self._types.add(before)
            self._declaring = ""
        elif token in _OPENING:
            self._open.append(self._opening(place, token))
            if len(self._open) > MAX_NESTING:
                self._refuse(token, f"brackets nest more than {MAX_NESTING} deep")
        elif token in _CLOSING and self._open and self._open.pop() == "cast":
            self._after_cast = place + 1

    def _tag_word(self, place: int, token: Token, before: str, after: str) -> None:
        inside = self._open[-1] if self._open else ""
        is_first = before in ("", ";", "{", "}", "const")
        if before == ".":
            token.type = "NAME"
        elif token in _TABLE_WORDS and inside == "table" and is_first:
            token.type = _TABLE_WORDS[token]
        elif token == "priority" and self._open[-2:-1] == ["table"] and after == "=" and is_first:
            token.type = "_PRIORITY"
        elif inside == "extern" and token == self._extern and after == "(":
            token.type = "_CONSTRUCTOR"
        elif token in ("apply", "error"):
            token.type = token.type if after == "{" else "NAME"
        elif token == "state":
            token.type = token.type if self._at(place + 2) == "{" and is_first else "NAME"
        elif token == "type" and (inside or not is_first):
            token.type = "NAME"
        elif token in ("type", "typedef"):
            self._declaring = token
        elif token == "enum":
            brace = next((n for n in range(place, place + 40) if self._at(n) == "{"), place)
            self._types.add(self._at(brace - 1))
        elif token == "extern":
            end = self._end_of_angles(place + 2) if self._at(place + 2) == "<" else place + 1
            if end and self._at(end + 1) == "{":
                token.type, self._extern = "_EXTERN_OBJECT", after
                self._types.add(after)
        elif token in _DECLARING:
            self._types.add(after)

    def _opening(self, place: int, token: Token) -> str:
        if token == "{" and self._at(place - 2) == "table":
            return "table"
        if token == "{" and self._extern and not self._open:
            return "extern" if self._is_externs(place) else token
        if token == "(" and self._is_cast(place):
            token.type = "_CAST"
            return "cast"
        return token

    def _is_externs(self, brace: int) -> bool:
        for place in range(brace - 1, max(brace - _LONGEST_TYPE, -1), -1):
            if self._at(place) in (";", "}", "extern"):
                return self._tokens[place].type == "_EXTERN_OBJECT"
        return False

    def _is_cast(self, place: int) -> bool:
        before = self._tokens[place - 1] if place else Token("COMMA", ",")
        follows_value = before.type in ("NAME", "_RIGHT_ANGLE", "_LEFT_ANGLE", "_CONSTRUCTOR")
        if follows_value or before in ("if", "select", "switch", "for", "]"):
            return False
        if before == ")" and place != self._after_cast:
            return False
        end = place + 1 + (self._at(place + 1) == ".")
        if self._at(end) not in self._types or self._at(end) == "_":
            return False
        if self._at(end + 1) == "<":
            end = self._end_of_angles(end + 1) or end
        if self._at(end + 1) == "[":
            end = _end_of(self._tokens, end + 1, end + _LONGEST_TYPE) or end
        operand = self._at(end + 2)
        starts_value = operand[:1].isalnum() or operand[:1] in (*'_"({!~-+.',)
        return self._at(end + 1) == ")" and starts_value and operand not in ("!=", "++", "..")

    def _tag_angles(self, place: int) -> None:
        if (end := self._end_of_angles(place)) is None or not self._at(place - 1).isidentifier():
            return
        inner = self._tokens[place + 1 : end]
        # Type parameters are new names.
        is_declaration = self._open in ([], ["extern"]) and self._at(end + 1) in ("(", "{")
        if is_declaration and all(token == "," or token.isidentifier() for token in inner):
            self._types.update(inner[::2])
        elif self._at(place - 1) not in _BUILT_IN_TYPES[:3]:
            first = 1 + (inner[:1] == ["."])
            if self._at(place + first) not in self._types or self._at(place + first + 1) == ".":
                return
        self._tokens[place].type, self._tokens[end].type = "_LEFT_ANGLE", "_RIGHT_ANGLE"

    def _end_of_angles(self, start: int) -> int | None:
        depth, place = 0, start
        while place < start + _LONGEST_TYPE:
            token = self._at(place)
            depth += (token == "<") - (token == ">")
            if depth == 0:
                return place
            if token == "[" or (token == "(" and self._at(place - 1) == "<"):
                place = _end_of(self._tokens, place, start + _LONGEST_TYPE) or len(self._tokens)
            elif not (token[:1].isalnum() or token[:1] == "_" or token in ("<", ">", ",", ".")):
                return None
            place += 1
        return None
