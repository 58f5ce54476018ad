"""Why an attempt failed, and whether the job gets another."""

from msgspec import Struct

from covey_schemas.base import Reason
from covey_schemas.errors import Code
from covey_schemas.jobs import EXIT_COVEY, EXIT_TIME_LIMIT, Failure
from covey_schemas.processes import Exit
from covey_services.job_driver.state import Attempt, Job

TIME_LIMIT = "time_limit"
NODE_LOST = "node_lost"
NOT_STARTED = "not_started"

_MOST_FALSE_STARTS = 10
_LONGEST_DELAY = 60
_PASSING = (Code.NODE_UNAVAILABLE, Code.EXHAUSTED)


class Verdict(Struct, frozen=True):
    """A failed attempt."""

    reason: Reason
    exit_code: int
    failure: Failure | None = None


def is_failure(end: Exit) -> bool:
    """Whether a process's end dooms its attempt."""
    return end.cause != "stopped" and (end.exit_code != 0 or end.cause != "exit")


def judge(job: Job, attempt: Attempt) -> Verdict | None:
    """The verdict on an attempt that has nothing left running. None if it succeeded."""
    if (refusal := attempt.refusal) is not None:
        code = NOT_STARTED if refusal.code in _PASSING else refusal.code
        return Verdict(Reason(code, refusal.message), EXIT_COVEY)
    ends = attempt.exits
    if all(end.cause == "exit" and end.exit_code == 0 for end in ends.values()):
        return None
    if attempt.stopping is not None and attempt.stopping.code == TIME_LIMIT:
        return Verdict(attempt.stopping, EXIT_TIME_LIMIT)
    # A lost node is noticed long after its peers have crashed for want of it.
    lost = next((rank for rank, end in ends.items() if end.cause == "lost"), None)
    rank = lost if lost is not None else attempt.first_failed
    if rank is None:
        rank = next(rank for rank, end in ends.items() if end.cause == "stopped")
    return blame(job, attempt, rank)


def blame(job: Job, attempt: Attempt, rank: int) -> Verdict:
    """The verdict that names one process."""
    end, node = attempt.exits[rank], (attempt.slots or [])[rank].node
    who = f"rank {rank} on {node}" if job.size > 1 else f"the process on {node}"
    failure = Failure(rank, node, end.id, end.exit_code, end.signal)
    detail = f": {end.message}" if end.message else ""
    if end.cause in ("lost", "stopped"):
        return Verdict(Reason(NODE_LOST, f"{who} was lost{detail}"), EXIT_COVEY, failure)
    if end.cause == "oom":
        reason = Reason("oom", f"{who} ran out of memory{detail}")
    elif end.cause == "start_failed":
        prefix = f"rank {rank} could not start" if job.size > 1 else "it could not start"
        reason = Reason("start_failed", prefix + detail)
    elif end.signal:
        reason = Reason("exit", f"{who} was killed by {end.signal}")
    else:
        reason = Reason("exit", f"{who} exited with code {end.exit_code}")
    return Verdict(reason, end.exit_code or EXIT_COVEY, failure)


def retry_delay(job: Job, verdict: Verdict) -> float | None:
    """Seconds until the next attempt: none at first, then 1, 2, 4 and so on. None for no retry."""
    codes = [attempt.reason.code for attempt in job.attempts if attempt.reason]
    codes.append(verdict.reason.code)
    false_starts, losses = codes.count(NOT_STARTED), codes.count(NODE_LOST)
    spent = len(codes) - false_starts - min(losses, job.spec.node_retries)
    if verdict.reason.code == NOT_STARTED:
        allowed, so_far = false_starts <= _MOST_FALSE_STARTS, false_starts
    elif verdict.failure is None:
        return None
    elif verdict.reason.code == NODE_LOST and losses <= job.spec.node_retries:
        return 0
    else:
        allowed, so_far = spent <= job.spec.retries, spent
    if not allowed:
        return None
    return 0 if so_far == 1 else min(1 << min(so_far - 2, 16), _LONGEST_DELAY)
