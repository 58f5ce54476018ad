"""How the job driver's own events and commands become its state. `news` has the others'."""

from collections import deque
from typing import NamedTuple

from msgspec import structs

from covey_schemas import allocations, job_changes, jobs, ports, processes
from covey_schemas.adjusting import AdjustProcesses
from covey_schemas.envelopes import Fact, Request
from covey_schemas.processes import StartProcesses
from covey_schemas.resources import Slot
from covey_schemas.units import seconds
from covey_services.job_driver import dependencies, endings, launch, reruns, tasks
from covey_services.job_driver.ownership import Datasets
from covey_services.job_driver.pace import Pace
from covey_services.job_driver.reruns import amended
from covey_services.job_driver.state import (
    ATTEMPTS_SHOWN,
    Array,
    Attempt,
    DriverState,
    Holding,
    Job,
    Outcome,
    Owed,
    Run,
)
from covey_services.job_driver.suspects import Suspects
from covey_services.kernel.core import Core, folds
from covey_services.kernel.sharing import share_empties

_STATES: dict[type, jobs.JobState] = {
    jobs.JobSucceeded: "succeeded",
    jobs.JobFailed: "failed",
    jobs.JobCancelled: "cancelled",
}


class Process(NamedTuple):
    """Number `at` of a run. A task's is known until it ends, and a gang's as long as its job."""

    job: Job
    run: Run
    at: int


class JobHistory(Core):
    """The part of the job driver that folds what it has decided."""

    STATE = DriverState
    state: DriverState

    def __init__(self, state: DriverState | None = None) -> None:
        self.state = state or DriverState()
        known = self.state.jobs
        self.changed = dict.fromkeys(known)
        self.touched: dict[str, dict[str, None]] = {}
        """For each open job, the holdings of which there is news."""
        ended = sorted((job.outcome.time, job.id) for job in known.values() if job.outcome)
        self.ended = deque(name for _, name in ended)
        self.paces: dict[str, Pace] = {}
        self.datasets = Datasets(self.state.nodes)
        self.suspects = Suspects()
        self._followers: dict[str, list[str]] = {}
        self._near_data: dict[str, None] = {}
        self._processes: dict[str, Process] = {}
        for job in known.values():
            if job.outcome is None:
                self._index(job)
            for run in _runs(job):
                self._index_run(job, run)

    def _index(self, job: Job) -> None:
        share_empties(job.spec, job.spec.resources)
        self.touched[job.id] = dict.fromkeys(job.holdings)
        if job.array is not None:
            self.paces[job.id] = Pace(tasks.indices(job.spec))
        if job.spec.near:
            self._near_data[job.id] = None
        for name in job.after:
            if (other := self.state.jobs.get(name)) and other.outcome is None:
                self._followers.setdefault(name, []).append(job.id)

    def _index_run(self, job: Job, run: Run) -> None:
        for at, process in enumerate(run.processes):
            if not (run.tasks and len(run.slots) == 1 and at in run.exits):
                self._processes[process] = Process(job, run, at)

    # The driver's own events.

    def _own(self, fact: Fact) -> Job | None:
        if (job := self.state.jobs.get(fact.subject)) is not None:
            job.revision += 1
            job.step = fact.id
            self.changed[job.id] = None
        return job

    @folds(jobs.JobAccepted)
    def _accepted(self, data: jobs.JobAccepted, fact: Fact) -> None:
        known, spec = self.state.jobs, fact.request and fact.request.data
        if isinstance(spec, jobs.RerunJob) and (old := known.get(spec.job)):
            spec = reruns.spec_of(spec, old, known)
        if not isinstance(spec, jobs.SubmitJob):
            return
        if fact.authid is not None:
            spec = amended(spec, user=data.user)
        if data.time_limit is not None:
            spec = amended(spec, time_limit=data.time_limit)
        if spec.parent is not None and not _is_open_for(known.get(spec.parent), spec.user):
            spec = amended(spec, parent=None)
        after = {name: known[name].nonce for name in dependencies.named(spec) if name in known}
        age = self._new_age(fact)
        job = Job(data.job, data.nonce, spec, fact.time, age, [Attempt(1)], fact.id, after)
        known[job.id], job.array = job, Array() if spec.array or spec.lines else None
        job.verified = fact.authid is not None
        if spec.job is None:
            self.state.next_number = int(data.job) + 1
        if spec.task_ids:
            self.state.next_number += len(tasks.indices(spec))
        self.changed[job.id] = None
        self._index(job)

    def _new_age(self, fact: Fact) -> float:
        self.state.last_age = max(fact.steady, self.state.last_age + 1e-6)
        return self.state.last_age

    @folds(jobs.JobResolved)
    def _resolved(self, data: jobs.JobResolved, fact: Fact) -> None:
        if job := self._own(fact):
            job.attempts[-1].resolved = data

    @folds(jobs.JobStarted)
    def _started(self, data: jobs.JobStarted, fact: Fact) -> None:
        if job := self._own(fact):
            job.attempts[-1].started, job.attempts[-1].skew = fact.time, fact.skew

    @folds(jobs.JobCancelling)
    def _cancelling(self, data: jobs.JobCancelling, fact: Fact) -> None:
        if job := self._own(fact):
            job.cancelling = True

    @folds(job_changes.JobUpdated)
    def _updated(self, data: job_changes.JobUpdated, fact: Fact) -> None:
        if job := self._own(fact):
            names = "time_limit", "priority", "max_parallel"
            given = {name: value for name in names if (value := getattr(data, name)) is not None}
            job.spec = amended(job.spec, name=data.name, **given)
            retimed = data.time_limit is not None
            for holding in job.holdings.values():
                holding.retimed |= retimed
            if job.holdings and (retimed or data.priority is not None):
                job.owed.append(Owed(allocations=True))
            if retimed and any(holding.used for holding in job.holdings.values()):
                job.owed.append(Owed())
            self.touched[job.id].update(dict.fromkeys(job.holdings))

    @folds(job_changes.JobHeld, job_changes.JobReleased)
    def _held(self, data: job_changes.JobHeld | job_changes.JobReleased, fact: Fact) -> None:
        if job := self._own(fact):
            held = isinstance(data, job_changes.JobHeld)
            by_another = job.held_by_another or fact.authid not in (None, job.owner)
            job.spec, job.held_by_another = amended(job.spec, hold=held), held and by_another
            self.touched[job.id].update(dict.fromkeys(job.holdings))

    @folds(job_changes.JobSignalled)
    def _signalled(self, data: job_changes.JobSignalled, fact: Fact) -> None:
        if job := self._own(fact):
            job.owed.append(Owed(signal=data.signal, processes=data.processes))

    @folds(job_changes.JobRequeuing)
    def _requeuing(self, data: job_changes.JobRequeuing, fact: Fact) -> None:
        if (job := self._own(fact)) and job.array is None:
            job.attempts[-1].requeued = True

    @folds(jobs.JobRetrying)
    def _retrying(self, data: jobs.JobRetrying, fact: Fact) -> None:
        if job := self._own(fact):
            self._attempt_over(job, data, fact)
            job.attempts[-1].reason, job.attempts[-1].failure = data.reason, data.failure
            not_before = fact.steady + data.delay if data.delay else 0
            job.attempts.append(Attempt(data.attempt, data.delay, not_before))
            self.touched[job.id].update(dict.fromkeys(job.holdings))
            if data.reason.code == jobs.PREEMPTED:
                job.note_preemption(data.reason)
            elif data.reason.code == jobs.RESIZED:
                old, job.resizes = job.attempts[-2], job.resizes + 1
                job.attempts[-1].used = old.used + old.ran(fact.steady)
            elif job.spec.keep_up or data.reason.code in (jobs.REQUEUED, endings.TIME_LIMIT):
                # It has had its turn, so those who waited meanwhile go first.
                job.age = self._new_age(fact)
            self._drop_old_attempt(job)

    def _drop_old_attempt(self, job: Job) -> None:
        """Endings that are not free spend a budget, which bounds how many attempts there are."""
        if (at := len(job.attempts) - ATTEMPTS_SHOWN - 2) < 0:
            return
        if (old := job.attempts[at]).reason and endings.is_free(job.spec, old.reason.code):
            del job.attempts[at]
            for process in old.run.processes if old.run else ():
                self._processes.pop(process, None)

    @folds(*_STATES)
    def _ended(self, data: jobs.JobEnded, fact: Fact) -> None:
        if job := self._own(fact):
            self._attempt_over(job, data, fact)
            state = _STATES[type(data)]
            job.outcome = Outcome(state, data.exit_code, fact.time, data.reason, data.failure)
            reruns.keep(job, self.state)
            self.ended.append(job.id)
            for index in (self.touched, self.paces, self._near_data):
                index.pop(job.id, None)
            self.changed.update(dict.fromkeys(self._followers.pop(job.id, ())))

    def _attempt_over(self, job: Job, data: jobs.JobRetrying | jobs.JobEnded, fact: Fact) -> None:
        attempt = job.attempts[-1]
        if holding := job.holdings.get(attempt.holding or ""):
            self.suspects.gang_ended(job.spec, holding, data, fact.steady)
        if (resolved := attempt.resolved) is not None:
            # Only the names of its data's owners are still of use.
            owners: dict[str, list[str]] = {node: [] for node in resolved.partitions}
            attempt.resolved = structs.replace(resolved, partitions=owners, selections={})

    @folds(jobs.JobForgotten)
    def _forgotten(self, data: jobs.JobForgotten, fact: Fact) -> None:
        if (job := self.state.jobs.pop(data.job, None)) is not None:
            for process in (process for run in _runs(job) for process in run.processes):
                self._processes.pop(process, None)
            self.changed.pop(data.job, None)
            self.ended.remove(data.job)
            reruns.forget(job, self.state)

    @folds(ports.PartitionsAssigned)
    def _assigned(self, data: ports.PartitionsAssigned, fact: Fact) -> None:
        self.state.resolving.add(data.request)

    # The driver's own commands.

    def _sent_for(self, sent: Request) -> Job | None:
        if (job := self.state.jobs.get(sent.job or "")) is not None:
            job.revision += 1
            job.commands += 1
        return job

    @folds(allocations.RequestAllocation)
    def _requested(self, data: allocations.RequestAllocation, sent: Request) -> None:
        if job := self._sent_for(sent):
            job.holdings[data.allocation] = Holding(
                data.allocation, avoid=data.avoid, avoid_for=seconds(data.avoid_for or 0)
            )
            if job.array is None:
                job.attempts[-1].holding = data.allocation
            if data.replaces:
                job.revision += 1
                self._free(job, data.replaces)

    @folds(ports.AcquirePorts)
    def _leasing(self, data: ports.AcquirePorts, sent: Request) -> None:
        if job := self._sent_for(sent):
            job.holdings[data.lease].leasing = True

    @folds(StartProcesses)
    def _launching(self, data: StartProcesses, sent: Request) -> None:
        if job := self._sent_for(sent):
            specs = data.processes
            held = job.holdings[specs[0].lane or job.attempts[-1].holding or ""]
            held.used, held.live = True, held.live + len(specs)
            ids = [spec.id or "" for spec in specs]
            ranks = specs[: tasks.width(job.spec)] if job.array else specs
            slots = [Slot(one.node, one.devices) for one in ranks]
            run = job.runs[sent.id] = Run(sent.id, held.id, slots, held.addresses, held.ports, ids)
            if job.array is not None:
                position = tasks.indices(job.spec).position
                run.tasks = [position(int(one.env[launch.TASK_VARIABLE])) or 0 for one in specs]
                tasks.sent_out(job.array, run)
                held.run = run.id if len(slots) > 1 else None
            self._index_run(job, run)

    @folds(processes.StopProcesses)
    def _stopping(self, data: processes.StopProcesses, sent: Request) -> None:
        if job := self._sent_for(sent):
            if data.vacates is not None:
                job.holdings[data.vacates].vacating = True
            if data.alone:
                named = (name for names in data.processes.values() for name in names)
                for found in filter(None, map(self._processes.get, named)):
                    found.run.halted.add(found.at)
            elif data.vacates is None or job.array is None:
                job.attempts[-1].stopping = data.reason

    @folds(allocations.UpdateAllocations, AdjustProcesses)
    def _passed_on(self, data: object, sent: Request) -> None:
        if job := self._sent_for(sent):
            del job.owed[:1]

    @folds(allocations.ReleaseAllocation)
    def _freeing(self, data: allocations.ReleaseAllocation, sent: Request) -> None:
        if job := self._sent_for(sent):
            self._free(job, data.allocation)

    @folds(ports.ReleasePorts)
    def _unleasing(self, data: ports.ReleasePorts, sent: Request) -> None:
        if job := self._sent_for(sent):
            job.holdings.pop(data.lease, None)

    def _free(self, job: Job, name: str) -> None:
        if (holding := job.holdings.get(name)) is not None:
            holding.freed = True
            if not holding.leasing:
                del job.holdings[name]
        if pace := self.paces.get(job.id):
            pace.forget(name)


def _is_open_for(job: Job | None, user: str | None) -> bool:
    return job is not None and job.outcome is None and job.spec.user == user


def _runs(job: Job) -> list[Run]:
    return [*job.runs.values(), *(attempt.run for attempt in job.attempts if attempt.run)]
