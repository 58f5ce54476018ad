"""Jobs as callers see them."""

from datetime import datetime, timedelta
from operator import attrgetter
from typing import Any

import msgspec

from covey_schemas.base import Reason
from covey_schemas.errors import Code, Rejected
from covey_schemas.jobs import AttemptView, JobState, JobView, ListJobs, ProcessView, SubmitJob
from covey_schemas.lenient import accepted
from covey_schemas.resources import GPU, Slot
from covey_schemas.units import format_duration, seconds
from covey_services.job_driver import dependencies, launch, ownership, roles, task_views, tasks
from covey_services.job_driver.state import ATTEMPTS_SHOWN, Attempt, Job

_REPLY_BYTES = 8 << 20
_WITHHELD = ("env", "sealed_env", "lines", "bundle")
_OPTIONS = [name for name in SubmitJob.__struct_fields__ if name not in _WITHHELD]
_IN_VIEW = frozenset(_OPTIONS).intersection(JobView.__struct_fields__) - {
    "nodes",
    "array",
    "replicas",
}
_options_of = attrgetter(*_OPTIONS)
with accepted():
    _DEFAULTS = _options_of(SubmitJob())


def state_of(job: Job) -> JobState:
    """The job's state."""
    if job.outcome is not None:
        return job.outcome.state
    return "waiting" if job.attempts[-1].started is None else "running"


def view(
    job: Job,
    jobs: dict[str, Job],
    number: int | None = None,
    task: int | None = None,
    listed: bool = False,
) -> JobView:
    """A job, with the processes of its latest attempt or of attempt `number`."""
    latest, spec, outcome = job.attempts[-1], job.spec, job.outcome
    if number is not None and number > latest.number:
        message = f"job {job.id} has no attempt {number}: its latest is {latest.number}."
        raise Rejected(Code.NOT_FOUND, message)
    if job.array is not None:
        processes = task_views.processes(job, job.array, task)
    elif task is None:
        processes = _processes(job, _attempt(job, number or latest.number))
    else:
        raise Rejected(Code.INVALID, f"job {job.id} is not an array, so it has no tasks.")
    parts = roles.parts(spec, latest.resolved)
    phase, reason = _phase(job, latest, jobs)
    return JobView(
        job=job.id,
        name=spec.name,
        user=spec.user,
        state=state_of(job),
        phase=phase,
        attempt=latest.number,
        exit_code=outcome.exit_code if outcome else None,
        reason=reason,
        failure=outcome.failure if outcome else None,
        command=spec.command or next(role.command or [] for role in spec.roles.values()),
        replicas=sum(part.copies for part in parts),
        resources=msgspec.structs.asdict(spec.resources),
        priority=spec.priority,
        labels=spec.labels,
        cwd=spec.cwd,
        submitted=job.submitted,
        started=latest.started,
        ended=outcome.time if outcome else None,
        revision=job.revision,
        verified=job.verified,
        preemptible=spec.preemptible,
        preemptions=job.preemptions,
        last_preemption=job.last_preemption,
        warning=None
        if outcome
        else next((h.warning for h in job.holdings.values() if h.warning), None),
        spec=options(spec, listed),
        nodes=nodes_of(job),
        gpus=_gpus(job, parts),
        deadline=_deadline(job),
        resizes=job.resizes,
        ran_before=round(latest.used, 3),
        stalls=[] if listed else job.stalls,
        processes=processes,
        array=task_views.summary(job, job.array, task) if job.array else None,
        earlier=[
            AttemptView(
                attempt.number,
                attempt.reason,
                attempt.failure,
                len(attempt.run.processes) if attempt.run else 0,
            )
            for attempt in job.attempts[-ATTEMPTS_SHOWN - 1 : -1]
            if attempt.reason is not None
        ],
    )


def options(spec: SubmitJob, listed: bool) -> dict[str, Any]:
    """A job's options as callers see them. A listing has only those that tell anything new."""
    values = _options_of(spec)
    if listed:
        given = zip(_OPTIONS, values, _DEFAULTS, strict=True)
        shown = {k: value for k, value, usual in given if value != usual and k not in _IN_VIEW}
    else:
        shown = dict(zip(_OPTIONS, values, strict=True))
        shown["resources"] = msgspec.structs.asdict(spec.resources)
    if spec.roles:
        shown["roles"] = msgspec.to_builtins(spec.roles)
    if spec.lines:
        shown["array"] = tasks.numbers(spec)
    durations = (name for name in ("grace", "time_limit", "stall") if shown.get(name) is not None)
    return shown | {name: seconds(shown[name]) for name in durations}


def _slots(job: Job) -> list[Slot]:
    return [slot for held in job.holdings.values() if not held.freed for slot in held.slots]


def nodes_of(job: Job) -> list[str]:
    """Where a job holds slots, or else where one that has ended last ran."""
    slots = _slots(job)
    if job.outcome is not None:
        run = job.attempts[-1].run
        slots = job.array.homes if job.array else run.slots if run else []
    return list(dict.fromkeys(slot.node for slot in slots))


def _gpus(job: Job, parts: list[roles.Part]) -> float:
    if slots := _slots(job):
        return round(sum(one.share for slot in slots for one in slot.devices if one.type == GPU), 6)
    return round(sum(part.copies * part.resources.gpus for part in parts), 6)


def _deadline(job: Job) -> datetime | None:
    started, limit = job.attempts[-1].started, job.time_limit
    if job.outcome or job.array or started is None or limit is None:
        return None
    return started + timedelta(seconds=seconds(limit))


def _matches(job: Job, query: ListJobs, after: Job | None) -> bool:
    spec = job.spec
    return (
        (not query.states or state_of(job) in query.states)
        # The wall clock can step back, so an older job can have a later time.
        and not (query.since and job.submitted < query.since)
        and query.user in (None, spec.user)
        and query.name in (None, spec.name)
        and query.labels.items() <= spec.labels.items()
        and (query.after is None or bool(after and job.after.get(after.id) == after.nonce))
        and (query.node is None or query.node in nodes_of(job))
    )


def _attempt(job: Job, number: int) -> Attempt:
    for attempt in reversed(job.attempts):
        if attempt.number == number:
            return attempt
    raise Rejected(
        Code.NOT_FOUND,
        f"attempt {number} of job {job.id} was over {ATTEMPTS_SHOWN} attempts ago, and is "
        f"forgotten. `covey replay --job {job.id}` tells of it, and --output keeps all output.",
    )


def listing(query: ListJobs, jobs: dict[str, Job]) -> list[JobView]:
    """The newest matching jobs that fit in one reply, oldest first."""
    newest_first = reversed(jobs.values())
    if query.before is not None:
        next((job for job in newest_first if job.id == query.before), None)
    views: list[JobView] = []
    room = _REPLY_BYTES
    for job in newest_first:
        if len(views) == query.limit:
            break
        if _matches(job, query, jobs.get(query.after or "")):
            shown = view(job, jobs, listed=True)
            room -= len(msgspec.json.encode(shown))
            if room < 0 and views:
                break
            views.append(shown)
    return views[::-1]


def _phase(job: Job, attempt: Attempt, jobs: dict[str, Job]) -> tuple[str, Reason | None]:
    if job.outcome is not None:
        return "ended", job.outcome.reason
    if job.stuck:
        phase = "running" if attempt.stopping is None else "stopping"
        return phase, Reason("stuck", next(iter(job.stuck.values())))
    if attempt.stopping is not None:
        return "stopping", attempt.stopping
    if job.spec.hold and not job.runs:
        who = "an admin" if job.held_by_another else f"`covey release {job.id}`"
        return "held", Reason("held", f"it is held, until {who} lets it start")
    if attempt.started is not None:
        return "running", None
    first = next(iter(job.holdings), None) if job.array else attempt.holding
    if (holding := job.holdings.get(first or "")) is not None:
        if holding.slots:
            return "starting", None
        if holding.waiting is not None:
            return "queued", holding.waiting
    if job.array is not None and (refusal := job.array.refusal) is not None:
        return "backoff", Reason("backoff", f"it pauses after: {refusal.message}")
    if attempt.holding is None and attempt.not_before:
        before = job.attempts[-2].reason
        delay = format_duration(attempt.delay)
        return "backoff", Reason("backoff", f"it pauses {delay} after: {before and before.message}")
    if blocking := dependencies.unmet(job, jobs):
        return "blocked", dependencies.waiting(blocking)
    if job.spec.near and attempt.resolved is None:
        return "blocked", Reason("no_data", ownership.nobody_holds(job.spec.near))
    return "submitted", None


def _processes(job: Job, attempt: Attempt) -> list[ProcessView]:
    if (run := job.run_of(attempt)) is None or run.refused:
        return []
    ports = launch.own_ports(job.spec, run)
    parts = roles.by_rank(job.spec, attempt.resolved)
    views = []
    for rank, slot in enumerate(run.slots):
        end, pid = run.exits.get(rank), run.pids.get(rank)
        if end is not None:
            state = "lost" if end.cause == "lost" else "exited"
        else:
            state = "starting" if pid is None else "running"
        views.append(
            ProcessView(
                id=run.processes[rank],
                rank=rank,
                role=parts[rank].role,
                node=slot.node,
                address=run.addresses.get(slot.node),
                pid=pid,
                state=state,
                exit_code=end.exit_code if end else None,
                devices=slot.devices,
                ports=ports[rank],
            )
        )
    return views
