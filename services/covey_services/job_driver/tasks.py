"""An array's tasks: how they follow the log, and how callers see them.

The driver's own commands send a task out, and a node's news brings it back. One always follows the
other for any one task, so the two never race for a field.
"""

from collections import Counter

from msgspec import structs

from covey_schemas.base import Reason
from covey_schemas.errors import EXIT_COVEY, Code, Rejected
from covey_schemas.indices import Indices, accepted_indices, write_indices
from covey_schemas.jobs import WORKER, ArrayView, ProcessView, SubmitJob
from covey_schemas.processes import Exit
from covey_services.job_driver import endings
from covey_services.job_driver.state import Array, Job, Retry, Run

FAILURES_KEPT = 1000
"""So many failed tasks keep their signal and message. All keep their exit code."""

_RUNNING_SHOWN = 100
_FAILURES_SHOWN = 20
_FAILED_NAMED = 1000


def numbers(spec: SubmitJob) -> str:
    """The numbers of an array's tasks, as ranges."""
    return spec.array or f"0-{len(spec.lines) - 1}"


def indices(spec: SubmitJob) -> Indices:
    """The numbers of an array's tasks."""
    return accepted_indices(numbers(spec))


def sent_out(array: Array, run: Run) -> None:
    """Fold the driver's launch of some tasks."""
    (slot,) = run.slots
    key = " ".join([slot.node, *(f"{one.type}:{one.id}" for one in slot.devices)])
    if (home := array.home_numbers.setdefault(key, len(array.homes))) == len(array.homes):
        array.homes.append(slot)
    for position, process in zip(run.tasks, run.processes, strict=True):
        if position == len(array.codes):
            array.codes.append(None)
            array.attempts.append(1)
            array.processes.append(process)
            array.home_of.append(home)
        else:
            del array.again[position]
            array.processes[position], array.home_of[position] = process, home
        array.out[position] = run.id


def came_back(spec: SubmitJob, array: Array, run: Run, index: int, end: Exit) -> None:
    """Fold a task's end: it has succeeded, has failed for good, or is to be sent out again."""
    position, node = run.tasks[index], run.node(index)
    del array.out[position]
    if end.cause == "stopped":
        array.again[position] = Retry(end.exit_code if index in run.pids else None)
        return
    losses, failed_on = array.losses.pop(position, 0), array.failed_on.pop(position, None)
    preemptions = array.preemptions.pop(position, 0)
    if endings.succeeded(end):
        array.codes[position] = 0
        array.succeeded += 1
        return
    retries = array.attempts[position] - 1 - losses - preemptions
    spent = Counter({endings.RETRIES: retries, endings.NODE_RETRIES: losses})
    ending, own = endings.of_process(None, node, end).code, end.exit_code or EXIT_COVEY
    delay = endings.spend(spec, spent, ending, end.exit_code)
    code = own if end.cause == "lost" else endings.exit_code(ending, own)
    if delay is None:
        _fail(array, position, code, end)
        return
    array.attempts[position] += 1
    array.again[position] = Retry(code, delay)
    if failed_on := node if endings.is_own(ending) else failed_on:
        array.failed_on[position] = failed_on
    if spent[endings.NODE_RETRIES]:
        array.losses[position] = spent[endings.NODE_RETRIES]
    if preemptions:
        array.preemptions[position] = preemptions


def _fail(array: Array, position: int, code: int, end: Exit) -> None:
    array.codes[position] = code
    array.failed.append(position)
    if len(array.ends) < FAILURES_KEPT:
        array.ends[position] = end


def gave_up(array: Array, run: Run, index: int, reason: Reason) -> None:
    """Fold the end of a task that the driver stopped for good."""
    position = run.tasks[index]
    for counts in (array.out, array.losses, array.preemptions, array.failed_on):
        counts.pop(position, None)
    end = structs.replace(run.exits[index], cause=reason.code, message=reason.message)
    _fail(array, position, endings.exit_code(reason.code), end)


def made_way(job: Job, array: Array, run: Run, index: int, reason: Reason) -> None:
    """Fold the end of a task that was pre-empted. If it had started, its next try is an attempt."""
    position, code = run.tasks[index], run.exits[index].exit_code
    del array.out[position]
    if index not in run.pids:
        array.again[position] = Retry(None)
        return
    array.again[position] = Retry(EXIT_COVEY if code is None else code)
    array.attempts[position] += 1
    array.preemptions[position] = array.preemptions.get(position, 0) + 1
    job.note_preemption(reason)


def unfinished(spec: SubmitJob, array: Array) -> str:
    """The tasks that have not succeeded, as ranges."""
    tasks = indices(spec)
    tried = write_indices(tasks[at] for at, code in enumerate(array.codes) if code != 0)
    return ",".join(filter(None, (tried, tasks.text_from(len(array.codes)))))


def view(job: Job, array: Array, position: int) -> ProcessView:
    """The latest process of a task that has been sent out."""
    home = array.homes[array.home_of[position]]
    code, end = array.codes[position], array.ends.get(position)
    state, pid, ports = "lost" if end and end.cause == "lost" else "exited", None, []
    if position in array.out:
        run = job.runs[array.out[position]]
        pid, ports = run.pids.get(run.tasks.index(position)), run.ports.get(home.node, [])
        state = "running" if pid else "starting"
    elif (retry := array.again.get(position)) is not None:
        code = retry.code
        state = "waiting" if job.outcome is None or code is None else "exited"
    return ProcessView(
        id=array.processes[position],
        rank=0,
        role=WORKER,
        node=home.node,
        address=None,
        pid=pid,
        state=state,
        exit_code=code,
        devices=home.devices,
        ports=ports,
        task=indices(job.spec)[position],
        attempt=array.attempts[position],
        message=(end.message or end.signal) if end else None,
    )


def _running(job: Job) -> list[int]:
    runs = job.runs.values()
    return sorted(run.tasks[index] for run in runs for index in run.pids if index not in run.exits)


def processes(job: Job, array: Array, task: int | None) -> list[ProcessView]:
    """The process of one task if it has had one, or else some of those that run."""
    if task is None:
        return [view(job, array, position) for position in _running(job)[:_RUNNING_SHOWN]]
    if (position := indices(job.spec).position(task)) is None:
        tasks = indices(job.spec).text_from(0)
        raise Rejected(Code.NOT_FOUND, f"job {job.id} has no task {task}: it has {tasks:.100}.")
    return [view(job, array, position)] if position < len(array.codes) else []


def summary(job: Job, array: Array) -> ArrayView:
    """How far the array has come."""
    tasks, running = indices(job.spec), len(_running(job))
    named = write_indices(tasks[position] for position in sorted(array.failed[:_FAILED_NAMED]))
    undone = len(tasks) - array.succeeded - len(array.failed) - running
    return ArrayView(
        total=len(tasks),
        succeeded=array.succeeded,
        failed=len(array.failed),
        running=running,
        waiting=0 if job.outcome else undone,
        cancelled=undone if job.outcome else 0,
        failed_tasks=named + (",..." if len(array.failed) > _FAILED_NAMED else ""),
        failures=[view(job, array, position) for position in array.failed[:_FAILURES_SHOWN]],
    )
