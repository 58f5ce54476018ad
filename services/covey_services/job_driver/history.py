"""How the log's messages become the job driver's state."""

from collections import deque

from msgspec import structs

from covey_schemas.allocations import (
    AllocationGranted,
    AllocationReleased,
    AllocationWaiting,
    ReleaseAllocation,
    RequestAllocation,
)
from covey_schemas.base import Reason
from covey_schemas.cluster import CommandRejected
from covey_schemas.envelopes import Fact, Request
from covey_schemas.jobs import (
    JobAccepted,
    JobCancelled,
    JobCancelling,
    JobEnded,
    JobFailed,
    JobForgotten,
    JobResolved,
    JobRetrying,
    JobStarted,
    JobState,
    JobSucceeded,
    SubmitJob,
)
from covey_schemas.nodes import NodeJoined, NodeLeft, NodeLost
from covey_schemas.ports import AcquirePorts, PortsAcquired, ReleasePorts
from covey_schemas.processes import (
    Exit,
    ProcessesExited,
    ProcessesLost,
    ProcessesStarted,
    StartProcesses,
    StopProcesses,
)
from covey_services import roster
from covey_services.core import Core, folds
from covey_services.job_driver.state import Attempt, DriverState, Job, Outcome
from covey_services.job_driver.verdicts import is_failure

_STATES: dict[type, JobState] = {
    JobSucceeded: "succeeded",
    JobFailed: "failed",
    JobCancelled: "cancelled",
}


class JobHistory(Core):
    """The half of the job driver that folds facts and never decides."""

    STATE = DriverState
    state: DriverState

    def __init__(self, state: DriverState | None = None) -> None:
        self.state = state or DriverState()
        jobs = self.state.jobs
        self.changed = dict.fromkeys(jobs)
        ended = sorted((job.outcome.time, job.id) for job in jobs.values() if job.outcome)
        self.ended = deque(name for _, name in ended)
        self._followers: dict[str, list[str]] = {}
        self._near_data: dict[str, None] = {}
        for job in jobs.values():
            self._follow(job)

    def _follow(self, job: Job) -> None:
        if job.spec.near and job.outcome is None:
            self._near_data[job.id] = None
        for name in job.after:
            if (other := self.state.jobs.get(name)) and other.outcome is None:
                self._followers.setdefault(name, []).append(job.id)

    def _own(self, fact: Fact) -> Job | None:
        """The job that one of the driver's events is about."""
        if (job := self.state.jobs.get(fact.subject)) is not None:
            job.revision += 1
            job.step = fact.id
            self.changed[job.id] = None
        return job

    def _attempt(self, name: str | None, derived_id: str, news: str | None) -> Attempt | None:
        """The attempt that an id belongs to. `news` is the event's id, if it is another's."""
        job = self.state.jobs.get(name or "")
        if job is None or (attempt := job.attempt_of(derived_id)) is None:
            return None
        job.revision += 1
        if news is not None:
            attempt.news = news
            self.changed[job.id] = None
        return attempt

    @folds(JobAccepted)
    def _accepted(self, data: JobAccepted, fact: Fact) -> None:
        if fact.request is None or not isinstance(spec := fact.request.data, SubmitJob):
            return
        jobs = self.state.jobs
        after = {name: jobs[name].nonce for name in spec.after if name in jobs}
        age = self.state.last_age = max(fact.time.timestamp(), self.state.last_age + 1e-6)
        job = Job(data.job, data.nonce, spec, fact.time, age, [Attempt(1)], fact.id, after)
        jobs[job.id] = job
        if spec.job is None:
            self.state.next_number = int(data.job) + 1
        self.changed[job.id] = None
        self._follow(job)

    @folds(JobResolved)
    def _resolved(self, data: JobResolved, fact: Fact) -> None:
        if job := self._own(fact):
            job.attempts[-1].resolved = data

    @folds(JobStarted)
    def _started(self, data: JobStarted, fact: Fact) -> None:
        if job := self._own(fact):
            job.attempts[-1].started = fact.time

    @folds(JobCancelling)
    def _cancelling(self, data: JobCancelling, fact: Fact) -> None:
        if job := self._own(fact):
            job.cancelling = True

    @folds(JobRetrying)
    def _retrying(self, data: JobRetrying, fact: Fact) -> None:
        if job := self._own(fact):
            job.attempts[-1].reason, job.attempts[-1].failure = data.reason, data.failure
            not_before = fact.time.timestamp() + data.delay if data.delay else 0
            job.attempts.append(Attempt(data.attempt, data.delay, not_before))

    @folds(*_STATES)
    def _ended(self, data: JobEnded, fact: Fact) -> None:
        if job := self._own(fact):
            state = _STATES[type(data)]
            job.outcome = Outcome(state, data.exit_code, fact.time, data.reason, data.failure)
            if job.spec.sealed_env or job.spec.env:
                job.spec = structs.replace(job.spec, sealed_env=None, env={})
            self.ended.append(job.id)
            self._near_data.pop(job.id, None)
            for name in self._followers.pop(job.id, ()):
                if name in self.state.jobs:
                    self.changed[name] = None

    @folds(JobForgotten)
    def _forgotten(self, data: JobForgotten, fact: Fact) -> None:
        if self.state.jobs.pop(data.job, None) is not None:
            self.changed.pop(data.job, None)
            self.ended.remove(data.job)

    @folds(RequestAllocation)
    def _requested(self, data: RequestAllocation, sent: Request) -> None:
        if attempt := self._attempt(sent.job, sent.id, None):
            attempt.requested = True
            attempt.size = sum(group.count for group in data.groups) or data.count
        if data.replaces and (replaced := self._attempt(sent.job, data.replaces, None)):
            replaced.released = True

    @folds(AcquirePorts, StartProcesses, StopProcesses, ReleaseAllocation, ReleasePorts)
    def _sent(self, data: object, sent: Request) -> None:
        if attempt := self._attempt(sent.job, sent.id, None):
            match data:
                case StartProcesses():
                    attempt.launched = True
                case ReleaseAllocation():
                    attempt.released = True
                case AcquirePorts():
                    attempt.ports_requested = True
                case ReleasePorts():
                    attempt.ports_released = True
                case StopProcesses(reason=reason):
                    attempt.stopping = reason

    @folds(NodeJoined)
    def _node_joined(self, data: NodeJoined, fact: Fact) -> None:
        roster.enrol(self.state.nodes, data, fact.id)
        self.changed.update(self._near_data)

    @folds(NodeLeft, NodeLost)
    def _node_gone(self, data: NodeLeft | NodeLost, fact: Fact) -> None:
        if roster.update(self.state.nodes, data):
            self.changed.update(self._near_data)

    @folds(AllocationWaiting)
    def _waiting(self, data: AllocationWaiting, fact: Fact) -> None:
        if attempt := self._attempt(fact.subject, data.allocation, fact.id):
            attempt.waiting = data.reason

    @folds(AllocationGranted)
    def _granted(self, data: AllocationGranted, fact: Fact) -> None:
        if attempt := self._attempt(fact.subject, data.allocation, fact.id):
            nodes = self.state.nodes
            attempt.slots, attempt.waiting = data.slots, None
            # A replay of a log whose start is gone may not have seen the node join.
            known = (slot.node for slot in data.slots if slot.node in nodes)
            attempt.addresses = {node: nodes[node].report.address for node in known}

    @folds(AllocationReleased)
    def _revoked(self, data: AllocationReleased, fact: Fact) -> None:
        if data.reason and (attempt := self._attempt(fact.subject, data.allocation, fact.id)):
            attempt.refusal = data.reason

    @folds(PortsAcquired)
    def _leased(self, data: PortsAcquired, fact: Fact) -> None:
        if attempt := self._attempt(fact.subject, data.lease, fact.id):
            attempt.ports = data.ports

    @folds(CommandRejected)
    def _rejected(self, data: CommandRejected, fact: Fact) -> None:
        sent = fact.request
        if not sent or not isinstance(sent.data, RequestAllocation | AcquirePorts | StartProcesses):
            return
        if attempt := self._attempt(sent.job, sent.id, fact.id):
            attempt.refusal = Reason(data.code, data.message)

    @folds(ProcessesStarted)
    def _processes_started(self, data: ProcessesStarted, fact: Fact) -> None:
        for start in data.processes:
            attempt = self._attempt(fact.subject, start.id, fact.id)
            if attempt and (rank := _rank(attempt, start.id, data.node)) is not None:
                attempt.pids[rank] = start.pid

    @folds(ProcessesExited)
    def _processes_exited(self, data: ProcessesExited, fact: Fact) -> None:
        for end in data.processes:
            self._end(end, data.node, fact)

    @folds(ProcessesLost)
    def _processes_lost(self, data: ProcessesLost, fact: Fact) -> None:
        for node, ids in data.processes.items():
            for process in ids:
                message = "its node left or stopped answering"
                self._end(Exit(process, None, fact.time, "lost", None, message), node, fact)

    def _end(self, end: Exit, node: str, fact: Fact) -> None:
        """The first word on a process's end is final: a superseded attempt's result is ignored."""
        attempt = self._attempt(fact.subject, end.id, fact.id)
        if not attempt or (rank := _rank(attempt, end.id, node)) is None or rank in attempt.exits:
            return
        attempt.exits[rank] = end
        if is_failure(end):
            first, slots = attempt.first_failed, attempt.slots or []
            # A tree that is slow to clear is reported late. Only one node's clock can show that.
            if first is None or (
                slots[first].node == node and end.time < attempt.exits[first].time
            ):
                attempt.first_failed = rank


def _rank(attempt: Attempt, process: str, node: str) -> int | None:
    """The rank behind a process id, provided that `node` is where it was placed."""
    number, slots = process.rpartition("-")[2], attempt.slots or []
    if number.isdecimal() and int(number) < len(slots) and slots[int(number)].node == node:
        return int(number)
    return None
