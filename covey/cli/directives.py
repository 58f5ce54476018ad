"""Tells someone who runs a batch script as a plain command that it gets none of what it asks."""

import os
import re
import shlex
from contextlib import suppress

from covey.cli.terminal.text import remark
from covey_schemas.jobs import SubmitJob

_HEAD_BYTES = 1 << 16


def remark_on_directives(spec: SubmitJob) -> None:
    """The script is the program, or an interpreter's first argument after its options."""
    for word in [word for word in spec.command if not word.startswith("-")][:2]:
        if not spec.command[0].endswith("sbatch") and _has_directives(spec.cwd or "", word):
            remark(
                f"the #SBATCH lines of {word} are ignored. To have them read, use "
                f"`covey slurm sbatch {shlex.quote(word)}`."
            )
            return


def _has_directives(folder: str, name: str) -> bool:
    if os.path.isfile(path := os.path.join(folder, name)):
        with suppress(OSError), open(path, "rb") as file:
            return bool(re.search(rb"(?m)^#SBATCH\s", file.read(_HEAD_BYTES)))
    return False
