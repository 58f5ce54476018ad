"""JSON documents that covey stores, which carry a format and can be too large to encode at once."""

from collections.abc import Iterable, Iterator
from itertools import chain

import msgspec

_encode = msgspec.json.Encoder().encode


class _Versioned(msgspec.Struct):
    format: int


class _Record(msgspec.Struct):
    id: msgspec.Raw


_read_id = msgspec.json.Decoder(_Record).decode


def format_of(document: bytes | msgspec.Raw) -> int:
    """Read this first, since the rest of a later format may not decode."""
    return msgspec.json.decode(document, type=_Versioned).format


def in_pieces(value: object, depth: int) -> Iterator[bytes]:
    """A value as JSON, in which an iterator is an array. msgspec has no encoder that streams.

    The outer `depth` levels of dicts go field by field. In the next, records go one at a time.
    """
    entries: Iterable[Iterable[bytes]]
    if isinstance(value, Iterator):
        brackets, entries = b"[]", ([_encode(one)] for one in value)
    elif isinstance(value, dict) and depth:
        brackets = b"{}"
        entries = (
            chain([_encode(key) + b":"], in_pieces(inner, depth - 1))
            for key, inner in value.items()
        )
    elif isinstance(value, dict) and hasattr(next(iter(value.values()), None), "id"):
        brackets, entries = b"{}", map(_under_its_id, value.values())
    else:
        yield _encode(value)
        return
    comma = b""
    yield brackets[:1]
    for entry in entries:
        yield comma
        yield from entry
        comma = b","
    yield brackets[1:]


def _under_its_id(record: object) -> list[bytes]:
    """In a fork, each key that Python touched would copy a page. The encoder touches none."""
    text = _encode(record)
    return [b"%s:%s" % (bytes(_read_id(text).id), text)]
