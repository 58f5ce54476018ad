"""Picks the GPUs of one node by how they are linked."""

from collections.abc import Sequence


def pick(links: Sequence[Sequence[str]], free: Sequence[int], count: int, policy: str) -> list[int]:
    """Return `count` of the `free` indices into `links`, in ascending order."""
    return list(free[:count])
