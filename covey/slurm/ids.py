"""Slurm's ids of jobs: `8`, a task `8_3`, or that task's own number."""

import os
from typing import NamedTuple

from covey.client.cluster import AsyncCluster
from covey.slurm.record import ARRAYS
from covey_schemas.base import is_name
from covey_schemas.errors import Code, Rejected
from covey_schemas.indices import accepted_indices
from covey_schemas.jobs import GetJob, JobView


class Target(NamedTuple):
    """A job, or one task of it. Then the view has that task's processes."""

    view: JobView
    task: int | None = None

    @property
    def number(self) -> str:
        """Its SLURM_JOB_ID."""
        if self.task is None or not self.view.spec.get("task_ids"):
            return self.view.job
        position = accepted_indices(self.view.spec["array"]).position(self.task)
        return str(int(self.view.job) + 1 + (position or 0))


async def find(cluster: AsyncCluster, word: str) -> Target | None:
    """None if there is no such job or task."""
    job, _, task = word.rpartition("_")
    if job.isdecimal() and task.isdecimal():
        return await _get(cluster, job, int(task))
    if found := await _get(cluster, word, None):
        return found
    if not (word.isdecimal() and is_name(word)):
        return None
    # A task mostly asks about itself, which spares the search.
    own = await _get(cluster, os.environ.get("COVEY_JOB", ""), None)
    if own and (number := task_with(own.view, int(word))) is not None:
        return await _get(cluster, own.view.job, number)
    for view in await cluster.jobs(labels=ARRAYS):
        if (number := task_with(view, int(word))) is not None:
            return await _get(cluster, view.job, number)
    return None


def task_with(view: JobView, number: int) -> int | None:
    """The task of this job that has `number` as its own id."""
    if not view.spec.get("task_ids"):
        return None
    tasks, position = accepted_indices(view.spec["array"]), number - int(view.job) - 1
    return tasks[position] if 0 <= position < len(tasks) else None


async def _get(cluster: AsyncCluster, job: str, task: int | None) -> Target | None:
    if not is_name(job) or (task or 0) >= 1 << 63:
        return None
    try:
        return Target(await cluster.ask(GetJob(job, task=task)), task)
    except Rejected as error:
        if error.code not in (Code.NOT_FOUND, Code.INVALID):
            raise
        return None
