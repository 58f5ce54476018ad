"""The commands that get into a job that is already there."""

import os
from typing import Annotated

from covey.cli.connecting import connected
from covey.cli.parameters import JobId, argument, complete_node, option, switch
from covey.cli.terminal.descriptors import STDIN, STDOUT
from covey.client.cluster import AsyncCluster
from covey_schemas.base import check
from covey_schemas.errors import UsageError
from covey_schemas.processes import Attach
from covey_schemas.units import signal_number

# An image may lack the submitter's shell.
_SHELL = ["sh", "-c", '[ -x "$SHELL" ] && exec "$SHELL"; exec sh']


def exec(
    job: JobId,
    command: Annotated[list[str] | None, argument(metavar="[-- COMMAND...]")] = None,
    rank: Annotated[int | None, option("N", "Beside this rank. Default: the first.")] = None,
    task: Annotated[int | None, option("N", "Beside this task of an array.")] = None,
    node: Annotated[
        str | None,
        option("NAME", "Beside the first process on this node.", autocompletion=complete_node),
    ] = None,
    pty: Annotated[bool, switch("--pty", "Give it a terminal.")] = False,
    stop_signal: Annotated[
        str | None, option("SIGNAL", "What stops it. Default: TERM, or with a terminal HUP.")
    ] = None,
) -> None:
    """Run a command, or a shell, beside a job's running process, and exit with its code.

    It has that process's user, environment, directory, devices and fences, and ends with it.
    Ctrl-C stops the command, and never the job.
    """
    from covey.cli.terminal.input_relay import has_input
    from covey.cli.terminal.visit import Visit
    from covey.client.beside import Beside

    check("--stop-signal", signal_number, stop_signal)
    if command and not command[0]:
        raise UsageError("the program's name is empty. Name a program, or none for a shell.")
    pty = pty or (not command and os.isatty(STDIN) and os.isatty(STDOUT))
    stdin: Attach | None = "pty" if pty else "pipe" if has_input() else None
    process = Beside(command or _SHELL, rank=rank, task=task, node=node, attach=stdin)
    # An interactive shell ignores TERM.
    stopping = stop_signal or ("HUP" if pty else "TERM")

    async def body(cluster: AsyncCluster) -> int:
        handle = await cluster.find(job)
        return await Visit(cluster, handle, process, {"stop_signal": stopping}).run()

    raise SystemExit(connected(body))


def attach(
    job: JobId,
    tail: Annotated[int | None, option("N", "Begin with the last N lines of each stream.")] = None,
) -> None:
    """Take a job up as `covey run` would: its output, its input if that is open, and its code.

    Ctrl-C detaches, and leaves the job running. If the job has a terminal, Ctrl-C goes to the
    job, and Ctrl-P Ctrl-Q detaches.
    """
    from covey.cli.terminal.attachment import Attachment

    async def body(cluster: AsyncCluster) -> int:
        return await Attachment(cluster, await cluster.find(job), tail).run()

    raise SystemExit(connected(body))
