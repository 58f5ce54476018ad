"""A submitter's umask travels as one more variable of the sealed environment."""

from pathlib import Path

VARIABLE = b"COVEY_UMASK"
"""In octal. The node applies it, and removes it from the process's environment."""


def own() -> bytes:
    """This process's umask. `os.umask` reads it only by changing it under other threads."""
    return Path("/proc/self/status").read_bytes().partition(b"\nUmask:")[2].split()[0]
