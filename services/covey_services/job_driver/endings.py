"""Why a run stopped, and whether it runs again: one table for gangs and for an array's tasks."""

from collections import Counter
from collections.abc import Container
from typing import NamedTuple

from msgspec import structs

from covey_schemas.base import Reason
from covey_schemas.errors import EXIT_COVEY, Code
from covey_schemas.jobs import (
    EXIT_TIME_LIMIT,
    FINISHED,
    IDLE_GPU,
    PREEMPTED,
    REQUEUED,
    RESIZED,
    Failure,
    SubmitJob,
)
from covey_schemas.processes import Exit
from covey_schemas.stalls import STALLED
from covey_schemas.units import format_duration, plural
from covey_schemas.usage import GpusIdle
from covey_services.job_driver.state import Run

TIME_LIMIT = "time_limit"
NODE_LOST = "node_lost"
NOT_STARTED = "not_started"
DATA_MOVED = "data_moved"
CANCELLED = Reason("cancelled", "it was cancelled")
REQUEUING = Reason(REQUEUED, "it was requeued")

RETRIES, NODE_RETRIES, TIME_RETRIES, NOTHING = "retries", "node_retries", "time_retries", "nothing"
FREE_RETRIES = 10
"""The size of a budget that is no option of the job."""
REQUEUE_SECONDS = 1
"""A job that requeues itself at once starts only so often."""
_LONGEST_PAUSE = 60


class Ending(NamedTuple):
    """The budget that running again spends, if it may, and the exit code if not the process's."""

    spends: str | None
    exit_code: int | None = None


ENDINGS = {
    "exit": Ending(RETRIES),
    "oom": Ending(RETRIES),
    "disk_full": Ending(RETRIES),
    "start_failed": Ending(RETRIES),
    STALLED: Ending(RETRIES, EXIT_TIME_LIMIT),
    NODE_LOST: Ending(NODE_RETRIES, EXIT_COVEY),
    NOT_STARTED: Ending(NOT_STARTED, EXIT_COVEY),
    DATA_MOVED: Ending(DATA_MOVED, EXIT_COVEY),
    PREEMPTED: Ending(NOTHING, EXIT_COVEY),
    REQUEUED: Ending(NOTHING, EXIT_COVEY),
    RESIZED: Ending(NOTHING, EXIT_COVEY),
    TIME_LIMIT: Ending(TIME_RETRIES, EXIT_TIME_LIMIT),
}
"""By the code of the reason. Any other is final."""
_FINAL = Ending(None, EXIT_COVEY)


class Verdict(NamedTuple):
    """Why a job's attempt has failed, and the pause before the next if there is one."""

    reason: Reason
    exit_code: int = EXIT_COVEY
    failure: Failure | None = None
    delay: float | None = None


def spend(spec: SubmitJob, spent: Counter[str], code: str, exit_code: int | None) -> float | None:
    """Add an ending to what was `spent`. Return the pause before it runs again, if it does."""
    budget = ENDINGS.get(code, _FINAL).spends
    if budget is None or (code == "exit" and exit_code in spec.fatal_codes):
        return None
    if budget == NOTHING:
        return 0
    if budget == TIME_RETRIES:
        spent[budget] += 1
        return 0 if spent[budget] <= spec.time_retries else None
    if budget == NODE_RETRIES and spent[budget] < spec.node_retries:
        spent[budget] += 1
        return 0
    budget = RETRIES if budget == NODE_RETRIES else budget
    spent[budget] += 1
    allowed = spec.retries if budget == RETRIES else FREE_RETRIES
    return pause(spent[budget]) if spent[budget] <= allowed else None


def is_free(spec: SubmitJob, code: str) -> bool:
    """Whether any number of such endings may be followed by another attempt."""
    return spec.keep_up or ENDINGS.get(code, _FINAL).spends == NOTHING


def keep_up(
    spec: SubmitJob, code: str, exit_code: int | None, ran: float, paused: float
) -> float | None:
    """Like `spend`, for work that is kept up, and `ran` so long after it had `paused`."""
    budget = NOTHING if code == FINISHED else ENDINGS.get(code, _FINAL).spends
    if budget is None or (code == "exit" and exit_code in spec.fatal_codes):
        return None
    if ran >= _LONGEST_PAUSE or code in (PREEMPTED, NODE_LOST, RESIZED):
        return 0
    return 1 if code in (REQUEUED, TIME_LIMIT) else min(max(1, 2 * paused), _LONGEST_PAUSE)


def as_warned(spec: SubmitJob, end: Exit) -> Exit:
    """With time retries, a program that gives up on its warning has met its time limit."""
    gave_up = end.warned and end.cause == "exit" and end.exit_code not in (0, *spec.fatal_codes)
    return structs.replace(end, cause=TIME_LIMIT) if gave_up and spec.time_retries else end


def culprit(run: Run, fatal: Container[int]) -> int | None:
    """The rank to blame, unless all have succeeded.

    Peers crash for want of a rank that was stopped or lost, and are often heard of first.
    """
    ends = run.exits
    ranks = (
        *(rank for rank, end in ends.items() if end.cause == TIME_LIMIT),
        *(rank for rank, end in ends.items() if end.cause == "exit" and end.exit_code in fatal),
        *(rank for rank, end in ends.items() if end.cause == "lost"),
        *([] if run.first_failed is None else [run.first_failed]),
        *(rank for rank, end in ends.items() if end.cause == "stopped"),
    )
    return next(iter(ranks), None)


def is_own(code: str) -> bool:
    """Whether it failed on a node that is still there, so that another may do better."""
    return ENDINGS.get(code, _FINAL).spends == RETRIES


def pause(failures: int) -> float:
    """No time after the first failure, then 1, 2, 4 and so on seconds."""
    return 0 if failures == 1 else min(1 << min(failures - 2, 16), _LONGEST_PAUSE)


def exit_code(code: str, own: int | None = None) -> int:
    """What an ending exits with, where the process exited with `own`."""
    return ENDINGS.get(code, _FINAL).exit_code or own or EXIT_COVEY


def of_refusal(refusal: Reason) -> Reason:
    """The ending when a holding is refused. Some refusals pass, and are worth another try."""
    passing = refusal.code in (Code.NODE_UNAVAILABLE, Code.EXHAUSTED, Code.WITHDRAWN)
    return Reason(NOT_STARTED, refusal.message) if passing else refusal


def of_idleness(idle: GpusIdle) -> Reason:
    """The warning, or the ending, when held GPUs do nothing."""
    count, nodes = sum(map(len, idle.gpus.values())), list(idle.gpus)
    where = nodes[0] if len(nodes) == 1 else plural(len(nodes), "node")
    span = format_duration(idle.seconds)
    message = f"it held {plural(count, 'GPU')} on {where} with no load for {span}"
    return Reason(IDLE_GPU, message + ", the cluster's idle-gpu-stop" * idle.stop)


def of_process(subject: str | None, node: str, end: Exit) -> Reason:
    """The ending of a process that has not succeeded. A job's only one needs no `subject`."""
    who = f"{subject or 'the process'} on {node}"
    detail = f": {end.message}" if end.message else ""
    if end.cause in ("lost", "stopped"):
        return Reason(NODE_LOST, f"{who} was lost{detail}")
    if end.cause == "oom":
        return Reason("oom", f"{who} ran out of memory{detail}")
    if end.cause in ("disk_full", IDLE_GPU, STALLED):
        return Reason(end.cause, f"{who} was stopped{detail}")
    if end.cause == TIME_LIMIT:
        return Reason(TIME_LIMIT, f"{who} ran past its time limit")
    if end.cause == "start_failed":
        # The message names the node.
        return Reason("start_failed", f"{subject or 'it'} could not start{detail}")
    how = f"was killed by {end.signal}" if end.signal else f"exited with code {end.exit_code}"
    return Reason("exit", f"{who} {how}")


def succeeded(end: Exit | None) -> bool:
    """Whether a process has ended well."""
    return end is not None and end.cause == "exit" and end.exit_code == 0


def was_cut_short(end: Exit) -> bool:
    """Whether a process that the driver stops had not ended already, whatever its exit code."""
    return end.cause in ("stopped", "lost")


def is_failure(end: Exit) -> bool:
    """Whether a process has ended badly, and not because the driver stopped it."""
    return end.cause != "stopped" and not succeeded(end)
