"""The job driver: accepts jobs and sees each through to one outcome."""

import math
from functools import partial
from typing import Any

import msgspec

from covey_schemas import jobs, limits, wire
from covey_schemas.base import JOB_DRIVER, Query
from covey_schemas.envelopes import Request
from covey_schemas.errors import Code, Rejected, UsageError
from covey_schemas.nodes import NodeSuspected
from covey_schemas.ports import PartitionsAssigned, ResolveCluster
from covey_services.job_driver import dependencies, engine, ownership, reruns, task_views, views
from covey_services.job_driver.arrays import ArrayJob
from covey_services.job_driver.avoidance import Avoidance
from covey_services.job_driver.gangs import GangJob
from covey_services.job_driver.stalls import JobStalls
from covey_services.job_driver.state import DriverState, Job
from covey_services.kernel.alarms import Alarms
from covey_services.kernel.budget import Budget, weight
from covey_services.kernel.core import answers, handles
from covey_services.kernel.decisions import Answer, Decisions, Emit, contained

_NONCE_LENGTH = 12
_LARGE_KEPT = 16
"""So many large jobs are known after their end whatever they weigh, since others wait for them."""
_INHERITED_AT_ONCE, _INHERITED_SECONDS = 2000, 0.1


class JobDriver(JobStalls):
    """Decides on top of the jobs' history."""

    NAME = JOB_DRIVER

    def __init__(self, state: DriverState | None = None) -> None:
        super().__init__(state)
        self._alarms = Alarms()
        self._inherited: list[str] = []
        self._next_look = 0.0
        self._open_sizes, self._ended_sizes = Budget(), Budget()

    def take_over(self) -> None:
        """A predecessor can have left any job's step undone, least likely one's that queues."""
        known, waiters = self.state.jobs, self.state.waiters
        self._inherited = sorted(known, key=waiters.__contains__)[::-1]
        self.changed = {}

    def _inherit(self) -> None:
        """Look at some more of those, so that new work need not wait for all."""
        for _ in range(min(_INHERITED_AT_ONCE, len(self._inherited))):
            if (job := self.state.jobs.get(self._inherited.pop())) is not None:
                self.changed[job.id] = None
                if job.outcome is None:
                    self._open_sizes.add(job.id, weight(job.spec))

    @handles(jobs.SubmitJob)
    def _submit(self, spec: jobs.SubmitJob, request: Request, now: float) -> Decisions:
        yield from self._accept(spec, request.user or spec.user, request, now)

    @handles(jobs.RerunJob)
    def _rerun(self, data: jobs.RerunJob, request: Request, now: float) -> Decisions:
        job = self.find(data.job)
        if job.outcome is None:
            raise Rejected(Code.IN_USE, f"job {job.id} has not ended. Wait for it, or cancel it.")
        if request.sender and not job.verified:
            raise Rejected(Code.INVALID, f"job {job.id} has no verified owner. Submit it again.")
        if data.spec and request.user not in (None, job.owner):
            message = f"job {job.id} would run as {job.owner}, so only they can change it."
            raise Rejected(Code.FORBIDDEN, message)
        reruns.check(data, job)
        spec = reruns.spec_of(data, job, self.state.jobs)
        try:
            spec.__post_init__()
        except UsageError as error:
            raise Rejected(Code.INVALID, str(error)) from None
        yield from self._accept(spec, spec.user, request, now)

    def _check(self, spec: jobs.SubmitJob) -> None:
        known = self.state.jobs
        if spec.job in known:
            message = f"job {spec.job} already exists. Choose another id, or leave it out."
            raise Rejected(Code.EXISTS, message)
        if spec.replicas:
            size = spec.replicas * len(msgspec.json.encode((spec.command, spec.cwd, spec.output)))
            if size > limits.LAUNCH_BYTES:
                raise Rejected(
                    Code.LIMIT,
                    f"{spec.replicas} copies of the command line take {size:,} bytes, and the "
                    f"limit is {limits.LAUNCH_BYTES:,}. Put long arguments in a file.",
                )
        for name in dependencies.named(spec):
            self.find(name)

    def _accept(
        self, spec: jobs.SubmitJob, user: str | None, request: Request, now: float
    ) -> Decisions:
        self._check(spec)
        known = self.state.jobs
        if len(known) - len(self.ended) >= limits.OPEN_JOBS:
            raise Rejected(
                Code.LIMIT,
                f"{limits.OPEN_JOBS:,} jobs are waiting or running, which is the limit. "
                "Cancel some, or wait for them.",
            )
        longest = self.state.quotas.check(request.sender, user, spec.priority, spec.time_limit)
        self._open_sizes.check(size := weight(spec), limits.OPEN_BYTES, "waiting and running jobs")
        number = self.state.next_number
        while spec.job is None and str(number) in known:
            number += 1
        name = spec.job or str(number)
        nonce = wire.digest(f"{name} {request.ticket} {now}".encode())[:_NONCE_LENGTH]
        limit = longest if spec.time_limit is None else None
        accepted = jobs.JobAccepted(name, spec.name, user, spec.labels, nonce, limit)
        yield Answer(request.ticket, name, accepted)
        self._open_sizes.add(name, size)

    @handles(ResolveCluster)
    def _assign(self, data: ResolveCluster, request: Request, now: float) -> Decisions:
        """The port allocator answers, once it has leased the owners' ports."""
        if request.ticket not in self.state.resolving:
            if not (owners := ownership.assign(self.datasets[data.dataset].held)):
                raise Rejected(Code.NOT_FOUND, ownership.nobody_holds(data.dataset))
            login = request.sender.login if request.sender else None
            assigned = PartitionsAssigned(data.lease, request.ticket, owners, data.pool, login)
            try:
                yield Emit(data.lease, assigned)
            except Rejected as error:
                message = f"one answer cannot name all {sum(map(len, owners.values())):,} files of"
                remedy = "Submit a job with `near` instead, or use fewer files."
                raise Rejected(error.code, f"{message} {data.dataset}. {remedy}") from None

    def reconcile(self, now: float) -> Decisions:
        known = self.state.jobs
        if self._inherited and self._next_look <= now:
            self._inherit()
            self._next_look = now + _INHERITED_SECONDS
        self.changed.update(dict.fromkeys(self._alarms.due(now)))
        while self.changed:
            batch, self.changed = self.changed, {}
            for name in batch:
                if (job := known.get(name)) is not None:
                    yield from contained(self._advance(job, now), partial(engine.give_up, job))
                    self.changed.pop(name, None)
                    if job.outcome is not None and name not in self._ended_sizes.large:
                        self._open_sizes.remove(name)
                        self._ended_sizes.add(
                            name, weight(job) - self.state.rerunnable.get(name, 0)
                        )
        for node in self.suspects.guilty():
            yield Emit(node, NodeSuspected(node))
        for _ in range(len(self.ended) - limits.ENDED_JOBS):
            yield from self._forget(self.ended[0])
        large = self._ended_sizes.large
        while self._ended_sizes.total > limits.ENDED_BYTES and len(large) > _LARGE_KEPT:
            yield from self._forget(next(iter(large)))

    def _advance(self, job: Job, now: float) -> Decisions:
        avoidance = Avoidance(job, self.suspects.strikes(job.spec), self.state, now)
        work: engine.Workload = GangJob(job, self.datasets, avoidance, now)
        if job.array is not None and job.outcome is None:
            work = ArrayJob(job, job.array, self.paces[job.id], self.state, avoidance, now)
        yield from engine.advance(work, self.state.jobs, self.touched.get(job.id, {}))
        if job.spec.stall is not None:
            yield from self.watch(job, now)
            times = (time for time in (work.wake, self.watch_at(job, now)) if time and time > now)
            work.wake = min(times, default=None)
        if work.wake is not None and work.wake > now and job.outcome is None:
            self._alarms.set(job.id, work.wake)
        else:
            self._alarms.cancel(job.id)

    def _forget(self, name: str) -> Decisions:
        job = self.state.jobs[name]
        self._ended_sizes.remove(name)
        yield Emit(name, engine.event(jobs.JobForgotten, job), job.step)

    def wake_at(self) -> float | None:
        alarm = self._alarms.next()
        return min(self._next_look, alarm or math.inf) if self._inherited else alarm

    def is_urgent(self, request: Request) -> bool:
        return isinstance(request.data, jobs.CancelJob) and request.data.job in self.state.jobs

    def awaited(self, query: Query[Any]) -> str | None:
        if isinstance(query, jobs.GetJob):
            job = self.find(query.job)
            if job.outcome is None and (query.after is None or job.revision == query.after):
                return job.id
        return None

    @answers(jobs.GetJob)
    def get(self, query: jobs.GetJob, now: float = 0) -> jobs.JobView:
        """One job."""
        return views.view(self.find(query.job), self.state.jobs, query.attempt, query.task)

    @answers(jobs.ListTasks)
    def _tasks(self, query: jobs.ListTasks, now: float) -> list[jobs.ProcessView]:
        job = self.find(query.job)
        if job.array is None:
            raise Rejected(Code.INVALID, f"job {job.id} is not an array, so it has no tasks.")
        return task_views.page(job, job.array, query)

    @answers(jobs.ListJobs)
    def list(self, query: jobs.ListJobs, now: float = 0) -> list[jobs.JobView]:
        """The newest matching jobs."""
        return views.listing(query, self.state.jobs)
