"""The command that prints a job's output."""

from typing import Annotated

from covey.cli.connecting import connected, detachable
from covey.cli.parameters import JobId, option, spelled, switch
from covey.cli.terminal.array_console import ArrayConsole
from covey.cli.terminal.console import Console, JsonConsole
from covey.cli.terminal.summaries import describe_end
from covey.client.cluster import AsyncCluster
from covey.client.finding import on_job
from covey.client.output import ranks_that_write
from covey.client.task_output import reader_for
from covey.client.watch import Watch
from covey_schemas.errors import EXIT_COVEY, CoveyError
from covey_schemas.jobs import GetJob


def logs(
    job: JobId,
    rank: Annotated[int | None, option("N", "Only this rank, with no prefix.")] = None,
    task: Annotated[int | None, option("N", "Only this task of an array.")] = None,
    attempt: Annotated[int | None, option("N", "This attempt instead of the latest.")] = None,
    tail: Annotated[int | None, option("N", "Only the last N lines of each stream.")] = None,
    follow: Annotated[
        bool, spelled("-f", "--follow", help="Go on until the job ends. Ctrl-C detaches.")
    ] = False,
    as_json: Annotated[bool, switch("--json", "Print JSON Lines.")] = False,
) -> None:
    """Print a job's output: its stdout on stdout, and its stderr on stderr."""
    found = [job]

    async def body(cluster: AsyncCluster) -> None:
        ask = cluster.link.insist if follow else cluster.link.ask
        watch = Watch(cluster.link, await on_job(cluster.link, job, lambda id: ask(GetJob(id))))
        found[0] = watch.view.job
        onward = follow and attempt is None and task is None
        reader = reader_for(watch, rank=rank, task=task, attempt=attempt, tail=tail, follow=follow)
        ranks = ranks_that_write(watch.view) if rank is None else 1
        console: Console
        if as_json:
            console = JsonConsole(found[0])
        elif watch.view.array and (task is None or ranks > 1):
            console = ArrayConsole(found[0])
        else:
            console = Console(found[0], ranks)
        try:
            await console.show(reader)
        except (BrokenPipeError, CoveyError):
            raise
        except OSError as error:
            raise CoveyError(f"cannot write the output: {error.strerror}.") from None
        if onward and watch.view.state != "succeeded":
            await console.remark(describe_end(watch.view))
        if not console.complete:
            raise SystemExit(EXIT_COVEY)

    if follow:
        detachable(found, body)
    else:
        connected(body)
