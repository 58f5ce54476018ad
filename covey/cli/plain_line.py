"""Reads a plainly correct command line without typer, which would be a seventh of its time.

Help, completion and every mistake are left to typer, so that they have one wording.
"""

import inspect
import re
from collections.abc import Callable
from types import UnionType
from typing import Any, NamedTuple, Union, get_args, get_origin

from covey.cli.parameters import Parameter

_READERS: dict[object, Callable[[str], object]] = {str: str, int: int, float: float}
_NOT_PLAIN = (KeyError, ValueError, StopIteration)


class _Slot(NamedTuple):
    name: str
    kind: object
    repeats: bool
    about: Parameter
    default: object

    def read(self, word: str) -> object:
        value: Any = _READERS[self.kind](word)
        if "callback" in self.about.settings or value < self.about.settings.get("min", value):
            raise ValueError(word)
        return value


def read(
    function: Callable[..., object], words: list[str], interspersed: bool
) -> dict[str, object] | None:
    """The function's arguments, as typer would give them. None if typer must see the line."""
    slots = list(map(_slot, inspect.signature(function).parameters.values()))
    options = {word: one for one in slots for word in one.about.spellings_of(one.name)}
    values = {one.name: one.default for one in slots}
    rest, others = iter(words), list[str]()

    def give(slot: _Slot, word: str) -> None:
        before = values[slot.name]
        earlier = before if isinstance(before, list) else []
        values[slot.name] = [*earlier, slot.read(word)] if slot.repeats else slot.read(word)

    try:
        for word in rest:
            if not re.match("-.", word) or word == "--":
                others += [word] * (word != "--")
                others += rest if word == "--" or not interspersed else ()
                continue
            name, equals, value = word.partition("=") if word[1] == "-" else (word, "", "")
            if (slot := options[name]).kind is bool and not equals:
                values[slot.name] = True
            else:
                give(slot, value if equals else next(rest))
        for slot in (one for one in slots if one.about.is_argument):
            count = len(others) if slot.repeats else 1
            for word in others[:count]:
                give(slot, word)
            del others[:count]
    except _NOT_PLAIN:
        return None
    return None if others or inspect.Parameter.empty in values.values() else values


def _slot(parameter: inspect.Parameter) -> _Slot:
    kind, about = get_args(parameter.annotation)
    if get_origin(kind) in (Union, UnionType):
        kind = get_args(kind)[0]
    repeats = get_origin(kind) is list
    return _Slot(
        parameter.name, get_args(kind)[0] if repeats else kind, repeats, about, parameter.default
    )
