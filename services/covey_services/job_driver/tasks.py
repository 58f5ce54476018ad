"""How an array's tasks follow the log.

The driver's own commands send a task out, and a node's news brings it back. One always follows the
other for any one task, so the two never race for a field.
"""

from collections import Counter

from msgspec import structs

from covey_schemas.base import Reason
from covey_schemas.errors import EXIT_COVEY, Code, Rejected
from covey_schemas.indices import Indices, accepted_indices, write_indices
from covey_schemas.jobs import FINISHED, PREEMPTED, SubmitJob
from covey_schemas.processes import Exit
from covey_schemas.resources import Slot
from covey_services.job_driver import endings
from covey_services.job_driver.state import Array, Job, Retry, Run

FAILURES_KEPT = 1000
"""So many failed tasks keep their signal and message. All keep their exit code."""

_UNSENT = Retry(None)


def numbers(spec: SubmitJob) -> str:
    """The numbers of an array's tasks, as ranges."""
    return spec.array or f"0-{len(spec.lines) - 1}"


def indices(spec: SubmitJob) -> Indices:
    """The numbers of an array's tasks."""
    return accepted_indices(numbers(spec))


def width(spec: SubmitJob) -> int:
    """How many processes each task has."""
    return spec.replicas or 1


def locate(job: Job, task: int) -> tuple[Array, int]:
    """A job's array, and the position of one of its tasks. Raises Rejected."""
    if job.array is None:
        raise Rejected(Code.INVALID, f"job {job.id} is not an array, so it has no tasks.")
    if (position := indices(job.spec).position(task)) is None:
        tasks = indices(job.spec).text_from(0)
        raise Rejected(Code.NOT_FOUND, f"job {job.id} has no task {task}: it has {tasks:.100}.")
    return job.array, position


def first_process(job: Job, array: Array, position: int) -> str:
    """The id of rank 0 in a task's latest try. It is empty if the task was passed over."""
    return array.processes[position * width(job.spec)]


def sent_out(array: Array, run: Run) -> None:
    """Fold the driver's launch of some tasks. It passes over those that are cancelled."""
    homes, ranks = [_home(array, slot) for slot in run.slots], len(run.slots)
    for index in range(0, len(run.tasks), ranks):
        position = run.tasks[index]
        for unsent in range(len(array.codes), position + 1):
            array.codes.append(None)
            array.attempts.append(1)
            array.processes += [""] * ranks
            array.home_of += homes
            array.again[unsent] = _UNSENT
        del array.again[position]
        own = slice(position * ranks, (position + 1) * ranks)
        array.processes[own], array.home_of[own] = run.processes[index : index + ranks], homes
        array.out[position] = run.id


def _home(array: Array, slot: Slot) -> int:
    key = " ".join([slot.node, *(f"{one.type}:{one.id}" for one in slot.devices)])
    if (home := array.home_numbers.setdefault(key, len(array.homes))) == len(array.homes):
        array.homes.append(slot)
    return home


def ended(job: Job, array: Array, run: Run, index: int, evicted: Reason | None) -> None:
    """Fold a task's end, as its process `index` has it. It may have been stopped as `evicted`."""
    position, end, started = run.tasks[index], run.exits[index], index in run.pids
    del array.out[position]
    if job.spec.replicas:
        array.ended[position] = end.time
    requeued = position in array.requeued
    array.requeued.discard(position)
    if evicted is not None and evicted.code == PREEMPTED:
        _set_aside(array, position, end, started, array.preemptions)
        if started:
            job.note_preemption(evicted)
    elif evicted is not None and started:
        stopped = structs.replace(end, cause=evicted.code, message=evicted.message)
        _settle(array, position, endings.exit_code(evicted.code), stopped)
    elif requeued:
        _set_aside(array, position, end, started, array.restarts, endings.REQUEUE_SECONDS)
    elif end.cause == "stopped":
        array.again[position] = Retry(end.exit_code if started else None)
    elif endings.succeeded(end) and not job.spec.keep_up:
        _settle(array, position, 0, end)
    else:
        _judge(job.spec, array, run, index)


def _set_aside(
    array: Array, position: int, end: Exit, started: bool, count: dict[int, int], delay: float = 0
) -> None:
    """It runs again and spends no retry. If it had started, its next try is another attempt."""
    code = EXIT_COVEY if end.exit_code is None else end.exit_code
    array.again[position] = Retry(code, delay) if started else _UNSENT
    if started:
        array.attempts[position] += 1
        count[position] = count.get(position, 0) + 1


def _judge(spec: SubmitJob, array: Array, run: Run, index: int) -> None:
    """It has failed for good, or is to be sent out again."""
    position, node, end = run.tasks[index], run.node(index), run.exits[index]
    ending, own = endings.of_process(None, node, end).code, end.exit_code or EXIT_COVEY
    code = own if end.cause == "lost" else endings.exit_code(ending, own)
    if spec.keep_up:
        ending, code = (FINISHED, 0) if endings.succeeded(end) else (ending, code)
        ran = end.time.timestamp() - run.began if run.began else 0
        delay = endings.keep_up(spec, ending, end.exit_code, ran, array.pauses.get(position, 0))
        array.pauses[position] = delay or 0
    else:
        delay = _spend(spec, array, position, ending, end)
    if delay is None:
        _settle(array, position, code, end)
        return
    array.attempts[position] += 1
    array.again[position] = Retry(code, delay)
    if endings.is_own(ending):
        array.failed_on[position] = node


def _spend(spec: SubmitJob, array: Array, position: int, ending: str, end: Exit) -> float | None:
    counts = {endings.NODE_RETRIES: array.losses, endings.TIME_RETRIES: array.timeouts}
    spent = Counter({budget: count.get(position, 0) for budget, count in counts.items()})
    free = array.preemptions.get(position, 0) + array.restarts.get(position, 0)
    spent[endings.RETRIES] = array.attempts[position] - 1 - spent.total() - free
    delay = endings.spend(spec, spent, ending, end.exit_code)
    for budget, count in counts.items():
        if spent[budget]:
            count[position] = spent[budget]
    return delay


def _settle(array: Array, position: int, code: int, end: Exit) -> None:
    array.codes[position] = code
    array.cancelled.discard(position)
    if array.attempts[position] > 1 or array.pauses or array.timeouts:
        counts = array.losses, array.preemptions, array.timeouts, array.restarts
        for notes in (*counts, array.pauses, array.failed_on):
            notes.pop(position, None)
    if not code:
        array.succeeded += 1
        return
    array.failed.append(position)
    if len(array.ends) < FAILURES_KEPT:
        array.ends[position] = end


def unfinished(spec: SubmitJob, array: Array) -> str:
    """The tasks that have not succeeded, as ranges."""
    tasks = indices(spec)
    tried = write_indices(tasks[at] for at, code in enumerate(array.codes) if code != 0)
    return ",".join(filter(None, (tried, tasks.text_from(len(array.codes)))))
