"""An array's task numbers, such as `0-99,120,200-300:10`. They stay ranges, however many."""

import re
from bisect import bisect_right
from collections import deque
from collections.abc import Iterable
from itertools import accumulate, pairwise
from weakref import WeakValueDictionary

from covey_schemas import limits
from covey_schemas.errors import UsageError

_PART = re.compile(r"\s*([0-9]{1,18})\s*(?:-\s*([0-9]{1,18})\s*(?::\s*([0-9]{1,18})\s*)?)?")


class Indices:
    """Task numbers in ascending order. A task's position is its place among them."""

    def __init__(self, ranges: list[range]) -> None:
        self._ranges = ranges
        self._firsts = [one.start for one in ranges]
        self._starts = [0, *accumulate(map(len, ranges))]

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, position: int) -> int:
        part = bisect_right(self._starts, position) - 1
        return self._ranges[part][position - self._starts[part]]

    def position(self, index: int) -> int | None:
        """The position of a task number, if it is one."""
        part = bisect_right(self._firsts, index) - 1
        if part < 0 or index not in self._ranges[part]:
            return None
        return self._starts[part] + self._ranges[part].index(index)

    def text_from(self, position: int, without: Iterable[int] = ()) -> str:
        """The numbers from one position on, but for those at the positions `without`."""
        runs = []
        for end in [*sorted(one for one in without if one >= position), len(self)]:
            while position < end:
                part = bisect_right(self._starts, position) - 1
                start = self._starts[part]
                runs.append(self._ranges[part][position - start : end - start])
                position += len(runs[-1])
            position = end + 1
        return ",".join(map(_write, runs))


_in_use: WeakValueDictionary[str, Indices] = WeakValueDictionary()
_latest: deque[Indices] = deque(maxlen=2)


def read_indices(text: str) -> Indices:
    """Read task numbers, or raise a UsageError."""
    indices = accepted_indices(text)
    if len(indices) > limits.ARRAY_TASKS:
        raise UsageError(
            f"{len(indices):,} tasks exceed the limit of {limits.ARRAY_TASKS:,}. Split them."
        )
    return indices


def accepted_indices(text: str) -> Indices:
    """Read any number of task numbers. It is quick while anything holds an earlier result."""
    if (indices := _in_use.get(text)) is None:
        indices = _in_use[text] = _parse(text)
        _latest.append(indices)
    return indices


def _parse(text: str) -> Indices:
    ranges = []
    for part in text.strip().strip(",").split(","):
        match = _PART.fullmatch(part)
        one = (
            match
            and int(match[3] or 1)
            and range(int(match[1]), int(match[2] or match[1]) + 1, int(match[3] or 1))
        )
        if not isinstance(one, range) or not one:
            hint = " For `%N`, use --max-parallel N." if "%" in part else ""
            fault = "has over 18 digits" if re.search("[0-9]{19}", part) else "is no rising range"
            raise UsageError(f"{part!r:.40} {fault}. Write 0-99, 0-99:10 or 1,5,7.{hint}")
        ranges.append(one)
    ranges.sort(key=lambda one: one.start)
    for before, after in pairwise(ranges):
        if after.start <= before[-1]:
            raise UsageError(f"{_write(before)} and {_write(after)} overlap. Name each task once.")
    return Indices(ranges)


def write_indices(numbers: Iterable[int]) -> str:
    """Ascending numbers, with runs as ranges."""
    runs: list[range] = []
    for number in numbers:
        if runs and runs[-1].stop == number:
            runs[-1] = range(runs[-1].start, number + 1)
        else:
            runs.append(range(number, number + 1))
    return ",".join(map(_write, runs))


def _write(one: range) -> str:
    if len(one) == 1:
        return str(one.start)
    return f"{one.start}-{one[-1]}" + (f":{one.step}" if one.step > 1 else "")
