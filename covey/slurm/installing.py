"""Writes the commands into a folder of the user's choice."""

import shlex
import sys
from pathlib import Path

from covey.slurm import COMMANDS
from covey_schemas.errors import UsageError

_HEAD = b"#!/bin/bash -p\n# Written by `covey slurm install`.\n"


def install(folder: Path) -> None:
    """Replaces only what an earlier install wrote, so that it never hides a real Slurm."""
    paths = [folder / name for name in COMMANDS]
    if taken := [path.name for path in paths if _is_foreign(path)]:
        raise UsageError(
            f"{folder} already has {', '.join(taken)}, which covey did not write. "
            "Nothing was changed. Choose another folder."
        )
    folder.mkdir(parents=True, exist_ok=True)
    for path in paths:
        line = f'exec {shlex.quote(sys.executable)} -E -P -m covey.slurm {path.name} "$@"\n'
        path.write_bytes(_HEAD + line.encode(errors="surrogateescape"))
        path.chmod(0o755)


def _is_foreign(path: Path) -> bool:
    return path.is_symlink() or (path.exists() and not path.read_bytes().startswith(_HEAD))
