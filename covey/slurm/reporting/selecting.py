"""Finds the rows that a command's ids and filters name."""

import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

from covey.client.cluster import AsyncCluster
from covey.client.finding import LIVE, for_each, own_user
from covey.slurm import ids
from covey.slurm.notation import expand_hosts
from covey.slurm.options import Given
from covey.slurm.reporting.rows import Row, array_rows, job_row, numbers_in
from covey_schemas.base import is_name
from covey_schemas.errors import Code, Rejected, UsageError
from covey_schemas.indices import read_indices
from covey_schemas.jobs import GetJob, JobView, ProcessView

MIN_JOB_AGE = 300
"""For so many seconds squeue still knows a job that has ended, as Slurm's does by default."""

_ID = re.compile(
    r"(?P<job>[^.\[*]+?)(?:_\[(?P<tasks>[^%\]]+)(?:%[0-9]+)?\]|_\*)?(?:\.(?P<step>\w+))?"
)


class JobId(NamedTuple):
    """`8`, `8_3`, `8_[1-4]` or `8.batch`. `job` is for `ids.find`, so it may name one task."""

    text: str
    job: str
    tasks: set[int] | None
    step: str | None


class Chosen(NamedTuple):
    """A job, or some of its tasks. If that is one, the view has its processes."""

    view: JobView
    tasks: set[int] | None = None
    step: str | None = None


def read_ids(words: Iterable[str]) -> list[JobId]:
    """Each word may be a list."""
    found = []
    for text in re.findall(r"(?:\[[^\]]*\]|[^,\s])+", ",".join(words)):
        if not (match := _ID.fullmatch(text)) or not is_name(match["job"]):
            raise UsageError(f"Invalid job id {text!r:.60}. Write 8, 8_3 or 8_[1-4].")
        tasks = match["tasks"] and read_indices(match["tasks"]) and set(numbers_in(match["tasks"]))
        found.append(JobId(text, match["job"], tasks or None, match["step"]))
    return found


async def look_up(cluster: AsyncCluster, asked: list[JobId]) -> list[Chosen | None]:
    """None for each that covey does not know. A word that is no number must be a job's id."""

    async def one(job_id: JobId) -> Chosen | None:
        job, tasks = job_id.job, job_id.tasks
        is_one = tasks and len(tasks) == 1 and job.isdecimal()
        target = await ids.find(cluster, f"{job}_{min(tasks)}" if tasks and is_one else job)
        if target is None and not job.replace("_", "").isdecimal():
            raise UsageError(f"Invalid job id {job}. Write 8, 8_3 or 8_[1-4].")
        if target is None or (tasks and not target.view.array):
            return None
        return Chosen(target.view, tasks if target.task is None else {target.task}, job_id.step)

    return await for_each(asked, one)


def merged(chosen: Iterable[Chosen | None]) -> list[Chosen]:
    """Each job once, with all of its tasks that were asked for."""
    jobs: dict[str, Chosen] = {}
    for one in filter(None, chosen):
        old = jobs.setdefault(one.view.job, one)
        if one.tasks is None:
            jobs[one.view.job] = one._replace(step=one.step and old.step)
        elif old.tasks is not None:
            old.tasks.update(one.tasks)
    return list(jobs.values())


class Filters:
    """The options `user`, `me`, `name`, `partition`, `account`, `qos`, `wckey` and `nodelist`."""

    OPTIONS = "user", "me", "name", "partition", "account", "qos", "wckey", "nodelist"

    def __init__(self, given: Given) -> None:
        self._given = given
        self._lists = {name: given.listed(name) for name in self.OPTIONS if name in given}
        self._hosts = given.read("nodelist", expand_hosts)

    async def prepare(self, cluster: AsyncCluster, own: bool = False) -> None:
        """With `own`, they are the caller's jobs unless a user is named."""
        if "me" in self._given or (own and "user" not in self._given):
            self._lists["user"] = [own_user(cluster.link)]
        if self._hosts is not None:
            nodes = await cluster.nodes()
            names = {one.address: one.name for one in nodes} | {n.name: n.name for n in nodes}
            if strange := [host for host in self._hosts if host not in names]:
                raise UsageError(f"Invalid node name {strange[0]:.70}. `sinfo` lists them.")
            self._lists["nodelist"] = [names[host] for host in self._hosts]

    async def jobs(self, cluster: AsyncCluster, with_ended: bool) -> list[Chosen]:
        """Those that may have a row which `matches`."""
        user, name = (
            words[0] if len(words := self._lists.get(option, [])) == 1 else None
            for option in ("user", "name")
        )
        views = await cluster.jobs(states=() if with_ended else LIVE, user=user, name=name)
        return list(map(Chosen, views))

    def matches(self, row: Row) -> bool:
        """An option with an empty value matches nothing, since that is an unset variable."""
        return all(
            any(value in words for value in _VALUES[option](row))
            for option, words in self._lists.items()
            if option != "me"
        )


_VALUES: dict[str, Callable[[Row], Iterable[str | None]]] = {
    "user": lambda row: [row.view.user],
    "name": lambda row: [row.view.name],
    "partition": lambda row: row.partition.split(","),
    "account": lambda row: [row.account],
    "qos": lambda row: [row.option("qos")],
    "wckey": lambda row: [row.option("wckey")],
    "nodelist": lambda row: row.nodes,
}


async def rows_of(cluster: AsyncCluster, chosen: list[Chosen], with_ended: bool) -> list[Row]:
    """In the order of the jobs. Without `with_ended`, tasks that have ended may be missing."""

    async def of_array(one: Chosen) -> list[Row]:
        try:
            processes = await _processes(cluster, one, with_ended)
        except Rejected as error:
            if error.code != Code.NOT_FOUND:
                raise
            return []
        return array_rows(one.view, processes, one.tasks, with_ended)

    arrays = iter(await for_each([one for one in chosen if one.view.array], of_array))
    return [
        row for one in chosen for row in (next(arrays) if one.view.array else [job_row(one.view)])
    ]


async def _processes(cluster: AsyncCluster, chosen: Chosen, with_ended: bool) -> list[ProcessView]:
    view, wanted = chosen.view, chosen.tasks
    assert view.array is not None
    shown = {one.task for one in view.processes}
    if wanted and len(wanted) == 1 and view.job.isdecimal():
        return view.processes
    has_ended = view.array.succeeded or view.array.failed or view.array.cancelled
    if not wanted and len(shown) == view.array.running and not (with_ended and has_ended):
        return view.processes
    sent = [
        task
        async for task in cluster.job(view.job).tasks()
        if wanted is None or task.task in wanted
    ]
    if view.replicas == 1:
        return sent
    # A page has one process of each task, and so one of its nodes.
    asked = [task for task in sent if with_ended or task.ended is None]
    views = await for_each(asked, lambda task: cluster.ask(GetJob(view.job, task=task.task)))
    return [process for one in views for process in one.processes]
