"""What replay, the dashboard and backup may ask of a fold. The cores' state stays behind it.

Every time here is on the wall clock.
"""

from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from typing import Literal, cast

from msgspec import Struct, structs

from covey_schemas.allocations import ExplainWait, Explanation, Ledger, ListDevices
from covey_schemas.base import SERVICES, Reason
from covey_schemas.jobs import AttemptView, JobState, JobView, ProcessView, RerunJob, SubmitJob
from covey_schemas.nodes import ListNodes, NodeJoined, NodeView
from covey_schemas.ports import ListPorts, PortsView
from covey_schemas.processes import Exit
from covey_schemas.resources import Slot
from covey_schemas.usage import GetUsage, UsageReport
from covey_services.cores import build
from covey_services.device_scheduler.core import DeviceScheduler
from covey_services.device_scheduler.explaining import why
from covey_services.device_scheduler.queue import order
from covey_services.device_scheduler.state import Allocation
from covey_services.job_driver import endings, task_views, views
from covey_services.job_driver.core import JobDriver
from covey_services.job_driver.state import Array, Job
from covey_services.kernel.fold import Fold
from covey_services.port_allocator.core import PortAllocator
from covey_services.process_manager.core import ProcessManager

TaskChoice = Literal["all", "running", "failed"]


class JobRecord(Struct, frozen=True, gc=False):
    """Far cheaper than a JobView. `nonce` tells the job from another that had its id."""

    id: str
    nonce: str
    spec: SubmitJob
    attempt: int
    cancelling: bool


class AllocationRecord(Struct, frozen=True, gc=False):
    """It holds `slots` since `since`, having `waited` some seconds. With none, it still waits."""

    name: str
    holder: str
    """Its job, or else its own name."""
    slots: list[Slot] | None
    since: datetime
    waited: float


class QueueEntry(Struct, frozen=True, gc=False):
    """A waiting job, or an outside caller's request. `age` serves only to order them."""

    name: str
    is_job: bool
    priority: int
    since: datetime
    age: float


class ProcessRecord(Struct, frozen=True, gc=False):
    """A process that is starting, or that runs as `pid`."""

    id: str
    node: str
    job: str | None
    pid: int | None


class ReadModel:
    """All four services' state, as far as `fold` has been fed."""

    def __init__(self) -> None:
        self.fold = Fold(build(name) for name in SERVICES)

    # A snapshot replaces a core, so none is kept.
    @property
    def _jobs(self) -> dict[str, Job]:
        return cast(JobDriver, self.fold.cores[JobDriver.NAME]).state.jobs

    @property
    def _scheduler(self) -> DeviceScheduler:
        return cast(DeviceScheduler, self.fold.cores[DeviceScheduler.NAME])

    @property
    def _manager(self) -> ProcessManager:
        return cast(ProcessManager, self.fold.cores[ProcessManager.NAME])

    def job(self, job: str) -> JobRecord | None:
        if (one := self._jobs.get(job)) is None:
            return None
        return JobRecord(one.id, one.nonce, one.spec, one.attempts[-1].number, one.cancelling)

    def job_states(
        self, wanted: Callable[[str, SubmitJob], bool] | None = None
    ) -> dict[str, JobState]:
        """By id, oldest first: of every job, or of those whose id and spec are `wanted`."""
        jobs = self._jobs.items()
        return {id: views.state_of(job) for id, job in jobs if not wanted or wanted(id, job.spec)}

    def view(
        self, job: str, attempt: int | None = None, task: int | None = None, listed: bool = False
    ) -> JobView:
        """A known job, as `job.get` would give it."""
        return views.view(self._jobs[job], self._jobs, attempt, task, listed)

    def spec(self, job: str) -> SubmitJob:
        return self._jobs[job].spec

    def nodes_of(self, job: str) -> list[str]:
        """Where a job holds slots, or last ran."""
        return views.nodes_of(self._jobs[job])

    def earlier_attempt(self, job: str, number: int) -> AttemptView | None:
        """How an attempt ended, if another followed it. A view lists only the latest few."""
        for one in self._jobs[job].attempts[:-1]:
            if one.number == number and one.reason is not None:
                return AttemptView(number, one.reason, one.failure)
        return None

    def ranks(self, job: str, attempt: int) -> list[ProcessView]:
        """A gang's processes, with the `cause` and `message` that only tasks have in a view."""
        found = self._jobs[job]
        runs = (found.run_of(one) for one in found.attempts if one.number == attempt)
        ends = run.exits if (run := next(runs, None)) else {}
        return [
            structs.replace(one, cause=end.cause, message=end.message or end.signal)
            if (end := ends.get(one.rank))
            else one
            for one in self.view(job, attempt).processes
        ]

    def task_positions(self, job: str, which: TaskChoice) -> Sequence[int]:
        """An array's tasks so far, for `task`. The failed are in the order of their failure."""
        return task_views.positions(self._jobs[job], self._array(job), which)

    def task(self, job: str, position: int) -> ProcessView:
        """The process of a task that failed, or else its first."""
        return task_views.view(self._jobs[job], self._array(job), position)

    def _array(self, job: str) -> Array:
        return cast(Array, self._jobs[job].array)

    def failed_tasks(self, job: str, exits: list[Exit]) -> int | None:
        """How many of these exits are failures, if the job is an array."""
        found = self._jobs.get(job)
        return sum(map(endings.is_failure, exits)) if found and found.array else None

    def unanswered_submissions(self) -> int:
        commands = (one.request.data for one in self.fold.inbox.pending.values())
        return sum(isinstance(command, SubmitJob | RerunJob) for command in commands)

    def allocation(self, name: str) -> AllocationRecord | None:
        found = self._scheduler.state.allocations.get(name)
        return None if found is None else _allocation(found)

    def allocations(self) -> Iterator[AllocationRecord]:
        return map(_allocation, self._scheduler.state.allocations.values())

    def allocation_count(self) -> int:
        return len(self._scheduler.state.allocations)

    def queue(self, now: float) -> list[QueueEntry]:
        """In the scheduler's order. Last, by priority and age, are those that it cannot start."""
        known = self._scheduler.state.allocations
        entries = [
            QueueEntry(job.id, True, job.spec.priority, job.submitted, job.age)
            for job in self._jobs.values()
            if views.state_of(job) == "waiting"
        ]
        entries += [
            QueueEntry(name, False, one.request.priority, one.since, one.asked.timestamp())
            for name, one in known.items()
            if one.job is None and one.slots is None
        ]
        places: dict[tuple[str, bool], int] = {}
        for turn in order.everyone(self._scheduler.judged(now + self.fold.clock.skew)):
            one = known[turn.waiter.allocation]
            places.setdefault((one.subject, one.job is not None), len(places))
        last = len(places)
        return sorted(
            entries,
            key=lambda e: (places.get((e.name, e.is_job), last), -e.priority, e.age, e.name),
        )

    def explain(self, query: ExplainWait, now: float) -> Explanation:
        """Raises Rejected unless the scheduler knows the job or the allocation."""
        return self._scheduler.explain(query, now + self.fold.clock.skew)

    def reason(self, entry: QueueEntry, now: float) -> Reason | None:
        """That of `explain`, at a fraction of its cost. None unless the scheduler has it wait."""
        scheduler, name = self._scheduler, entry.name
        found = scheduler.of_job(name) if entry.is_job else scheduler.state.allocations.get(name)
        if found is None:
            return None
        return why.reason_alone(scheduler.judged(now + self.fold.clock.skew), found, scheduler)

    def devices(self) -> Ledger:
        return self._scheduler.ledger(ListDevices())

    def ports(self) -> PortsView:
        return cast(PortAllocator, self.fold.cores[PortAllocator.NAME]).ports(ListPorts())

    def nodes(self) -> list[NodeView]:
        return self._manager.nodes(ListNodes(), self.fold.clock.latest)

    def usage(self, query: GetUsage, now: float) -> UsageReport:
        """As `usage.get` would give it, with what is still held counted up to `now`."""
        return self._manager.usage(query, now + self.fold.clock.skew)

    def reports(self) -> list[NodeJoined]:
        """What each node that has neither left nor been lost would report now."""
        present = (node for node in self._manager.state.nodes.values() if not node.gone)
        return [structs.replace(node.report, processes=sorted(node.alive)) for node in present]

    def live_processes(self) -> Iterator[ProcessRecord]:
        live = (one for one in self._manager.state.processes.values() if one.live)
        return (ProcessRecord(one.id, one.node, one.job, one.pid) for one in live)


def _allocation(one: Allocation) -> AllocationRecord:
    waited = max(0, (one.since - one.asked).total_seconds() + one.skew) if one.slots else 0
    return AllocationRecord(one.request.allocation, one.subject, one.slots, one.since, waited)
