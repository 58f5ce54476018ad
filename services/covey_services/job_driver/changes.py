"""The job driver's answers to those who change a job: update, hold, requeue, signal and cancel."""

from collections.abc import Iterator

from covey_schemas import capabilities, job_changes, jobs
from covey_schemas.envelopes import Request
from covey_schemas.errors import Code, Rejected
from covey_schemas.job_changes import HoldJob, ReleaseJob, RequeueJob, SignalJob, UpdateJob
from covey_schemas.rights import Owned
from covey_schemas.senders import Role
from covey_schemas.units import MOST_SECONDS, format_duration, seconds, signal_number
from covey_services.job_driver import tasks
from covey_services.job_driver.engine import by_node, event
from covey_services.job_driver.news import JobNews
from covey_services.job_driver.state import Job, Run
from covey_services.kernel.core import handles, owns
from covey_services.kernel.decisions import Answer, Decisions


class JobChanges(JobNews):
    """Each handler only logs what is wanted. The engine then does it, whoever acts by then."""

    def find(self, name: str) -> Job:
        """The job with this id. Raises Rejected."""
        job = self.state.jobs.get(name)
        if job is None:
            raise Rejected(Code.NOT_FOUND, f"there is no job {name}. `covey jobs` lists them.")
        return job

    def _open(self, name: str) -> Job:
        if (job := self.find(name)).outcome is not None:
            raise Rejected(Code.ENDED, f"job {job.id} has already ended as {job.outcome.state}.")
        return job

    @owns(jobs.CancelJob, jobs.RerunJob, UpdateJob, HoldJob, ReleaseJob, RequeueJob, SignalJob)
    def _owned(self, data: jobs.CancelJob) -> Iterator[Owned]:
        yield Owned(f"job {data.job}", self.find(data.job).owner)

    @handles(jobs.CancelJob)
    def _cancel(self, data: jobs.CancelJob, request: Request, now: float) -> Decisions:
        job = self._open(data.job)
        if data.task is None:
            yield Answer(request.ticket, job.id, event(jobs.JobCancelling, job))
            return
        array, position = tasks.locate(job, data.task)
        if array.has_ended(position):
            raise Rejected(Code.ENDED, f"task {data.task} of job {job.id} has already ended.")
        yield Answer(request.ticket, job.id, event(job_changes.TaskCancelled, job, task=data.task))

    @handles(HoldJob)
    def _hold(self, data: HoldJob, request: Request, now: float) -> Decisions:
        job = self._open(data.job)
        yield Answer(request.ticket, job.id, event(job_changes.JobHeld, job))

    @handles(ReleaseJob)
    def _release(self, data: ReleaseJob, request: Request, now: float) -> Decisions:
        job = self._open(data.job)
        if job.held_by_another and not _is_admin(request):
            raise Rejected(Code.FORBIDDEN, f"an admin holds job {job.id}. Ask one to release it.")
        yield Answer(request.ticket, job.id, event(job_changes.JobReleased, job))

    @handles(RequeueJob)
    def _requeue(self, data: RequeueJob, request: Request, now: float) -> Decisions:
        job = self._open(data.job)
        if job.cancelling:
            raise Rejected(Code.ENDED, f"job {job.id} is being cancelled. `covey rerun` it later.")
        running = self._running(job, data.task, "requeue")
        meant: dict[int, str] = {}
        if job.array is not None:
            numbers, positions = tasks.indices(job.spec), (run.tasks[at] for run, at in running)
            meant = {numbers[one]: tasks.first_process(job, job.array, one) for one in positions}
        attempt = job.attempts[-1].number
        requeuing = event(job_changes.JobRequeuing, job, attempt=attempt, tasks=meant)
        yield Answer(request.ticket, job.id, requeuing)

    @handles(SignalJob)
    def _signal(self, data: SignalJob, request: Request, now: float) -> Decisions:
        job = self._open(data.job)
        running = self._running(job, data.task, "signal")
        if job.spec.is_solo and data.rank:
            message = f"rank: only rank 0 of job {job.id} runs its command. Leave the rank out."
            raise Rejected(Code.INVALID, message)
        if (rank := 0 if job.spec.is_solo else data.rank) is not None:
            running = [(run, at) for run, at in running if run.rank(at) == rank]
            if not running:
                message = f"job {job.id} has no running rank {rank}. See `covey show`."
                raise Rejected(Code.NOT_FOUND, message)
        processes = by_node(running)
        self._check_nodes(processes, "signal a process")
        number = signal_number(data.signal)
        signalled = event(job_changes.JobSignalled, job, signal=number, processes=processes)
        yield Answer(request.ticket, job.id, signalled)

    def _running(self, job: Job, task: int | None, verb: str) -> list[tuple[Run, int]]:
        """A program can ask before the news of its own start has come, so that is not needed."""
        if task is None:
            found = [(run, at) for run in job.runs.values() for at in run.live(first=True)]
        else:
            array, position = tasks.locate(job, task)
            run = job.runs.get(array.out.get(position, ""))
            found = [(run, at) for at in run.live() if run.tasks[at] == position] if run else []
        if not found:
            subject = f"job {job.id}" if task is None else f"task {task} of job {job.id}"
            raise Rejected(
                Code.NOT_RUNNING, f"{subject} does not run, so there is nothing to {verb}."
            )
        return found

    def _check_nodes(self, nodes: dict[str, list[str]], what: str) -> None:
        for node in nodes:
            member = self.state.nodes.get(node)
            if member and capabilities.ADJUST not in member.report.capabilities:
                raise Rejected(Code.NODE_UNAVAILABLE, f"node {node} is too old to {what}.")

    @handles(UpdateJob)
    def _update(self, data: UpdateJob, request: Request, now: float) -> Decisions:
        job = self._open(data.job)
        if data.max_parallel is not None and job.array is None:
            raise Rejected(Code.INVALID, f"max_parallel: job {job.id} is not an array.")
        limit = self._new_limit(job, data, request)
        if not (request.sender and _is_admin(request)):
            # What an admin has granted stands, so only a rise is judged.
            raised = data.priority if (data.priority or 0) > job.spec.priority else None
            self.state.quotas.check(request.sender, job.spec.user, raised, limit)
        name = job.spec.name if data.name is None else data.name or None
        changes = limit, data.priority, data.max_parallel
        updated = job_changes.JobUpdated(job.id, name, job.spec.user, job.spec.labels, *changes)
        yield Answer(request.ticket, job.id, updated)

    def _new_limit(self, job: Job, data: UpdateJob, request: Request) -> float | None:
        if (asked := data.limit()) is None:
            return None
        limit, added = asked
        old = None if job.spec.time_limit is None else seconds(job.spec.time_limit)
        if added and old is None:
            message = f"time_limit: job {job.id} has no limit to add to. Leave out the `+`."
            raise Rejected(Code.INVALID, message)
        limit = min(limit + (old or 0) * added, MOST_SECONDS)
        self._check_nodes(
            by_node((r, at) for r in job.runs.values() for at in r.live()), "change it"
        )
        jumped = any(held.backfilled and held.used for held in job.holdings.values())
        if jumped and old and limit > old and self.state.waiters and not _is_admin(request):
            raise Rejected(
                Code.FORBIDDEN,
                f"job {job.id} started ahead of others because it would end within "
                f"{format_duration(old)}, and jobs still wait. Ask an admin, or requeue it.",
            )
        return limit


def _is_admin(request: Request) -> bool:
    return request.sender is None or request.sender.role == Role.ADMIN
