"""Opens output files as Slurm does."""

import os

from covey_schemas.errors import UsageError


def read_open_mode(text: str) -> bool:
    """Whether it says to append."""
    if text[:1].lower() not in ("a", "t"):
        raise UsageError("write append or truncate.")
    return text[0].lower() == "a"


def open_output(path: str, append: bool) -> int:
    """Missing folders are made. Several writers may share the file."""
    path = os.devnull if path.lower() == "none" else os.path.expanduser(path)
    os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
    flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND | (0 if append else os.O_TRUNC)
    return os.open(path, flags, 0o666)
