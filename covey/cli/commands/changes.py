"""The commands that change a job, or run it again."""

import os
from collections.abc import Awaitable, Callable
from typing import Annotated, Any

from covey.cli.connecting import connected
from covey.cli.job_options import FLAGS, read_flags, with_flags
from covey.cli.parameters import (
    JobId,
    JobIds,
    Tasks,
    argument,
    complete_job,
    each_task,
    option,
    remark_on_time_limit,
    switch,
)
from covey.cli.terminal.text import remark
from covey.client import reruns
from covey.client.cluster import AsyncCluster, AsyncJob
from covey.client.finding import for_each, on_job
from covey_schemas.errors import Code, Rejected, UsageError
from covey_schemas.processes import read_warning
from covey_schemas.units import format_duration, seconds

_TOO_EARLY_OR_LATE = (Code.ENDED, Code.IN_USE, Code.NOT_RUNNING, Code.FORGOTTEN)
_ABOUT_ONE_JOB = (*_TOO_EARLY_OR_LATE, Code.NOT_FOUND, Code.INVALID)


def _change(jobs: list[str], act: Callable[[AsyncJob], Awaitable[object]]) -> None:
    """Act on each job. One that cannot be changed does not spare the others."""

    async def body(cluster: AsyncCluster) -> list[str]:
        complaints = []
        for word in jobs:
            try:
                await on_job(cluster.link, word, lambda job: act(cluster.job(job)), own=True)
            except (Rejected, UsageError) as error:
                if isinstance(error, Rejected) and error.code not in _ABOUT_ONE_JOB:
                    raise
                complaints.append(str(error))
        return complaints

    if complaints := connected(body):
        raise UsageError("\n".join(complaints))


def update(
    job: JobId,
    time_limit: Annotated[
        str | None, option("[+]TIME", "A new limit, from the attempt's start. +1h adds an hour.")
    ] = None,
    priority: Annotated[int | None, option("N", "Higher goes first.")] = None,
    max_parallel: Annotated[int | None, option("N", "Run at most N tasks at once.")] = None,
    name: Annotated[str | None, option("TEXT", "A name for people.")] = None,
) -> None:
    """Change a job that waits or runs."""
    changes: dict[str, Any] = {"time_limit": time_limit, "priority": priority}
    changes |= {"max_parallel": max_parallel, "name": name}

    async def act(handle: AsyncJob) -> None:
        await handle.update(**changes)
        if time_limit is not None:
            remark_on_time_limit(time_limit.lstrip("+"))
            spec = (await handle.view()).spec
            limit = seconds(spec["time_limit"])
            remark(f"job {handle.id} now has a time limit of {format_duration(limit)}")
            if spec["warn"] and limit <= read_warning(spec["warn"])[1]:
                remark(f"its warning {spec['warn']} is therefore due at once")

    _change([job], act)


def hold(jobs: JobIds) -> None:
    """Start nothing more of jobs until they are released. What runs carries on."""

    async def act(handle: AsyncJob) -> None:
        await handle.hold()
        if (await handle.view()).phase != "held":
            remark(f"job {handle.id} is held, but what runs carries on. `covey requeue` stops it.")

    _change(jobs, act)


def release(jobs: JobIds) -> None:
    """Let held jobs queue."""
    _change(jobs, AsyncJob.release)


def requeue(
    job: Annotated[
        str | None, argument(metavar="[JOB]", autocompletion=complete_job, show_default=False)
    ] = None,
    task: Tasks = None,
) -> None:
    """Stop a running job with its grace, and queue it again. It spends no retry.

    Inside a job, the default is that job, and inside an array's task that task.
    """
    own, own_task = os.environ.get("COVEY_JOB"), os.environ.get("COVEY_TASK", "")
    if (job := own if job is None else job) is None:
        raise UsageError("name the job to requeue. Only inside a job can it be left out.")
    if job == own and not task and own_task.isdecimal():
        task = [int(own_task)]
    _change([job], lambda handle: for_each(each_task(task), handle.requeue))


def signal(
    job: JobId,
    name: Annotated[str, argument(metavar="SIGNAL", help="Such as USR1, HUP or 10.")],
    rank: Annotated[int | None, option("N", "Only this rank.", min=0)] = None,
    task: Tasks = None,
) -> None:
    """Send a signal to the program of each of a job's running processes."""

    async def act(handle: AsyncJob) -> None:
        for one in each_task(task):
            await handle.signal(name, rank=rank, task=one)

    _change([job], act)


@with_flags(without=["attach"])
def rerun(
    old: JobId,
    command: Annotated[
        list[str] | None, argument(metavar="[-- COMMAND]", help="In place of the old one.")
    ] = None,
    dependents: Annotated[
        bool, switch("--dependents", "Also the jobs that depended on it, after the new one.")
    ] = False,
    every_task: Annotated[
        bool, switch("--every-task", "Of an array, also the tasks that succeeded.")
    ] = False,
    without: Annotated[
        list[str] | None, option("OPTION", "Drop an old option, such as time-limit. Repeatable.")
    ] = None,
    **flags: Any,
) -> None:
    """Queue an ended job again, with any options that are given, and print the new job's id.

    Of an array, only the tasks that did not succeed run again.
    """
    options = read_flags(flags)
    remark_on_time_limit(options.get("time_limit"))
    fields = {word: name for name, flag in FLAGS.items() for word in flag.usage.split()}
    dropped = [fields.get("--" + word.lstrip("-"), word) for word in without or ()]

    async def act(handle: AsyncJob) -> None:
        new = await handle.rerun(command or None, every_task=every_task, without=dropped, **options)
        print(new.id, flush=True)
        if dependents:
            async for before, after in reruns.rerun_dependents(handle.link, handle.id, new.id):
                print(after, flush=True)
                remark(f"job {before} runs again as job {after}")

    _change([old], act)
