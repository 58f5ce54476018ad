"""The `covey` command: which way a command line takes, and how its errors end it."""

import errno
import gc
import io
import os
import sys
from contextlib import suppress
from typing import TextIO

from covey import slurm
from covey.cli import plain_line, table
from covey.cli.running import EXIT_PIPE, invoke
from covey.cli.terminal.text import remark
from covey_schemas.errors import EXIT_COVEY, Code, CoveyError, Rejected, Unavailable, UsageError

EXIT_USAGE = 2
_EXIT_INTERRUPTED = 130
_BAD_INPUT = {Code.INVALID, Code.MALFORMED, Code.TOO_LARGE, Code.NOT_FOUND, Code.EXISTS}


def main() -> None:
    """Run the command in `sys.argv`, and exit."""
    gc.disable()
    # Python leaves out a stream that the caller has closed.
    sys.stdout, sys.stderr = sys.stdout or _nowhere(), sys.stderr or _nowhere()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    name, *words = sys.argv[1:] or [""]
    if name == "slurm" and words and words[0] in slurm.COMMANDS:
        # These read their own options.
        from covey.slurm.main import run

        run(words[0], words[1:])
    code = _exit_code(name, words)
    _flush(sys.stdout)
    _flush(sys.stderr)
    if table.COMMANDS.get(name) in table.BRIEF and isinstance(code, int):
        # Taking the interpreter apart would be a tenth of the command's time.
        os._exit(code)
    sys.exit(code)


def _exit_code(name: str, words: list[str]) -> int | str:
    code: int | str = 0
    try:
        _run(name, words)
    except (CoveyError, OSError) as error:
        return _fail(error)
    except KeyboardInterrupt:
        return _EXIT_INTERRUPTED
    except SystemExit as ending:
        code = ending.code or 0
    trouble = _flush(sys.stdout)
    return _fail(trouble) if trouble and code != EXIT_PIPE else code


def _run(name: str, words: list[str]) -> None:
    if table.COMMANDS.get(name) in table.BRIEF:
        function, interspersed = table.load(name), name not in table.TAKE_A_COMMAND_LINE
        if (values := plain_line.read(function, words, interspersed)) is not None:
            invoke(function, values)
            return
    from covey.cli.command import app

    app(prog_name="covey")


def _nowhere() -> TextIO:
    return open(os.devnull, "w")


def _flush(stream: TextIO) -> OSError | None:
    """What cannot be written is dropped, or Python would try again at exit, and complain."""
    try:
        stream.flush()
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        return error
    return None


def _fail(error: CoveyError | OSError) -> int:
    if isinstance(error, BrokenPipeError):
        return EXIT_PIPE
    remark(_explain(error))
    refused = isinstance(error, Rejected) and error.code in _BAD_INPUT
    return EXIT_USAGE if refused or isinstance(error, UsageError) else EXIT_COVEY


def _explain(error: CoveyError | OSError) -> str:
    if isinstance(error, Unavailable):
        from covey import access

        with suppress(CoveyError, OSError):
            return access.disk_trouble() or str(error)
    if isinstance(error, CoveyError):
        return str(error)
    problem = error.strerror or str(error) or type(error).__name__
    if error.filename is not None:
        return f"cannot use {error.filename}: {problem}."
    if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return f"cannot write the output: {problem}."
    return f"the system refused an operation: {problem}."
