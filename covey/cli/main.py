"""The `covey` command: the table of its subcommands, and how their errors end it."""

import errno
import io
import os
import signal
import sys
from collections import UserDict
from contextlib import suppress
from importlib import import_module
from typing import Annotated, Any, NoReturn, TextIO

import typer
from typer.core import TyperGroup

from covey import slurm
from covey.cli.command import Command
from covey.cli.terminal.text import remark
from covey_schemas.errors import EXIT_COVEY, Code, CoveyError, Rejected, Unavailable, UsageError

COMMANDS = {
    "run": "run",
    "submit": "run",
    "wait": "control",
    "cancel": "control",
    "update": "changes",
    "hold": "changes",
    "release": "changes",
    "requeue": "changes",
    "signal": "changes",
    "rerun": "changes",
    "exec": "entering",
    "attach": "entering",
    "forward": "forward",
    "logs": "logs",
    "show": "show",
    "why": "why",
    "jobs": "listings",
    "nodes": "listings",
    "devices": "devices",
    "ports": "ports",
    "usage": "usage",
    "quota": "quotas",
    "config": "quotas",
    "drain": "devices",
    "resume": "devices",
    "remove": "devices",
    "simulate": "simulate",
    "events": "events",
    "export": "events",
    "replay": "replay",
    "dashboard": "dashboard",
    "up": "cluster",
    "down": "cluster",
    "restart": "cluster",
    "status": "cluster",
    "doctor": "cluster",
    "url": "cluster",
    "token": "token",
    "whoami": "token",
    "backup": "backups",
    "restore": "backups",
    "node": "node",
    "provision": "provision",
    "service": "service",
    "slurm": "slurm",
    "help": "helping",
}
"""Each command is the function or group of its name, in this module of `covey.cli.commands`."""

_SECTIONS = {
    "Start jobs": "run submit rerun slurm",
    "Watch jobs": "jobs show why logs wait",
    "Get into a job": "exec attach forward",
    "Change jobs": "cancel update hold release requeue signal",
    "See the cluster": "nodes devices ports usage dashboard",
    "Look back": "events export replay simulate",
    "Run a cluster": "up down restart status doctor node provision service backup restore",
    "Administer it": "quota config drain resume remove token whoami url",
}
_TAKE_A_COMMAND_LINE = {"run", "submit"}
_BAD_INPUT = {Code.INVALID, Code.MALFORMED, Code.TOO_LARGE, Code.NOT_FOUND, Code.EXISTS}

EXIT_USAGE = 2
_EXIT_PIPE = 128 + signal.SIGPIPE


class _Commands(UserDict[str, Any]):
    """Imports a command's module only when it is run or listed, which keeps start-up quick."""

    def __getitem__(self, name: str) -> Any:
        if self.data[name] is None:
            function = getattr(import_module(f"covey.cli.commands.{COMMANDS[name]}"), name)
            single = function
            if not isinstance(function, typer.Typer):
                settings = {"allow_interspersed_args": name not in _TAKE_A_COMMAND_LINE}
                single = typer.Typer(add_completion=False, rich_markup_mode=None)
                single.command(name, context_settings=settings)(function)
            for registered in single.registered_commands:
                registered.cls = Command
            self.data[name] = typer.main.get_command(single)
        return self.data[name]


class _Group(TyperGroup):
    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self.commands = _Commands(dict.fromkeys(COMMANDS))

    def list_commands(self, ctx: Any) -> list[str]:
        return list(self.commands)

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        rest = dict(self.commands)
        width = max(map(len, rest))
        for title, names in (*_SECTIONS.items(), ("More", " ".join(rest))):
            rows = [
                (name.ljust(width), rest.pop(name).get_short_help_str(formatter.width - width - 6))
                for name in names.split()
                if name in rest
            ]
            if rows:
                with formatter.section(title):
                    formatter.write_dl(rows)

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            # Typer would exit with 1.
            raise typer.Exit(_EXIT_PIPE) from None


app = typer.Typer(
    cls=_Group,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"covey {version('covey')}")
        raise typer.Exit


@app.callback()
def _covey(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
) -> None:
    """Run programs on a cluster. To begin: covey run -n 2 -- python train.py"""


def main() -> None:
    """Run the command in `sys.argv`, and exit."""
    # Python leaves out a stream that the caller has closed.
    sys.stdout, sys.stderr = sys.stdout or _nowhere(), sys.stderr or _nowhere()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    if sys.argv[1:2] == ["slurm"] and sys.argv[2:] and sys.argv[2] in slurm.COMMANDS:
        # These read their own options.
        from covey.slurm.main import run

        run(sys.argv[2], sys.argv[3:])
    try:
        app(prog_name="covey")
    except (CoveyError, OSError) as error:
        _fail(error)
    except SystemExit as ending:
        trouble = _flush(sys.stdout)
        if trouble and ending.code != _EXIT_PIPE:
            _fail(trouble)
        raise
    finally:
        _flush(sys.stdout)
        _flush(sys.stderr)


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


def _fail(error: CoveyError | OSError) -> NoReturn:
    if isinstance(error, BrokenPipeError):
        sys.exit(_EXIT_PIPE)
    remark(_explain(error))
    refused = isinstance(error, Rejected) and error.code in _BAD_INPUT
    sys.exit(EXIT_USAGE if refused or isinstance(error, UsageError) else EXIT_COVEY)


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
