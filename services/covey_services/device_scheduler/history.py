"""How the log's messages become the device scheduler's state, its fleet and its queue."""

import math

from msgspec import structs

from covey_schemas import allocations, lenient, nodes, quotas
from covey_schemas.envelopes import Fact, moment
from covey_schemas.units import seconds
from covey_services.device_scheduler.placement.fleet import Fleet
from covey_services.device_scheduler.placement.shapes import (
    Shape,
    avoiding,
    shape_of,
    sized,
    slot_count,
)
from covey_services.device_scheduler.queue import amounts
from covey_services.device_scheduler.queue.grants import Grant, Grants
from covey_services.device_scheduler.queue.lineup import Lineup
from covey_services.device_scheduler.queue.preemption import TRUCE_SECONDS
from covey_services.device_scheduler.queue.standing import Standing
from covey_services.device_scheduler.queue.waiting import CLAIMING, Kind, Queue, Waiter
from covey_services.device_scheduler.state import Allocation, Drain, SchedulerState
from covey_services.kernel import roster
from covey_services.kernel.alarms import Alarms
from covey_services.kernel.budget import Budget, weight
from covey_services.kernel.core import Core, folds
from covey_services.kernel.sharing import share_empties, shared

_GENERATIONS = 8


def entry(allocation: Allocation, shape: Shape) -> tuple[Kind, Waiter]:
    """How the queue knows a waiting allocation. A job's requests have the job's age."""
    request, claiming = allocation.request, allocation.claiming
    name, resumes = request.allocation, request.waited is not None
    kind = Kind(allocation.account, shape, request.parent, resumes, name if claiming else None)
    rank = CLAIMING if claiming else -request.priority
    age = allocation.asked.timestamp() if request.age is None else request.age
    return kind, Waiter(
        rank, age, allocation.number, name, request.priority, allocation.waits_since
    )


class AllocationHistory(Core):
    """The half of the device scheduler that folds facts and never decides."""

    STATE = SchedulerState
    state: SchedulerState

    def __init__(self, state: SchedulerState | None = None) -> None:
        self.state = state or SchedulerState()
        self.fleet = Fleet()
        self.queue = Queue()
        self.grants = Grants(self.fleet)
        self.standing = Standing(self.state.use, self.state.quotas)
        self.lineup = Lineup(self.queue, self.standing)
        self.suspected: dict[str, str] = {}
        self.suspensions = Alarms()
        self.avoiders: dict[str, Allocation] = {}
        """The waiters that rule some nodes out for now. `waits` has until when."""
        self.waits = Alarms()
        self.choice_changed = True
        self.shapes: dict[str, Shape] = {}
        self.outside = Budget()
        """The allocations of no job. A job's count with their job."""
        self._of_job: dict[str, dict[str, Allocation]] = {}
        self.departed: dict[str, None] = {}
        self.undated: dict[str, None] = {}
        """The nodes whose latest report has an end that the scheduler has yet to date."""
        self.vacated: dict[str, float] = {}
        """When each node last gave something back, as far as this instance has seen."""
        self.must_rejudge = self.room_changed = self.queue_grew = True
        self.news: str | None = None
        """The latest event that made room, which is the cause of the grants that follow."""
        busy = {slot.node for held in self.state.allocations.values() for slot in held.slots or ()}
        for name in sorted(self.state.nodes, key=lambda name: name not in busy):
            self._describe(name)
        for name, drain in self.state.drains.items():
            if drain.until is not None:
                self.suspensions.set(name, drain.until)
        for name, allocation in self.state.allocations.items():
            self._index(name, allocation)

    def of_job(self, job: str) -> Allocation | None:
        """The first of a job's allocations that waits, or else its latest."""
        own = list(self._of_job.get(job, {}).values())
        return next((one for one in own if one.slots is None), own[-1] if own else None)

    def all_of_job(self, job: str) -> list[Allocation]:
        """Those that wait, and those that are granted."""
        return list(self._of_job.get(job, {}).values())

    def title(self, name: str) -> str:
        """How users know an allocation."""
        job = self.state.allocations[name].job
        return f"job {job}" if job else f"allocation {name}"

    def ancestors(self, parent: str | None) -> list[Grant]:
        """What a job holds, and the job that submitted it, and so on."""
        found: list[Grant] = []
        for _ in range(_GENERATIONS):
            if parent is None or not (own := self._of_job.get(parent)):
                break
            found += filter(None, map(self.grants.all.get, own))
            parent = next(iter(own.values())).request.parent
        return found

    def _describe(self, name: str) -> None:
        if (member := self.state.nodes.get(name)) is None:
            return
        ends = self._end(name, member)
        closed = None if member.ready and name not in self.undated else "settling"
        if member.gone:
            closed, self.departed[name] = "lost", None
        elif name in self.state.drains or member.report.leaving:
            closed = "draining"
        self.room_changed = True
        if self.fleet.describe(member.report, closed, ends):
            self.must_rejudge = self.choice_changed = True
        drain = self.state.drains.get(name)
        self.fleet.machines[name].note = drain.reason if drain else None

    def _end(self, name: str, member: roster.Member) -> float:
        self.undated.pop(name, None)
        if member.gone or member.report.ends_in is None:
            return math.inf
        if (end := self.state.ends.get(name)) is None or end.join != member.join:
            self.undated[name] = None
        return end.time if end else math.inf

    def _index(self, name: str, allocation: Allocation) -> None:
        shape = self.shapes[name] = self.shapes.get(name) or shape_of(allocation.request)
        if allocation.avoiding_until is not None:
            shape = self.shapes[name] = avoiding(shape)
            self.avoiders[name] = allocation
            self.waits.set(name, allocation.avoiding_until)
        if allocation.job is not None:
            self._of_job.setdefault(allocation.job, {})[name] = allocation
        else:
            self.outside.add(name, weight(allocation.request))
        if allocation.slots is None:
            share_empties(allocation.request, allocation.request.resources)
            self.queue.add(*entry(allocation, shape))
            return
        request, since = allocation.request, allocation.since.timestamp() + allocation.skew
        least = slot_count(shape)
        shape = sized(shape, len(allocation.slots)) if request.more else shape
        grant = Grant(
            name,
            allocation.job,
            allocation.account,
            shape,
            allocation.slots,
            amounts.granted(shape, allocation.slots),
            since,
            request.priority,
            max(0, since - allocation.waits_since),
            allocation.late,
            request.preemptible,
            allocation.preempted,
            allocation.displaced,
            request.parent is not None,
        )
        if request.more:
            grant.least, grant.most, grant.resizes = least, least + request.more, request.resizes
            grant.resizing, grant.ceded = allocation.resizing, set(allocation.ceded)
        self.grants.add(grant)
        self.standing.hold(grant, 1)

    def _unindex(self, name: str, allocation: Allocation) -> None:
        shape = self.shapes[name]
        if self.avoiders.pop(name, None):
            self.shapes[name] = shape_of(allocation.request)
            self.waits.cancel(name)
        if allocation.slots is None:
            self.queue.remove(*entry(allocation, shape))
        else:
            self.standing.hold(self.grants.remove(name), -1)

    @folds(nodes.NodeJoined)
    def _joined(self, data: nodes.NodeJoined, fact: Fact) -> None:
        roster.enrol(self.state.nodes, data, fact.id)
        self._describe(data.node)
        self.news = fact.id

    @folds(nodes.NodeLeft, nodes.NodeLost, nodes.NodeReady)
    def _node_changed(
        self, data: nodes.NodeLeft | nodes.NodeLost | nodes.NodeReady, fact: Fact
    ) -> None:
        if roster.update(self.state.nodes, data):
            self._describe(data.node)
            self.news = fact.id

    @folds(nodes.NodeDrained, nodes.NodeResumed)
    def _drain_changed(self, data: nodes.NodeDrained | nodes.NodeResumed, fact: Fact) -> None:
        self.state.drains.pop(data.node, None)
        self.suspensions.cancel(data.node)
        if isinstance(data, nodes.NodeDrained):
            until = data.seconds and fact.steady + data.seconds
            self.state.drains[data.node] = Drain(data.reason, until)
            if until:
                self.suspensions.set(data.node, until)
        self._describe(data.node)
        self.news = fact.id

    @folds(nodes.NodeRemoved)
    def _removed(self, data: nodes.NodeRemoved, fact: Fact) -> None:
        if roster.remove(self.state.nodes, data):
            self.fleet.remove(data.node)
            self.grants.forget(data.node)
            self.departed.pop(data.node, None)
            self.vacated.pop(data.node, None)
            self.must_rejudge = self.room_changed = True
        self.state.ends.pop(data.node, None)
        self._drain_changed(nodes.NodeResumed(data.node), fact)

    @folds(allocations.AllocationWaiting, allocations.AllocationGranted)
    def _decided(
        self, data: allocations.AllocationWaiting | allocations.AllocationGranted, fact: Fact
    ) -> None:
        name, asked = data.allocation, fact.request
        if (allocation := self.state.allocations.get(name)) is None:
            if asked is None or not isinstance(asked.data, allocations.RequestAllocation):
                return
            self.state.requests += 1
            number, time = self.state.requests, fact.time
            steady = moment(fact.steady) if fact.skew else time
            allocation = Allocation(asked.data, asked.job, number, steady, time, fact.id)
            self.state.allocations[name], allocation.user = allocation, asked.user
            if isinstance(data, allocations.AllocationWaiting) and data.avoiding:
                allocation.avoiding_until = fact.steady + seconds(asked.data.avoid_for or 0)
        elif allocation.slots is not None:
            return
        elif isinstance(data, allocations.AllocationGranted):
            self._unindex(name, allocation)
            allocation.avoiding_until = None
        elif name in self.avoiders and not data.avoiding:
            self._unindex(name, allocation)
            allocation.avoiding_until, allocation.step = None, fact.id
            self.room_changed, self.news = True, fact.id
        else:
            allocation.waiting, allocation.step = data.reason, fact.id
            return
        if isinstance(data, allocations.AllocationGranted):
            allocation.slots, allocation.waiting = data.slots, None
            allocation.since, allocation.skew, allocation.step = fact.time, fact.skew, fact.id
            allocation.late = fact.steady >= allocation.waits_since + self.state.config.hold_after
            self.standing.settle(allocation.account, fact.steady)
            self.room_changed |= bool(allocation.request.more)
        else:
            allocation.waiting, self.queue_grew = shared(data.reason), True
        self._index(name, allocation)

    @folds(allocations.AllocationPreempted)
    def _preempted(self, data: allocations.AllocationPreempted, fact: Fact) -> None:
        known, times = self.state.allocations, self.state.preempted
        victim, claimant = known.get(data.allocation), known.get(data.claimant)
        if victim is None or claimant is None:
            return
        self._unindex(data.allocation, victim)
        self._unindex(data.claimant, claimant)
        victim.preempted = claimant.claiming = True
        claimant.displaced = sorted({*claimant.displaced, victim.account})
        self._index(data.allocation, victim)
        self._index(data.claimant, claimant)
        for user in [
            user for user in times if max(times[user].values()) + TRUCE_SECONDS < fact.steady
        ]:
            del times[user]
        times.setdefault(claimant.account, {})[victim.account] = fact.steady
        self.room_changed, self.news = True, fact.id

    @folds(allocations.AllocationResizing)
    def _resizing(self, data: allocations.AllocationResizing, fact: Fact) -> None:
        if (gang := self.state.allocations.get(data.allocation)) is None:
            return
        self._unindex(data.allocation, gang)
        gang.resizing, gang.ceded = True, sorted({*gang.ceded, *data.ceded})
        self._index(data.allocation, gang)
        if data.claimant and (claimant := self.state.allocations.get(data.claimant)):
            self._unindex(data.claimant, claimant)
            claimant.claiming = True
            self._index(data.claimant, claimant)
        self.room_changed, self.news = True, fact.id

    @folds(allocations.AllocationsUpdated)
    def _updated(self, data: allocations.AllocationsUpdated, fact: Fact) -> None:
        given = {name: value for name, value in structs.asdict(data).items() if value is not None}
        for name, allocation in list(self._of_job.get(fact.subject, {}).items()):
            self._unindex(name, allocation)
            with lenient.accepted():
                allocation.request = structs.replace(allocation.request, **given)
            del self.shapes[name]
            self._index(name, allocation)
        self.room_changed, self.news = True, fact.id

    @folds(allocations.AllocationReleased)
    def _released(self, data: allocations.AllocationReleased, fact: Fact) -> None:
        if (allocation := self.state.allocations.pop(data.allocation, None)) is not None:
            if allocation.slots is not None:
                self.standing.settle(allocation.account, fact.steady)
                for slot in allocation.slots:
                    self.vacated[slot.node] = fact.steady
            self._unindex(data.allocation, allocation)
            del self.shapes[data.allocation]
            self.outside.remove(data.allocation)
            if allocation.job is not None:
                del self._of_job[allocation.job][data.allocation]
                if not self._of_job[allocation.job]:
                    del self._of_job[allocation.job]
            self.room_changed, self.news = True, fact.id

    @folds(nodes.NodeSuspected)
    def _suspected(self, data: nodes.NodeSuspected, fact: Fact) -> None:
        self.suspected[data.node] = fact.id

    @folds(quotas.QuotaChanged, quotas.QuotaCleared)
    def _quota_changed(self, data: quotas.QuotaChanged | quotas.QuotaCleared, fact: Fact) -> None:
        self.state.quotas.apply(data)
        self.standing.requote()
        self.lineup.forget()
        self.must_rejudge = self.room_changed = True
        self.news = fact.id

    @folds(quotas.ConfigChanged)
    def _config_changed(self, data: quotas.ConfigChanged, fact: Fact) -> None:
        self.state.config = data.config
        self.room_changed, self.news = True, fact.id
