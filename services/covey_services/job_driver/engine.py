"""The next steps of any job, read off its state: request, lease, launch, stop, retry, release.

Each yielded decision is applied before the generator resumes, so the state is always current.
"""

from collections.abc import Iterable
from typing import Any, Protocol, TypeVar

from covey_schemas.adjusting import AdjustProcesses
from covey_schemas.allocations import UpdateAllocations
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
from covey_schemas.processes import StopProcesses
from covey_services.job_driver import dependencies, holdings
from covey_services.job_driver.endings import CANCELLED, Verdict
from covey_services.job_driver.holdings import Status
from covey_services.job_driver.state import Holding, Job, Owed, Run
from covey_services.kernel.decisions import Decisions, Emit

E = TypeVar("E", bound=JobEvent)
Doomed = tuple[Run, list[int], Reason]
"""Some processes of a run, and why they must stop."""


class Workload(Protocol):
    """What differs between a gang and an array, for one look at one job."""

    job: Job
    wake: float | None
    """When to look again even if no news comes."""

    def has_started(self) -> bool:
        """Whether its attempt counts as running."""

    def reason_to_end(self) -> Reason | None:
        """Why its attempt is over, once nothing of it runs."""

    def judge(self, reason: Reason) -> Verdict | None:
        """The verdict on an attempt that is over. None if it has succeeded."""

    def wants(self, holding: Holding) -> bool:
        """Whether to keep a holding of which there is news."""

    def doomed(self, holding: Holding) -> Iterable[Doomed]:
        """What must stop in a holding, though the job goes on."""

    def use(self, holding: Holding) -> Decisions:
        """Start a run in a holding that is ready, if one is due."""

    def request(self, unwanted: Holding | None = None) -> Decisions:
        """Ask for the holdings that it lacks, or for one in place of an `unwanted` one."""


def event(kind: type[E], job: Job, **fields: Any) -> E:
    """One of a job's events."""
    return kind(job.id, job.spec.name, job.spec.user, job.spec.labels, **fields)


def by_node(processes: Iterable[tuple[Run, int]]) -> dict[str, list[str]]:
    """The ids of some processes of some runs."""
    ids: dict[str, list[str]] = {}
    for run, index in processes:
        ids.setdefault(run.node(index), []).append(run.processes[index])
    return ids


def advance(work: Workload, jobs: dict[str, Job], touched: dict[str, None]) -> Decisions:
    """Yield all that a job needs now. Of its holdings, only the `touched` can need anything."""
    job = work.job
    is_new = job.outcome is None and not (job.cancelling or job.commands)
    if is_new and (blocking := dependencies.unmet(job, jobs)):
        yield from _doom(job, blocking)
        return
    while job.owed:
        yield holdings.send(job, _passed_on(job, job.owed[0]), job.step)
    if job.outcome is None:
        yield from _supervise(work)
    if job.outcome is not None:
        yield from _release_all(job)
    elif job.attempts[-1].stopping is None:
        while touched:
            if (holding := job.holdings.get(touched.popitem()[0])) is not None:
                yield from _tend(work, holding)
        touched.clear()  # An emptied dict keeps its table.
        yield from work.request()


def give_up(job: Job, reason: Reason) -> Decisions:
    """Fail a job whose next step cannot be taken, once its processes have stopped."""
    if job.runs:
        yield from _stop(job, reason)
        return
    if job.outcome is None:
        yield _conclude(job, Verdict(reason))
    yield from _release_all(job)


def _doom(job: Job, blocking: list[tuple[Job, dependencies.Condition]]) -> Decisions:
    for other, condition in blocking:
        if reason := dependencies.doom(other, condition):
            ended = event(JobCancelled, job, attempt=1, exit_code=EXIT_CANCELLED, reason=reason)
            yield Emit(job.id, ended, other.step)
            return


def _passed_on(job: Job, owed: Owed) -> Command:
    if owed.allocations:
        return UpdateAllocations(job.spec.priority, holdings.promise(job), holdings.lasts(job))
    if owed.signal is not None:
        return AdjustProcesses(owed.processes, owed.signal)
    return AdjustProcesses(live(job.runs.values()), time_limit=job.time_limit)


def _supervise(work: Workload) -> Decisions:
    job, attempt = work.job, work.job.attempts[-1]
    if attempt.started is None and work.has_started():
        yield Emit(job.id, event(JobStarted, job, attempt=attempt.number), job.news)
    reason = CANCELLED if job.cancelling else attempt.stopping or work.reason_to_end()
    if reason is not None and job.runs:
        yield from _stop(job, reason)
    elif reason is not None:
        yield _conclude(job, None if job.cancelling else work.judge(reason))


def _tend(work: Workload, holding: Holding) -> Decisions:
    if holding.evicted is not None and holding.live:
        yield from _vacate(work.job, holding)
        return
    for run, indices, reason in work.doomed(holding):
        if ids := by_node((run, at) for at in indices if at not in run.halted):
            stop = StopProcesses(ids, reason=reason, alone=True)
            yield holdings.send(work.job, stop, holding.news)
    wanted = work.wants(holding) and holding.evicted is None
    if not wanted and not holding.freed:
        yield from work.request(holding)
    yield from holdings.advance(work.job, holding, wanted)
    if wanted and holdings.status(work.job, holding) is Status.READY:
        yield from work.use(holding)


def _stop(job: Job, reason: Reason) -> Decisions:
    if job.attempts[-1].stopping is None:
        exited = not job.cancelling and any(run.exits for run in job.runs.values())
        cause = job.news if exited else job.step
        hasty = exited and job.spec.min_replicas is not None
        stop = StopProcesses(live(job.runs.values()), reason=reason, hasty=hasty)
        yield holdings.send(job, stop, cause)


def _vacate(job: Job, holding: Holding) -> Decisions:
    if not holding.vacating:
        ids = live(run for run in job.runs.values() if run.holding == holding.id)
        stop = StopProcesses(ids, reason=holding.evicted, vacates=holding.id)
        yield holdings.send(job, stop, holding.news)


def live(runs: Iterable[Run]) -> dict[str, list[str]]:
    """The ids of their processes that have not ended, by node."""
    return by_node((run, index) for run in runs for index in run.live())


def _conclude(job: Job, verdict: Verdict | None) -> Emit:
    attempt = job.attempts[-1]
    number = attempt.number
    data: JobEvent
    if job.cancelling:
        data = event(JobCancelled, job, attempt=number, exit_code=EXIT_CANCELLED, reason=CANCELLED)
        return Emit(job.id, data, job.news if attempt.stopping else job.step)
    if verdict is None:
        data = event(JobSucceeded, job, attempt=number, exit_code=0)
    elif verdict.reason.code == CANCELLED.code:
        data = event(
            JobCancelled, job, attempt=number, exit_code=EXIT_CANCELLED, reason=verdict.reason
        )
    else:
        why = {"reason": verdict.reason, "failure": verdict.failure}
        if verdict.delay is None:
            data = event(JobFailed, job, attempt=number, exit_code=verdict.exit_code, **why)
        else:
            data = event(JobRetrying, job, attempt=number + 1, delay=verdict.delay, **why)
    return Emit(job.id, data, job.news or job.step)


def _release_all(job: Job) -> Decisions:
    for holding in list(job.holdings.values()):
        yield from holdings.advance(job, holding, wanted=False)
