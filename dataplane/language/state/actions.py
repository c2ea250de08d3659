"""Actions: table values that say what to do with a packet."""

from collections.abc import Callable
from copy import copy
from typing import Any, ClassVar

from dataplane.errors import LateenError
from dataplane.language.bits import u8
from dataplane.language.records import Kind, Record, convert_exactly, kind_of
from dataplane.language.state.base import State
from dataplane.language.state.register import Register
from dataplane.language.verdicts import Verdict

#: Each write through the API builds such a table anew, which takes seconds at this size.
MAX_WRITABLE_RULES = 1 << 16


#: A prefix or ternary table's values, by their rules' numbers as the API lists them.
Rules = dict[tuple[int, ...], Any]


class Action(Record):
    """A record whose fields are an action's parameters, and whose `run` is its body."""

    def run(self, packet: Any) -> Verdict:
        raise NotImplementedError("an action needs a method `run(self, packet) -> Verdict`")


class Choice(Action):
    """One of several actions. `choice` numbers the field that holds its parameters."""

    _actions: ClassVar[tuple[type[Action], ...]]

    def run(self, packet: Any) -> Verdict:
        names = tuple(type(self)._fields)[1:]
        for number, name in enumerate(names[:-1]):
            if self.choice == number:  # type: ignore[attr-defined]
                return getattr(self, name).run(packet)  # type: ignore[no-any-return]
        return getattr(self, names[-1]).run(packet)  # type: ignore[no-any-return]


class MatchTable(State):
    """What the exact, longest-prefix and ternary tables share: their values, and `apply`."""

    def __init__(self, key: Any, value: Any, default: Action | None) -> None:
        self._key = kind_of(key, "a table's key")
        value = choice_of(value) if isinstance(value, list | tuple) else value
        self._value: Kind = kind_of(value, "a table's value")
        self._default = default

    def lookup(self, key: Any) -> Any:
        raise NotImplementedError

    def apply(self, key: Any, packet: Any) -> Verdict:
        """Run the action that matches `key`, or else the default one."""
        if self._default is None:
            raise TypeError("`apply` needs an action for misses: give the table a `default`")
        action: Action | None = self.lookup(key)
        if action is None:
            return self._default.run(packet)
        return action.run(packet)

    def _numbered(self) -> Rules:
        raise NotImplementedError

    def _fill(self, rules: Rules) -> None:
        """In place of those that it has, before it runs."""
        raise NotImplementedError

    def _rebuilt(self, rules: Rules) -> Callable[[], None]:
        """What gives a running table these rules, while no packet is under way."""
        draft = copy(self)
        draft._fill(rules)
        draft._prepare()

        def install() -> None:
            for name, register in vars(draft).items():
                if isinstance(register, Register):
                    getattr(self, name)._write_at_rest(0, register._memory)

        return install

    def _checked_room(self, size: int | None) -> int | None:
        if size is not None and not (isinstance(size, int) and 1 <= size <= MAX_WRITABLE_RULES):
            name = type(self).__name__
            raise LateenError(f"the size of a {name} is from 1 to {MAX_WRITABLE_RULES:,}")
        return size

    def _stored(self, value: Any) -> Any:
        """`value` as this table stores it."""
        actions = getattr(self._value, "_actions", ())
        if type(value) in actions:
            number = actions.index(type(value))
            return self._value(**{"choice": number, f"action{number}": value})
        if actions and type(value) is not self._value:
            raise LateenError(f"{value!r} is not one of this table's actions")
        return convert_exactly(self._value, value)


def choice_of(actions: Any) -> type[Choice]:
    if not actions or not all(isinstance(a, type) and issubclass(a, Action) for a in actions):
        raise LateenError("a table's list of values holds subclasses of Action")
    fields = {"choice": u8} | {f"action{number}": action for number, action in enumerate(actions)}
    name = " or ".join(action.__name__ for action in actions)
    return type(name, (Choice,), {"__annotations__": fields, "_actions": tuple(actions)})
