"""Bounds in bytes. Only large things count, so whoever fills a budget leaves the small alone."""

import msgspec

from covey_schemas import limits
from covey_schemas.errors import Code, Rejected

_BYTES_PER_ITEM = 24
_encode = msgspec.json.Encoder().encode


def weight(thing: object) -> int:
    """Roughly its bytes in memory: its text, and an object for each item."""
    text = _encode(thing)
    return len(text) + _BYTES_PER_ITEM * text.count(b",")


class Budget:
    """The weights of the large ones among some things, by name and oldest first."""

    def __init__(self) -> None:
        self.large: dict[str, int] = {}
        self.total = 0

    def add(self, name: str, size: int) -> None:
        """Count a thing, if it is large."""
        if size > limits.LARGE_BYTES:
            self.total += size - self.large.get(name, 0)
            self.large[name] = size

    def remove(self, name: str) -> None:
        """Stop counting a thing."""
        self.total -= self.large.pop(name, 0)

    def check(self, size: int, most: int, things: str) -> None:
        """Raise Rejected if one more of this size would be too much."""
        if size > limits.LARGE_BYTES and self.total + size > most:
            raise Rejected(
                Code.LIMIT,
                f"{things} of over {limits.LARGE_BYTES:,} bytes take {self.total:,} bytes, and the "
                f"limit is {most:,}. Try again later, or put large data in a file.",
            )
