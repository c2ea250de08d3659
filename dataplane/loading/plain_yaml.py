"""Reading long YAML files at C speed.

ruamel.yaml defines what a file means, but its parser is Python. libyaml is twenty times as fast,
and agrees with it on plain mappings, lists and scalars. It is YAML 1.1, where `22:22` is a number
and `[::1]` an error, so it only finds the structure, and anything else is left to ruamel.
"""

import functools
from typing import Any

import yaml
from ruamel.yaml import YAML
from ruamel.yaml.nodes import ScalarNode


class NotPlainError(Exception):
    """The file has an anchor, a tag, a blank, a mistake or something else that is unusual."""


def load(content: bytes, max_depth: int) -> Any:
    reference = YAML(typ="safe", pure=True)

    patterns = reference.resolver.versioned_resolver

    @functools.cache
    def meaning(text: str) -> Any:
        if not text:
            raise NotPlainError
        if text.isdecimal() and text.isascii():
            return int(text)
        for tag, pattern in patterns.get(text[0], ()):
            if pattern.match(text):
                return reference.constructor.construct_object(ScalarNode(tag, text))
        return text

    try:
        (document,) = _build(content, meaning, max_depth)
    except Exception as error:
        raise NotPlainError from error
    return document


def _build(content: bytes, meaning: Any, max_depth: int) -> list[Any]:
    """The items of each collection that is open. A mapping's keys and values alternate."""
    stack: list[list[Any]] = [[]]
    events: Any = iter(yaml.CBaseLoader(content).get_event, None)
    for event in events:
        kind = type(event)
        if kind is yaml.ScalarEvent and not (event.anchor or event.tag):
            stack[-1].append(event.value if event.style else meaning(event.value))
        elif any(map(vars(event).get, ("anchor", "tag", "version"))) or len(stack) > max_depth:
            raise NotPlainError
        elif kind is yaml.MappingStartEvent or kind is yaml.SequenceStartEvent:
            stack.append([])
        elif kind is yaml.SequenceEndEvent:
            stack[-2].append(stack.pop())
        elif kind is yaml.MappingEndEvent:
            items = stack.pop()
            stack[-1].append(dict(zip(items[::2], items[1::2], strict=True)))
            if 2 * len(stack[-1][-1]) < len(items):
                raise NotPlainError
    return stack[0]
