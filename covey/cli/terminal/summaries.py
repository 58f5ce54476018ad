"""Sentences on why a job waits, retries or ended."""

import re
from contextlib import suppress
from datetime import datetime, timedelta

from covey.cli.terminal.tables import count_tasks, tasks_ended, word_state
from covey.cli.terminal.text import remark, shorten
from covey.client.cluster import AsyncCluster
from covey.client.link import Link
from covey.client.output import TasksPreempted, last_lines
from covey.client.why import Why
from covey_schemas.base import Reason
from covey_schemas.errors import Unavailable
from covey_schemas.jobs import (
    FINISHED,
    PREEMPTED,
    REQUEUED,
    RESIZED,
    ArrayView,
    AttemptView,
    JobView,
    SubmitJob,
)
from covey_schemas.nodes import ListNodes
from covey_schemas.units import MOST_SECONDS, format_duration, plural
from covey_schemas.validation import nearest

_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_LONGEST_LINE = 400
_JOBS_NAMED = 20
_BETWEEN_STATES = {
    "submitted": ": the scheduler has not answered yet. See `covey status`.",
    "queued": ": it is leaving the queue",
    "starting": ": it has its resources",
}


def name_jobs(views: list[JobView]) -> str:
    """As in `jobs 3 (alice), 4 (bob)`."""
    names = [f"{view.job} ({view.user})" if view.user else view.job for view in views[:_JOBS_NAMED]]
    return f"job{'s' * (len(views) > 1)} {_some(names, len(views))}"


def describe_wait(job: str, reason: Reason) -> str:
    return f"job {job} waits: {reason.message}"


def describe_why(why: Why) -> list[str]:
    """A line on how the job stands and, if it is queued, the details."""
    tasks = plural(why.tasks_waiting or 0, "task")
    state = word_state(why.state, why.phase, why.reason)
    under_way = why.phase in ("starting", "running", "stopping", "ended")
    if why.tasks_waiting and under_way and why.need is None:
        causes = "for its own running tasks, for --max-parallel, or for the pause before a retry"
        return [f"job {why.job} is {state}, and is in no queue. Yet to start: {tasks}, {causes}"]
    if why.state == "running" and why.phase == "held" and why.reason:
        return [f"job {why.job} is {state}, and its next task waits: {why.reason.message}"]
    if why.reason is None or (why.need is None and under_way and why.phase != "starting"):
        cause = f" ({why.reason.message.rstrip('.')})" if why.reason else ""
        if why.state == "waiting":
            return [f"job {why.job} is {state}{_BETWEEN_STATES.get(why.phase, '')}{cause}"]
        verb = {"cancelled": "was", "running": "is"}.get(why.state, "has")
        return [f"job {why.job} does not wait: it {verb} {state}{cause}", *filter(None, [why.size])]
    ahead, holders = (
        [f"{name} ({why.users[name]})" if name in why.users else name for name in names]
        for names in (why.ahead, why.holders)
    )
    rows = [
        ("need", why.need),
        ("size", why.size),
        ("tasks", why.tasks_waiting and f"{tasks} waiting, and each queues for itself"),
        *(("nodes", f"{_some(one.nodes, one.count)}: {one.problem}") for one in why.groups),
        ("state", why.state == "waiting" and state),
        ("supply", why.supply),
        ("quota", why.quota),
        ("place", why.place and f"{why.place:,}. {why.rule}"),
        ("ahead", ahead and f"{why.ahead_count} waiting: {_some(ahead, why.ahead_count)}"),
        ("in use", holders and f"by {_some(holders, why.holder_count)}"),
        ("start", why.starts_in is not None and _expected(why.starts_in)),
        ("bound", why.bound),
        ("remedy", why.remedy),
    ]
    details = (f"  {label:<6}  {text}" for label, text in rows if text)
    if why.tasks_waiting and under_way:
        return [
            f"job {why.job} is {why.state}, and its next task waits: {why.reason.message}",
            *details,
        ]
    return [describe_wait(why.job, why.reason), *details]


def _expected(seconds: float) -> str:
    when = datetime.now() + timedelta(seconds=min(seconds, MOST_SECONDS))
    return f"expected in {format_duration(seconds)}, at {when:%F %R}, if jobs use their time limits"


def _some(names: list[str], count: int) -> str:
    return ", ".join(names) + (f" and {count - len(names)} more" if count > len(names) else "")


def describe_retry(job: str, earlier: AttemptView) -> str:
    cause = earlier.reason.message.rstrip(".")
    if earlier.reason.code == PREEMPTED:
        return f"job {job}: attempt {earlier.attempt} was pre-empted: {cause}. It queues again."
    if earlier.reason.code == RESIZED:
        return f"job {job}: attempt {earlier.attempt} ended for a change of size: {cause}."
    if earlier.reason.code == REQUEUED:
        return f"job {job}: attempt {earlier.attempt} was requeued. It queues again."
    if earlier.reason.code == FINISHED:
        return f"job {job}: attempt {earlier.attempt} ended: {cause}. It starts again."
    verb = "was stopped" if earlier.reason.code == "data_moved" else "failed"
    return f"job {job}: attempt {earlier.attempt} {verb}: {cause}. Retrying."


def describe_preempted_tasks(job: str, news: TasksPreempted) -> str:
    cause = news.reason.message.rstrip(".")
    return f"job {job}: {plural(news.count, 'task')} pre-empted, to run again: {cause}."


def describe_counts(array: ArrayView) -> str:
    """As in `40/100 done, 2 failed, 8 running`."""
    counts = count_tasks(array, "failed", "cancelled", "running")
    return ", ".join([f"{tasks_ended(array):,}/{array.total:,} done", *counts])


def describe_end(view: JobView) -> str:
    """One line on a job that did not succeed."""
    if view.state == "cancelled":
        asked = view.reason is None or view.reason.code == "cancelled"
        return f"job {view.job} was cancelled" + (
            "" if asked or not view.reason else f": {view.reason.message}"
        )
    attempts = f" on attempt {view.attempt}" if view.attempt > 1 else ""
    cause = f": {view.reason.message}" if view.reason else ""
    return f"job {view.job} failed{attempts}{cause}"


async def describe_last_lines(link: Link, view: JobView) -> list[str]:
    """What the first process to fail wrote last, under a heading, if its node can tell."""
    if view.failure is None or (view.reason and view.reason.code == "node_lost"):
        return []
    lines = await last_lines(link, view.failure)
    if not lines:
        return []
    task = view.failure.task
    which = [] if task is None else [f"task {task}"]
    which += [f"rank {view.failure.rank}"] if task is None or view.replicas > 1 else []
    command = " --".join([f"covey logs {view.job}", *which])
    return [
        f"last lines of {', '.join(which)} (all of it: {command}):",
        *map(quote_output, lines),
    ]


def quote_output(line: str) -> str:
    return f"  | {shorten(_COLOUR.sub('', line).expandtabs(), _LONGEST_LINE)}"


async def summarize(link: Link, view: JobView) -> str:
    """Why a job did not succeed, with the last lines of the first process to fail."""
    stacks = [f"for the stacks: covey show {view.job}"] if view.stalls else []
    if (array := view.array) is None:
        return "\n".join([describe_end(view), *await describe_last_lines(link, view), *stacks])
    tally = f"{array.succeeded:,} of {array.total:,} tasks succeeded"
    if array.cancelled:
        tally += f", and {array.cancelled:,} {'was' if array.cancelled == 1 else 'were'} cancelled"
    if view.state == "succeeded":
        return f"job {view.job}: {tally}"
    lines = [describe_end(view) + (f", after {tally}" if view.state == "cancelled" else "")]
    if array.failed:
        lines.append(f"failed tasks: {first_ranges(array.failed_tasks)}")
    lines += await describe_last_lines(link, view) + stacks
    if left := array.total - array.succeeded:
        lines.append(f"to run the {left:,} that did not succeed: covey rerun {view.job}")
    return "\n".join(lines)


def first_ranges(ranges: str) -> str:
    """Cut between numbers, since part of one would name another task."""
    if len(ranges) <= _LONGEST_LINE:
        return ranges
    return ranges[:_LONGEST_LINE].rpartition(",")[0] + ",..."


async def remark_on_places(cluster: AsyncCluster, spec: SubmitJob) -> None:
    """A preferred node that does not exist is most likely a typing error."""
    if spec.nodes and not spec.strict:
        with suppress(Unavailable):
            known = [node.name for node in await cluster.ask(ListNodes(), timeout=1)]
            for name in set(spec.nodes).difference(known):
                remark(f"there is no node {name}, so any will do. {nearest(name, known[:50])}")


def describe_detach(job: str) -> str:
    return (
        f"detached; job {job} is not cancelled. "
        f"Reattach with `covey attach {job}` or `covey logs {job} --follow`, "
        f"or stop it with `covey cancel {job}`."
    )
