"""The command that prints a job's output."""

from typing import Annotated

import typer

from covey.cli.connecting import connected, detachable
from covey.cli.parameters import JobId, option, switch
from covey.cli.terminal.array_console import ArrayConsole
from covey.cli.terminal.console import Console, JsonConsole
from covey.cli.terminal.summaries import describe_end
from covey.client.cluster import AsyncCluster
from covey.client.output import ranks_that_write
from covey.client.task_output import reader_for
from covey.client.watch import Watch
from covey_schemas.errors import EXIT_COVEY, CoveyError


def logs(
    job: JobId,
    rank: Annotated[int | None, option("N", "Only this rank, with no prefix.")] = None,
    task: Annotated[int | None, option("N", "Only this task of an array, with no prefix.")] = None,
    attempt: Annotated[int | None, option("N", "This attempt instead of the latest.")] = None,
    tail: Annotated[int | None, option("N", "Only the last N lines of each stream.")] = None,
    follow: Annotated[
        bool, typer.Option("-f", "--follow", help="Go on until the job ends. Ctrl-C detaches.")
    ] = False,
    as_json: Annotated[bool, switch("--json", "Print JSON Lines.")] = False,
) -> None:
    """Print a job's output: its stdout on stdout, and its stderr on stderr."""

    async def body(cluster: AsyncCluster) -> None:
        handle = cluster.job(job)
        watch = await handle.watch() if follow else Watch(cluster.link, await handle.view())
        onward = follow and attempt is None and task is None
        reader = reader_for(watch, rank=rank, task=task, attempt=attempt, tail=tail, follow=follow)
        ranks = ranks_that_write(watch.view) if rank is None else 1
        console: Console
        if as_json:
            console = JsonConsole(job)
        elif watch.view.array and task is None:
            console = ArrayConsole(job)
        else:
            console = Console(job, ranks)
        try:
            await console.show(reader)
        except (BrokenPipeError, CoveyError):
            raise
        except OSError as error:
            raise CoveyError(f"cannot write the output: {error.strerror}.") from None
        if onward and watch.view.state != "succeeded":
            await console.remark(describe_end(watch.view))
        if not console.complete:
            raise typer.Exit(EXIT_COVEY)

    if follow:
        detachable(job, body)
    else:
        connected(body)
