"""The three kinds of data set, and one partition as its mapper sees it."""

import glob
import os
from dataclasses import dataclass, field
from typing import Any

from covey_schemas.errors import UsageError


@dataclass(frozen=True, slots=True)
class Partition:
    """Number `index` of `count`. `data` is the value itself, or a file's local path."""

    index: int
    count: int
    data: Any
    config: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Dataset:
    """The files that nodes hold under `name`, in the order of their names."""

    name: str


@dataclass(frozen=True, slots=True)
class Files:
    """The files on a shared disk that match `pattern`, in the order of their paths."""

    pattern: str | os.PathLike[str]

    def paths(self) -> list[str]:
        """What matches now."""
        found = glob.glob(os.path.expanduser(self.pattern), recursive=True)
        if not found:
            raise UsageError(
                f"dataset: no file matches {os.fspath(self.pattern)!r} from {os.getcwd()}. "
                "Check the pattern."
            )
        return sorted(map(os.path.abspath, found))


def share(mapper: int, mappers: int, count: int) -> range:
    """The partitions of one mapper. Each share is one subtree when `mappers` is a power of two."""
    return range(mapper * count // mappers, (mapper + 1) * count // mappers)
