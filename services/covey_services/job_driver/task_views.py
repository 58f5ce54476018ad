"""An array's tasks as callers see them."""

from collections.abc import Iterable, Sequence
from itertools import islice

from covey_schemas.indices import write_indices
from covey_schemas.jobs import WORKER, ArrayView, ListTasks, ProcessView
from covey_services.job_driver import launch, tasks
from covey_services.job_driver.state import Array, Job

_RUNNING_SHOWN = 100
_FAILURES_SHOWN = 20
_FAILED_NAMED = 1000


def view(job: Job, array: Array, position: int, rank: int | None = None) -> ProcessView:
    """A process of a task's latest try: by default the one that failed, or else rank 0."""
    ranks, end = tasks.width(job.spec), array.ends.get(position)
    ids = array.processes[position * ranks : (position + 1) * ranks]
    blamed = ids.index(end.id) if end else 0
    rank = blamed if rank is None else rank
    home = array.homes[array.home_of[position * ranks + rank]]
    code, state, pid, address = array.codes[position], "exited", None, None
    ports: list[int] = []
    is_dropped = position in array.cancelled or bool(job.outcome and position in array.again)
    if position in array.out:
        run = job.runs[array.out[position]]
        at = run.tasks.index(position) + rank
        pid, ports = run.pids.get(at), launch.own_ports(job.spec, run)[rank]
        state, address = "running" if pid else "starting", run.addresses.get(home.node)
        if at in run.exits:
            state, code = "exited", run.exits[at].exit_code
    elif (retry := array.again.get(position)) is not None:
        code = retry.code
        state = "exited" if is_dropped and code is not None else "waiting"
    if code and rank != blamed and position not in array.out:
        code, end = None, None
    return ProcessView(
        id=ids[rank],
        rank=rank,
        role=WORKER,
        node=home.node,
        address=address,
        pid=pid,
        state="lost" if end and end.cause == "lost" else state,
        exit_code=code,
        devices=home.devices,
        ports=ports,
        task=tasks.indices(job.spec)[position],
        attempt=array.attempts[position],
        message=(end.message or end.signal) if end else _note(array, position),
        cause=end.cause if end else "cancelled" if is_dropped else None,
        started=array.started.get(position) if state in ("running", "exited") else None,
        ended=array.ended.get(position)
        if position not in array.out and state != "waiting"
        else None,
    )


def _note(array: Array, position: int) -> str | None:
    return "it was cancelled" if position in array.cancelled else None


def _running(job: Job) -> list[int]:
    runs = job.runs.values()
    return sorted({run.tasks[at] for run in runs for at in run.pids if at not in run.exits})


def _was_sent(job: Job, array: Array, position: int) -> bool:
    return position < len(array.codes) and bool(tasks.first_process(job, array, position))


def processes(job: Job, array: Array, task: int | None) -> list[ProcessView]:
    """The processes of one task if it has had any, or else of some of those that run."""
    ranks = range(tasks.width(job.spec))
    if task is None:
        shown = _running(job)[: max(1, _RUNNING_SHOWN // len(ranks))]
    else:
        position = tasks.locate(job, task)[1]
        shown = [position] if _was_sent(job, array, position) else []
    return [view(job, array, position, rank) for position in shown for rank in ranks]


def page(job: Job, array: Array, query: ListTasks) -> list[ProcessView]:
    """One process of each of some tasks."""
    end = query.skip + query.limit
    every = array.failed if query.failed else range(len(array.codes))
    positions: Iterable[int] = every[query.skip : end]
    if array.cancelled:
        sent = (position for position in every if _was_sent(job, array, position))
        positions = islice(sent, min(query.skip, len(every)), min(end, len(every)))
    return [view(job, array, position) for position in positions]


def _waiting(job: Job, array: Array, running: list[int]) -> str:
    numbers = tasks.indices(job.spec)
    sent = sorted({*array.again, *array.out}.difference(running, array.cancelled))
    unsent = numbers.text_from(len(array.codes), array.cancelled)
    return ",".join(filter(None, (write_indices(map(numbers.__getitem__, sent)), unsent)))


def positions(job: Job, array: Array, which: str) -> Sequence[int]:
    """Of the tasks that have `failed`, that are `running`, or else of all that were sent out."""
    if which == "failed":
        return array.failed
    if which == "running":
        return _running(job)
    every = range(len(array.codes))
    return [one for one in every if _was_sent(job, array, one)] if array.cancelled else every


def summary(job: Job, array: Array, task: int | None = None) -> ArrayView:
    """How far the array has come."""
    numbers, running = tasks.indices(job.spec), _running(job)
    named = write_indices(numbers[position] for position in sorted(array.failed[:_FAILED_NAMED]))
    undone = len(numbers) - array.succeeded - len(array.failed) - len(running)
    cancelled = undone if job.outcome else len(array.cancelled.difference(running))
    alone = set(sorted(array.cancelled)[:_FAILED_NAMED])
    if task is not None and (asked := numbers.position(task)) in array.cancelled:
        alone.add(asked or 0)
    return ArrayView(
        total=len(numbers),
        succeeded=array.succeeded,
        failed=len(array.failed),
        running=len(running),
        waiting=undone - cancelled,
        cancelled=cancelled,
        retrying=0 if job.outcome else sum(one.delay > 0 for one in array.again.values()),
        cancelled_tasks=write_indices(numbers[position] for position in sorted(alone)),
        waiting_tasks="" if job.outcome else _waiting(job, array, running),
        failed_tasks=named + (",..." if len(array.failed) > _FAILED_NAMED else ""),
        failures=[view(job, array, position) for position in array.failed[:_FAILURES_SHOWN]],
    )
