"""The commands that wait for jobs, or stop them."""

import asyncio
from contextlib import nullcontext, suppress
from typing import Annotated

from covey.cli.connecting import connected, detachable
from covey.cli.filters import Labels, Mine, Named, OnNode, Selection, User
from covey.cli.parameters import AnyJobIds, AsJson, JobIds, Tasks, each_task, option
from covey.cli.terminal.array_console import ArrayConsole
from covey.cli.terminal.summaries import describe_wait, name_jobs, summarize
from covey.cli.terminal.tables import describe_state
from covey.cli.terminal.text import print_json, remark
from covey.client.cluster import AsyncCluster
from covey.client.finding import LIVE, for_each, on_job
from covey.client.output import why_waiting
from covey.client.watch import Watch
from covey_schemas import senders
from covey_schemas.base import check
from covey_schemas.errors import EXIT_COVEY, Code, Rejected, Unavailable, UsageError
from covey_schemas.jobs import GetJob, JobView
from covey_schemas.units import format_duration, plural, seconds

EXIT_TIMEOUT = 124
"""As of `timeout`."""

_ANSWER_SECONDS = 5
_TOLD = 10


def wait(
    jobs: JobIds,
    timeout: Annotated[str | None, option("TIME", "Give up after so long, with code 124.")] = None,
    as_json: AsJson = False,
) -> None:
    """Wait for jobs to end, and exit with their code. Ctrl-C leaves them running.

    With several, that is the code of the first one given that did not succeed.
    """
    check("timeout", seconds, timeout)
    patience = None if timeout is None else seconds(timeout)

    async def body(cluster: AsyncCluster) -> int:
        began = asyncio.get_running_loop().time()
        watches = await _watch_all(cluster, jobs, patience)
        jobs[:] = [watch.view.job for watch in watches]
        distinct = {watch.view.job: watch for watch in watches}
        deadline = None if patience is None else began + patience
        await _wait_for(cluster, list(distinct.values()), deadline)
        views = [distinct[job].view for job in jobs]
        if as_json:
            print_json(views if views[1:] else views[0])
        if live := [watch.view for watch in distinct.values() if not watch.ended]:
            late = f"{name_jobs(live)} {'have' if live[1:] else 'has'} not ended"
            state = "" if live[1:] else f": it is {describe_state(live[0])}"
            remark(f"{late} after {format_duration(patience or 0)}{state}. Nothing is cancelled.")
            return EXIT_TIMEOUT
        codes = (EXIT_COVEY if view.exit_code is None else view.exit_code for view in views)
        return next(filter(None, codes), 0)

    raise SystemExit(detachable(jobs, body))


async def _watch_all(cluster: AsyncCluster, jobs: list[str], patience: float | None) -> list[Watch]:
    async def watch(word: str) -> Watch:
        return await on_job(cluster.link, word, lambda job: cluster.job(job).watch())

    try:
        async with asyncio.timeout(None if patience is None else max(patience, _ANSWER_SECONDS)):
            return await for_each(jobs, watch)
    except TimeoutError:
        raise Unavailable(
            "the cluster did not answer within --timeout. See `covey status`."
        ) from None


async def _wait_for(cluster: AsyncCluster, watches: list[Watch], deadline: float | None) -> None:
    """Bring each watch to its job's end, or up to date at the deadline, and tell of failures."""
    untold = {watch.view.job for watch in watches}

    async def finish(watch: Watch) -> None:
        job = watch.view.job
        bar = watch.view.array and not watches[1:]
        async with ArrayConsole(job).progress(watch) if bar else nullcontext():
            ending = watch.view if watch.ended else await cluster.job(job).wait()
        watch.view = ending
        await tell(watch)

    async def tell(watch: Watch) -> None:
        view = watch.view
        if watch.ended and view.job in untold and (view.state != "succeeded" or view.array):
            remark(await summarize(cluster.link, view))
            untold.remove(view.job)

    async def refresh(watch: Watch) -> None:
        if not watch.ended:
            watch.view = await cluster.ask(GetJob(watch.view.job))
        await tell(watch)

    for watch in watches[:_TOLD]:
        if reason := why_waiting(watch.view):
            remark(describe_wait(watch.view.job, reason))
    try:
        async with asyncio.timeout_at(deadline):
            await for_each(watches, finish)
    except TimeoutError:
        with suppress(TimeoutError):
            async with asyncio.timeout(_ANSWER_SECONDS):
                await for_each(watches, refresh)


def cancel(
    jobs: AnyJobIds = None,
    task: Tasks = None,
    mine: Mine = False,
    user: User = None,
    name: Named = None,
    labels: Labels = None,
    node: OnNode = None,
) -> None:
    """Stop jobs, or take them out of the queue. Give the jobs, or filters that they all match."""
    selection = Selection(mine, user, name, labels, node)
    # Were both allowed, `cancel --mine $JOB` would cancel them all once the variable is empty.
    if bool(jobs) == bool(selection):
        raise UsageError(
            "give either the jobs to cancel, or filters: --mine, --user, --name, --label, --node."
        )
    if jobs:
        connected(lambda cluster: _cancel_each(cluster, jobs, task))
    elif not task:
        connected(lambda cluster: _cancel_matching(cluster, selection))
    else:
        raise UsageError("--task needs the array's id or name, not a filter.")


async def _cancel_each(cluster: AsyncCluster, jobs: list[str], tasks: list[int] | None) -> None:
    async def cancel_one(job: str) -> None:
        for task in each_task(tasks):
            what = f"job {job}" if task is None else f"task {task} of job {job}"
            accepted = await cluster.job(job).cancel(task)
            remark(f"cancelling {what}" if accepted else f"{what} has already ended")

    complaints = []
    for word in jobs:
        try:
            await on_job(cluster.link, word, cancel_one, own=True)
        except UsageError as error:
            complaints.append(str(error))
        except Rejected as error:
            if error.code not in (Code.NOT_FOUND, Code.INVALID):
                raise
            complaints.append(str(error))
    if complaints:
        raise UsageError("\n".join(complaints))


async def _cancel_matching(cluster: AsyncCluster, selection: Selection) -> None:
    views = await cluster.jobs(states=LIVE, **selection.filters(cluster.link))
    sender = senders.of_url(cluster.link.url)
    if sender and sender.role != senders.Role.ADMIN and not selection.user:
        own = [view for view in views if view.user == sender.user]
        if others := len(views) - len(own):
            remark(f"leaving {plural(others, 'job')} of other users alone")
        views = own

    async def cancel_one(view: JobView) -> None:
        try:
            await cluster.job(view.job).cancel()
        except Rejected as error:
            if error.code != Code.NOT_FOUND:
                raise

    # From the back of the queue, or each cancelled job would make room for one that is next.
    for state in LIVE:
        await for_each([view for view in reversed(views) if view.state == state], cancel_one)
    remark(f"cancelling {name_jobs(views)}" if views else "no waiting or running job matches")
