"""Checks a caller's data against a type, and words the complaint for a person."""

import re
from collections.abc import Iterable
from typing import Any, TypeVar

import msgspec

from covey_schemas.base import NAME_PATTERN, NAME_RULE, TEXT_PATTERN, VARIABLE_PATTERN
from covey_schemas.errors import UsageError

T = TypeVar("T")

_COMPLAINT = re.compile(r"(.*?)(?: - at (`key` in )?`\$\.?(.*)`)?", re.DOTALL)
_UNKNOWN = re.compile(r"Object contains unknown field `(.*)`", re.DOTALL)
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
        raise UsageError(_reword(str(error), kind)) from None


def nearest(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the closest known word, or all of them."""
    import difflib

    choices = sorted(known)
    if close := difflib.get_close_matches(word[:64].lower(), choices, n=1):
        return f"Did you mean `{close[0]}`?"
    return f"Choose from: {', '.join(choices)}." if choices else "There are none."


def _reword(complaint: str, kind: type) -> str:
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
    where = f"a key of {path}" if of_key else path
    return f"{where}: {text}" if where else text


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
