"""The one order in which map outputs are reduced: a balanced tree over partition numbers."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from covey.imru.codecs import Codec

Reduce = Callable[[Any, Any], Any]
Subtree = tuple[int, int]
"""Its height, and its number among those of that height."""


def add(left: Any, right: Any) -> Any:
    """A reduce that adds numbers and arrays, also inside tuples, lists and dicts."""
    if isinstance(left, dict):
        merged = {key: add(left[key], one) if key in left else one for key, one in right.items()}
        return left | merged
    if isinstance(left, tuple | list):
        sums = [add(one, other) for one, other in zip(left, right, strict=True)]
        return getattr(left, "_make", type(left))(sums)
    return left + right


_ELEMENTWISE: tuple[tuple[object, np.ufunc], ...] = (
    (add, np.add),
    (operator.add, np.add),
    (operator.mul, np.multiply),
    *((ufunc, ufunc) for ufunc in (np.add, np.multiply, np.maximum, np.minimum)),
)


class Reducer:
    """The user's reduce, on chunks as they travel."""

    def __init__(self, reduce: Reduce, codec: Codec | None) -> None:
        self._reduce, self._codec = reduce, codec
        self._ufunc = next((ufunc for known, ufunc in _ELEMENTWISE if known is reduce), None)

    def __call__(self, left: Any, right: Any, spare: Any) -> tuple[Any, bool]:
        """The result, and whether it may be overwritten later. `spare` may be overwritten now."""
        if (codec := self._codec) is not None:
            # Encoding after every step keeps a lossy codec independent of placement.
            return codec.encode(self._reduce(codec.decode(left), codec.decode(right))), False
        if (
            self._ufunc is not None
            and type(left) is type(right) is np.ndarray
            and left.ndim
            and left.shape == right.shape
            and left.dtype == right.dtype
            and left.dtype.kind in "iufc"
        ):
            return self._ufunc(left, right, out=spare), True
        return self._reduce(left, right), False


class Tree:
    """Takes subtrees in any order, and reduces two as soon as they are siblings.

    The partitions are spread evenly over a power of two of leaves, so some leaves are empty.
    """

    def __init__(self, count: int, reducer: Reducer) -> None:
        self._count, self._reducer = count, reducer
        self._height = (count - 1).bit_length()
        self._full = count == 1 << self._height
        self._held: dict[Subtree, tuple[Any, bool]] = {}

    def add_output(self, partition: int, value: Any) -> None:
        self.add((0, (((partition + 1) << self._height) - 1) // self._count), value)

    def add(self, subtree: Subtree, value: Any, ours: bool = False) -> None:
        """A value that is `ours` may be overwritten."""
        level, number = subtree
        while level < self._height:
            sibling = number ^ 1
            if self._full or self._first(level, sibling) < self._first(level, sibling + 1):
                if (level, sibling) not in self._held:
                    break
                other, other_ours = self._held.pop((level, sibling))
                spare = value if ours else other if other_ours else None
                left, right = (other, value) if number & 1 else (value, other)
                value, ours = self._reducer(left, right, spare)
            level, number = level + 1, number >> 1
        self._held[level, number] = value, ours

    def take(self) -> dict[Subtree, Any]:
        """Give up what cannot be reduced further here. With every partition, that is one value."""
        held, self._held = self._held, {}
        return {subtree: value for subtree, (value, _) in held.items()}

    def _first(self, level: int, number: int) -> int:
        return (number << level) * self._count >> self._height
