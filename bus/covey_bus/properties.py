"""Headers that the broker allows, and that pika cannot read or write by itself."""

from typing import Self

from pika import data, spec
from pika.exceptions import InvalidFrameError

_FLAGS = 2
_LENGTH = 4


class LongString(str):
    """Any bytes as an AMQP long string. As a byte array, they would crash an MQTT connection."""

    @classmethod
    def of(cls, content: bytes) -> Self:
        return cls(content.decode("latin-1"))

    def encode(self, encoding: str = "", errors: str = "") -> bytes:
        return super().encode("latin-1")


class TolerantProperties(spec.BasicProperties):
    def decode(self, encoded: bytes, offset: int = 0) -> spec.BasicProperties:
        try:
            return super().decode(encoded, offset)
        except InvalidFrameError:
            return super().decode(_without_nested_headers(encoded, offset), offset)


def tolerate_deep_headers() -> None:
    """Skip headers that nest too deeply for pika, which would drop the connection.

    One such message in the log would stop every reader for good. pika has one table of decoders
    per process; what it could read before reads the same.
    """
    spec.props[spec.BasicProperties.INDEX] = TolerantProperties


def _without_nested_headers(encoded: bytes, offset: int) -> bytes:
    flags, table = int.from_bytes(encoded[offset : offset + _FLAGS]), offset + _FLAGS
    for flag in (TolerantProperties.FLAG_CONTENT_TYPE, TolerantProperties.FLAG_CONTENT_ENCODING):
        if flags & flag:
            _, table = data.decode_short_string(encoded, table)
    entry, end, kept = table + _LENGTH, _skip(encoded, table), bytearray()
    while entry < end:
        _, value = data.decode_short_string(encoded, entry)
        if encoded[value] in b"FA":
            following = _skip(encoded, value + 1)
        else:
            _, following = data.decode_value(encoded, value)
            kept += encoded[entry:following]
        entry = following
    return encoded[:table] + len(kept).to_bytes(_LENGTH) + kept + encoded[end:]


def _skip(encoded: bytes, offset: int) -> int:
    """The end of the table or array whose length is at `offset`."""
    return offset + _LENGTH + int.from_bytes(encoded[offset : offset + _LENGTH])
