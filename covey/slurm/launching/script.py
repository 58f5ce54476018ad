"""Reads a batch script and its `#SBATCH` lines."""

import codecs
import os
import re
import shlex
from typing import NamedTuple

from covey.slurm.launching.table import SBATCH
from covey.slurm.options import BadOption, Value
from covey_schemas.errors import UsageError

MOST_BYTES = 4 << 20
_MARK = "#SBATCH"
_LOOKS_MEANT = re.compile(r"\s*#(SBATCH|PBS|BSUB)\s+-", re.IGNORECASE)


class Script(NamedTuple):
    content: bytes
    directives: list[Value]
    remarks: list[str]


def read_script(content: bytes, name: str) -> Script:
    """As Slurm does, but that a script from Windows is mended, and a stray directive is named."""
    content = content.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n")
    _check(content, name)
    directives, remarks, first_command = list[Value](), list[str](), 0
    for number, line in enumerate(os.fsdecode(content).split("\n"), 1):
        place = f"{name}, line {number}"
        if line.startswith(_MARK) and not first_command:
            directives += _read_line(line.removeprefix(_MARK), place)
        elif _LOOKS_MEANT.match(line) and not remarks:
            why = f"it comes after the first command, on line {first_command}"
            why = why if first_command else f"a directive begins its line with exactly {_MARK}"
            remarks.append(f"{place} is only a comment: {why}.")
        elif line.strip() and not line.lstrip().startswith("#"):
            first_command = first_command or number
    return Script(content, directives, remarks)


def _check(content: bytes, name: str) -> None:
    first = content.partition(b"\n")[0]
    if len(content) > MOST_BYTES:
        raise UsageError(f"{name} is over {MOST_BYTES >> 20} MiB. Move its data to other files.")
    if not content.strip():
        raise UsageError(f"{name} is empty.")
    if b"\0" in content:
        raise UsageError(
            f"{name} is a program, or text in UTF-16. Use --wrap, or save it as UTF-8."
        )
    if b"\r" in first:
        raise UsageError(f"{name} ends its lines with carriage returns. Save it with line feeds.")
    if not (first.startswith(b"#!") and first[2:].strip()):
        raise UsageError(
            f"{name}, line 1: this does not look like a batch script. "
            "Its very first line must name an interpreter, as in #!/bin/bash"
        )


def _read_line(line: str, place: str) -> list[Value]:
    try:
        words = shlex.split(line, comments=True)
    except ValueError as error:
        raise BadOption(f"{place}: {str(error).lower()}.") from None
    values, others = SBATCH.parse(words, place)
    if others and others[0].lower() in ("hetjob", "packjob"):
        raise UsageError(f"{place}: {others[0]}: a job has one kind of node. Use covey's roles.")
    if others:
        raise BadOption(
            f"{place}: {others[0]!a:.40} is no option. Write plain dashes and spaces, with none "
            "around `=`, and begin a comment with #."
        )
    return values
