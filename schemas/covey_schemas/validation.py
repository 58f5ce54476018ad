"""Checks a caller's data against a type, and words the complaint for a person."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeVar

import msgspec

from covey_schemas.base import NAME_PATTERN, NAME_RULE, TEXT_PATTERN, VARIABLE_PATTERN
from covey_schemas.errors import UsageError

T = TypeVar("T")

_COMPLAINT = re.compile(r"(.*?)(?: - at (`key` in )?`\$\.?(.*)`)?", re.DOTALL)
_UNKNOWN = re.compile(r"Object contains unknown field `(.*)`", re.DOTALL)
_STEP = re.compile(r"(\w+)|\[(\d+)\]")
_PLAIN_WORDS = {
    f"Expected `str` matching regex {NAME_PATTERN!r}": f"expected {NAME_RULE}",
    f"Expected `str` matching regex {TEXT_PATTERN!r}": "it cannot hold a NUL character",
    f"Expected `str` matching regex {VARIABLE_PATTERN!r}": "expected a name without `=`",
    "Object missing required field": "missing the field",
    "Expected": "expected",
}
_LONGEST = 400


def convert(data: object, kind: type[T]) -> T:
    """Build a `kind` from plain data, or raise a UsageError that names the field at fault."""
    try:
        return msgspec.convert(data, kind)
    except msgspec.ValidationError as error:
        raise UsageError(_reword(str(error), data, kind)) from None


def nearest(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the closest known word, or all of them."""
    import difflib

    choices = sorted(known)
    if close := difflib.get_close_matches(word[:64].lower(), choices, n=1):
        return f"Did you mean `{close[0]}`?"
    return f"Choose from: {', '.join(choices)}." if choices else "There are none."


def _reword(complaint: str, data: object, kind: type) -> str:
    match = _COMPLAINT.fullmatch(complaint)
    assert match is not None
    text, of_key, path = match[1], match[2], match[3] or ""
    if unknown := _UNKNOWN.fullmatch(text):
        text = f"unknown field `{unknown[1][:64]}`. {_suggest(unknown[1], _type_at(kind, path))}"
    elif text.startswith("Invalid enum value"):
        choices = ", ".join(map(str, getattr(_type_at(kind, path), "values", ())))
        text = f"{text.removeprefix('Invalid enum value ')[:64]} is not one of: {choices}"
    else:
        for jargon, plain in _PLAIN_WORDS.items():
            text = text.replace(jargon, plain)
        text = text[:_LONGEST]
    if path.endswith("[...]") and (key := _key_at_fault(complaint, data, kind, path)) is not None:
        path = f"{path.removesuffix('[...]')}[{key!r:.64}]"
        if text.startswith("expected `str`, got") and not text.endswith("`null`"):
            text += ". Put the value in quotes."
    where = f"a key of {path}" if of_key else path
    return f"{where}: {text}" if where else text


def _key_at_fault(complaint: str, data: object, kind: type, path: str) -> object:
    """msgspec hides a table's keys, so find the one whose entry alone draws the same complaint."""
    steps = [name or int(index) for name, index in _STEP.findall(path.removesuffix("[...]"))]
    try:
        for alone, key in _with_one_entry(data, steps):
            try:
                msgspec.convert(alone, kind)
            except msgspec.ValidationError as error:
                if str(error) == complaint:
                    return key
    except (LookupError, TypeError):
        pass
    return None


def _with_one_entry(data: Any, steps: list[Any]) -> Iterator[tuple[object, object]]:
    """Copies of `data` in which the table that `steps` lead to has just one of its keys."""
    if not steps:
        yield from (({key: data[key]}, key) for key in data)
        return
    for inner, key in _with_one_entry(data[steps[0]], steps[1:]):
        copy: Any = dict(data) if isinstance(data, Mapping) else list(data)
        copy[steps[0]] = inner
        yield copy, key


def _suggest(word: str, struct: Any) -> str:
    fields = {field.name: _inner(field.type) for field in getattr(struct, "fields", ())}
    for name, inner in fields.items():
        if any(field.name == word for field in getattr(inner, "fields", ())):
            return f"It belongs under `{name}`."
    return nearest(word, fields)


def _type_at(kind: type, path: str) -> Any:
    """The description of the type that a path such as `processes[0].env` leads to."""
    found = _inner(msgspec.inspect.type_info(kind))
    for name in re.sub(r"\[.*?\]", "", path).split("."):
        for field in getattr(found, "fields", ()):
            if field.name == name:
                found = _inner(field.type)
                break
    return found


def _inner(info: Any) -> Any:
    """Look through annotations, containers and `| None`."""
    for attribute in ("type", "item_type", "value_type"):
        if hasattr(info, attribute):
            return _inner(getattr(info, attribute))
    return _inner(info.types[0]) if hasattr(info, "types") else info
