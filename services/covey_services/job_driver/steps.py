"""The next steps of one job, read off its state.

Each yielded decision is applied before the generator resumes, so the state is always current.
"""

from typing import Any, TypeVar

import msgspec

from covey_schemas import wire
from covey_schemas.allocations import ReleaseAllocation, RequestAllocation
from covey_schemas.base import Command, Reason
from covey_schemas.jobs import (
    EXIT_CANCELLED,
    JobCancelled,
    JobEvent,
    JobFailed,
    JobRetrying,
    JobStarted,
    JobSucceeded,
)
from covey_schemas.ports import AcquirePorts, ReleasePorts
from covey_schemas.processes import StopProcesses
from covey_schemas.units import MOST_SECONDS, format_duration, seconds
from covey_services.core import Decisions, Emit, Send
from covey_services.job_driver import launch, verdicts
from covey_services.job_driver.state import Attempt, Job

E = TypeVar("E", bound=JobEvent)

_CANCELLED = Reason("cancelled", "it was cancelled")


def event(kind: type[E], job: Job, **fields: Any) -> E:
    """One of a job's events."""
    return kind(job.id, job.spec.name, job.spec.user, job.spec.labels, **fields)


def blockers(job: Job, jobs: dict[str, Job]) -> list[Job]:
    """The jobs named by `after` that have not succeeded. One that is forgotten had."""
    return [
        other
        for name, nonce in job.after.items()
        if (other := jobs.get(name)) and other.nonce == nonce
        if other.outcome is None or other.outcome.state != "succeeded"
    ]


def deadline(job: Job) -> float | None:
    """When the job needs attention even if no news comes."""
    attempt = job.attempts[-1]
    if job.outcome is not None or attempt.stopping is not None:
        return None
    if not attempt.requested:
        return attempt.not_before or None
    if attempt.started is not None and job.spec.time_limit is not None:
        return attempt.started.timestamp() + seconds(job.spec.time_limit)
    return None


def advance(job: Job, jobs: dict[str, Job], now: float) -> Decisions:
    """Yield all that the job needs now."""
    attempts = 0
    while job.outcome is None and attempts != len(job.attempts):
        attempts = len(job.attempts)
        attempt = job.attempts[-1]
        if attempt.launched and attempt.refusal is None:
            yield from _supervise(job, attempt, now)
        elif job.cancelling or attempt.refusal is not None:
            yield _conclude(job, attempt)
        elif attempt.slots is None:
            yield from _queue(job, attempt, jobs, now)
        else:
            yield from _launch(job, attempt)
    for attempt in job.attempts[-2:]:
        if job.outcome is not None or attempt is not job.attempts[-1]:
            yield from _release(job, attempt)


def _send(job: Job, attempt: Attempt, verb: str, data: Command, cause: str | None) -> Send:
    return Send(f"{job.holding(attempt)}-{verb}", job.id, data, cause)


def _queue(job: Job, attempt: Attempt, jobs: dict[str, Job], now: float) -> Decisions:
    if attempt.requested or now < attempt.not_before:
        return
    if blocking := blockers(job, jobs):
        for other in blocking:
            if other.outcome is not None:
                message = (
                    f"it was to run after job {other.id}, which ended as {other.outcome.state}"
                )
                reason = Reason("dependency_failed", message)
                ended = event(JobCancelled, job, attempt=1, exit_code=EXIT_CANCELLED, reason=reason)
                yield Emit(job.id, ended, other.step)
                break
        return
    spec, earlier = job.spec, job.attempts[:-1]
    limit = spec.time_limit
    request = RequestAllocation(
        allocation=job.holding(attempt),
        count=job.size,
        resources=spec.resources,
        per_node=spec.per_node,
        nodes=spec.nodes,
        racks=spec.racks,
        strict=spec.strict,
        runtime=spec.runtime,
        topology=spec.topology,
        priority=spec.priority,
        time_limit=None
        if limit is None
        else min(seconds(limit) + seconds(spec.grace), MOST_SECONDS),
        avoid=sorted({tried.failure.node for tried in earlier if tried.failure}),
        replaces=job.holding(earlier[-1]) if earlier and not earlier[-1].released else None,
        age=job.age,
        signature=wire.digest(msgspec.json.encode((spec.command, spec.cwd))),
    )
    yield _send(job, attempt, "allocate", request, job.step)


def _launch(job: Job, attempt: Attempt) -> Decisions:
    if attempt.ports is None and (needed := launch.ports_needed(job.spec, attempt.slots or [])):
        if not attempt.ports_requested:
            acquire = AcquirePorts(job.holding(attempt), needed)
            yield _send(job, attempt, "lease", acquire, attempt.news)
    else:
        yield _send(job, attempt, "start", launch.start_command(job, attempt), attempt.news)


def _supervise(job: Job, attempt: Attempt, now: float) -> Decisions:
    if attempt.started is None and len(attempt.pids) == job.size:
        yield Emit(job.id, event(JobStarted, job, attempt=attempt.number), attempt.news)
    if len(attempt.exits) == job.size:
        yield _conclude(job, attempt)
    elif attempt.stopping is None and (reason := _stop_reason(job, attempt, now)):
        running: dict[str, list[str]] = {}
        for rank, slot in enumerate(attempt.slots or ()):
            if rank not in attempt.exits:
                running.setdefault(slot.node, []).append(job.process(attempt, rank))
        cause = attempt.news if attempt.first_failed is not None else job.step
        yield _send(job, attempt, "stop", StopProcesses(running, reason=reason), cause)


def _stop_reason(job: Job, attempt: Attempt, now: float) -> Reason | None:
    if job.cancelling:
        return _CANCELLED
    if attempt.first_failed is not None:
        return verdicts.blame(job, attempt, attempt.first_failed).reason
    if (limit := deadline(job)) is not None and now >= limit:
        allowed = format_duration(seconds(job.spec.time_limit or 0))
        return Reason(verdicts.TIME_LIMIT, f"it ran past its time limit of {allowed}")
    return None


def _conclude(job: Job, attempt: Attempt) -> Emit:
    number = attempt.number
    data: JobEvent
    if job.cancelling:
        data = event(JobCancelled, job, attempt=number, exit_code=EXIT_CANCELLED, reason=_CANCELLED)
        return Emit(job.id, data, attempt.news if attempt.launched else job.step)
    verdict = verdicts.judge(job, attempt)
    if verdict is None:
        data = event(JobSucceeded, job, attempt=number, exit_code=0)
    else:
        why = {"reason": verdict.reason, "failure": verdict.failure}
        if (delay := verdicts.retry_delay(job, verdict)) is None:
            data = event(JobFailed, job, attempt=number, exit_code=verdict.exit_code, **why)
        else:
            data = event(JobRetrying, job, attempt=number + 1, delay=delay, **why)
    return Emit(job.id, data, attempt.news)


def _release(job: Job, attempt: Attempt) -> Decisions:
    if attempt.requested and not attempt.released:
        yield _send(job, attempt, "free", ReleaseAllocation(job.holding(attempt)), job.step)
    if attempt.ports_requested and not attempt.ports_released:
        yield _send(job, attempt, "unlease", ReleasePorts(job.holding(attempt)), job.step)
