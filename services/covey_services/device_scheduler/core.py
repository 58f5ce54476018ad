"""The device scheduler: grants all of a request or none, in the order of the queue."""

import math
from collections.abc import Generator, Iterator
from functools import cache, partial

from covey_schemas import limits, nodes
from covey_schemas.allocations import (
    AllocationGranted,
    AllocationPreempted,
    AllocationReleased,
    AllocationResizing,
    AllocationsUpdated,
    AllocationWaiting,
    ExplainWait,
    Explanation,
    Ledger,
    ListDevices,
    ReleaseAllocation,
    RequestAllocation,
    UpdateAllocations,
)
from covey_schemas.base import DEVICE_SCHEDULER, Reason
from covey_schemas.envelopes import Request, moment
from covey_schemas.errors import Code, Rejected
from covey_schemas.limits import SUSPENSION_SECONDS
from covey_schemas.rights import Owned
from covey_schemas.supply import Demand, GetDemand
from covey_schemas.units import format_duration, seconds
from covey_services.device_scheduler.explaining import misfits, reasons, supply, why
from covey_services.device_scheduler.history import entry
from covey_services.device_scheduler.ledger import ledger
from covey_services.device_scheduler.placement import policies
from covey_services.device_scheduler.placement.choosers import Choosers
from covey_services.device_scheduler.placement.placer import Placer
from covey_services.device_scheduler.placement.shapes import Shape, avoiding, shape_of
from covey_services.device_scheduler.queue import amounts, order
from covey_services.device_scheduler.queue.board import Board
from covey_services.device_scheduler.queue.order import Turn
from covey_services.device_scheduler.queue.preemption import Preemption, Victim
from covey_services.device_scheduler.queue.prospects import Prospects
from covey_services.device_scheduler.queue.resizing import Resizing, enlarged
from covey_services.device_scheduler.queue.waiting import Kind, Subqueue
from covey_services.device_scheduler.queue.walk import Walk
from covey_services.device_scheduler.state import Allocation, SchedulerState
from covey_services.device_scheduler.supplies import Supplies
from covey_services.kernel.budget import weight
from covey_services.kernel.core import answers, handles, owns
from covey_services.kernel.decisions import (
    Answer,
    Decision,
    Decisions,
    Emit,
    Fault,
    contained,
    internal,
)

_REASONS_REMEMBERED = 100
_SHAPES_OBSERVED = 10_000

_Sizes = tuple[amounts.Amounts, int] | None


class DeviceScheduler(Supplies):
    """Decides on top of the allocations' history."""

    NAME = DEVICE_SCHEDULER

    def __init__(
        self,
        state: SchedulerState | None = None,
        policy: policies.Policy | None = None,
        choosers: Choosers | None = None,
    ) -> None:
        super().__init__(state)
        policy = policy or policies.POLICIES[policies.DEFAULT]()
        self.placer = Placer(self.fleet, policy, choosers or {})
        self._prospects = Prospects(self.fleet, self.grants)
        self._no_fit: dict[Shape, Reason] = {}
        self._rejudged: dict[Kind, Subqueue] = {}
        self._next_walk = math.inf
        self._rested = -math.inf
        """Until then, walks are brief."""

    def board(self, now: float) -> Board:
        """What the queue's rules look at."""
        state, held = self.state, (self.queue, self.grants, self.standing, self.placer)
        indexes = self.lineup, self._prospects
        return Board(now, state.config, *held, *indexes, self.ancestors, state.preempted)

    def take_over(self) -> None:
        super().take_over()
        self.suspected.clear()
        for shape in list(self.shapes.values())[-_SHAPES_OBSERVED:]:
            self._observe(shape)

    def _observe(self, shape: Shape) -> None:
        for group in shape.groups:
            # A size that no node could meet, often a typo, says nothing of the work to come.
            if self.fleet.ever.fitting(group.size):
                self.placer.policy.observe(group.size, group.copies)

    @owns(RequestAllocation, ReleaseAllocation)
    def _owned(self, data: RequestAllocation | ReleaseAllocation) -> Iterator[Owned]:
        for name in (data.allocation, getattr(data, "replaces", None)):
            if (known := self.state.allocations.get(name or "")) and known.job is None:
                yield Owned(f"the allocation {name}", known.user)

    def _own(self, name: str, request: Request) -> Allocation | None:
        """The allocation of that name, provided that the sender may act on it."""
        allocation = self.state.allocations.get(name)
        if allocation is not None and allocation.job != request.job:
            message = f"the allocation {name} belongs to job {allocation.job}. Cancel the job."
            raise Rejected(Code.FORBIDDEN, message)
        return allocation

    @handles(RequestAllocation)
    def _request(self, data: RequestAllocation, request: Request, now: float) -> Decisions:
        name, subject, shape = data.allocation, request.job or data.allocation, shape_of(data)
        if request.job is None and (fields := data.drivers_fields()):
            raise Rejected(Code.FORBIDDEN, f"only the job driver sets {' and '.join(fields)}.")
        if (known := self._own(name, request)) is not None:
            answer = self._again(known, shape)
            if isinstance(answer, AllocationWaiting) and not data.wait:
                raise Rejected(answer.reason.code, answer.reason.message)
            yield Answer(request.ticket, subject, answer)
            return
        if len(self.state.allocations) >= (most := 2 * limits.OPEN_JOBS):
            message = f"{most:,} allocations exist, which is the limit. Release some."
            raise Rejected(Code.LIMIT, message)
        if request.job is None:
            self.outside.check(weight(data), limits.OPEN_BYTES, "allocations")
            self.state.quotas.check(request.sender, data.user, data.priority, data.time_limit)
        if data.replaces and self._own(data.replaces, request):
            old = self.grants.elastic.get(data.replaces) if data.resizes else None
            kept = old and not old.preempted and Resizing(self.judged(now)).successor(old)
            yield Emit(request.job or data.replaces, AllocationReleased(data.replaces))
            if kept:
                yield Answer(request.ticket, subject, AllocationGranted(name, kept))
                return
        self._observe(shape)
        self.age(now)
        waits = bool(data.avoid and seconds(data.avoid_for or 0))
        if waits := waits and self.placer.could_ever(avoiding(shape)):
            shape = avoiding(shape)
        outcome: AllocationGranted | Reason
        is_first = not (self.queue.subqueues or self.standing.has_quotas or data.more)
        if is_first and (slots := self.placer.place(shape)):
            outcome = AllocationGranted(name, slots)
        else:
            time, number = moment(now), self.state.requests + 1
            newcomer = Allocation(data, request.job, number, time, time, "", user=request.user)
            outcome = yield from self._admit(newcomer, shape, now)
        if not isinstance(outcome, Reason):
            yield Answer(request.ticket, subject, outcome)
        elif data.wait:
            yield Answer(request.ticket, subject, AllocationWaiting(name, outcome, waits))
        else:
            raise Rejected(outcome.code, outcome.message)

    def _admit(
        self, newcomer: Allocation, shape: Shape, now: float
    ) -> Generator[Decision, None, AllocationGranted | Reason]:
        """A new request's grant or reason, after any grants to those who come before it."""
        kind, waiter = entry(newcomer, shape)
        yield from self._judge_all()
        subqueue = self.queue.add(kind, waiter)
        try:
            if subqueue.verdict is None:
                self._judge(subqueue, {})
            if subqueue.verdict:
                return self._hopeless(subqueue)
            while True:
                walk, changes = Walk(self.board(now)), self.queue.changes
                own = order.last(waiter, subqueue)
                depth = self._depth(now) if newcomer.request.wait else order.DEPTH
                for turn in order.turns(walk.board, depth) if walk.has_room(subqueue) else ():
                    if turn.waiter is waiter:
                        own = turn
                        if not walk.excess(turn) and (granted := walk.grant(turn)):
                            return enlarged(walk, turn, granted, newcomer.request.more)
                        break
                    yield from self._try(walk, turn, None)
                    if self.queue.changes != changes:
                        break
                if self.queue.changes == changes:
                    return reasons.of_turn(walk, own, self.title)
        finally:
            self.queue.remove(kind, waiter)

    def _again(self, known: Allocation, shape: Shape) -> AllocationGranted | AllocationWaiting:
        name = known.request.allocation
        if shape_of(known.request) != shape:
            message = (
                f"the allocation {name} exists with other needs. Release it, or use a new name."
            )
            raise Rejected(Code.EXISTS, message)
        if known.slots is not None:
            return AllocationGranted(name, known.slots)
        reason = known.waiting or reasons.busy(shape)
        return AllocationWaiting(name, reason, name in self.avoiders)

    def _hopeless(self, subqueue: Subqueue) -> Reason:
        """The reason of waiters that could not start even if nothing else ran."""
        if subqueue.verdict == Code.QUOTA:
            return reasons.beyond_quota(subqueue, self.standing)
        return self._misfit(subqueue.shape)

    def _misfit(self, shape: Shape) -> Reason:
        if shape not in self._no_fit:
            if len(self._no_fit) > _REASONS_REMEMBERED:
                self._no_fit.clear()
            self._no_fit[shape] = Reason(Code.NO_FIT, " ".join(misfits.no_fit(shape, self.fleet)))
        return self._no_fit[shape]

    @handles(ReleaseAllocation)
    def _release(self, data: ReleaseAllocation, request: Request, now: float) -> Decisions:
        self._own(data.allocation, request)
        released = AllocationReleased(data.allocation)
        yield Answer(request.ticket, request.job or data.allocation, released)

    @handles(UpdateAllocations)
    def _update(self, data: UpdateAllocations, request: Request, now: float) -> Decisions:
        if request.job is None:
            raise Rejected(Code.FORBIDDEN, "only the job driver sends this. Send job.update.")
        updated = AllocationsUpdated(data.priority, data.time_limit, data.lasts)
        yield Answer(request.ticket, request.job, updated)

    def reconcile(self, now: float) -> Decisions:
        yield from self.date_endings(now)
        self.age(now)
        for node in self.suspensions.due(now):
            yield Emit(node, nodes.NodeResumed(node))
        while self.suspected:
            node, cause = self.suspected.popitem()
            open_nodes = [name for name, one in self.fleet.machines.items() if not one.closed]
            if node in open_nodes and len(open_nodes) > 1:
                reason = (
                    f"suspended for {format_duration(SUSPENSION_SECONDS)}: different commands "
                    "failed here at once, and then succeeded elsewhere"
                )
                yield Emit(node, nodes.NodeDrained(node, reason, SUSPENSION_SECONDS), cause)
        while self.departed:
            yield from contained(self._revoke(self.departed.popitem()[0]))
        for allocation in self._done_avoiding(now):
            yield from self._for(allocation, self._stop_avoiding(allocation))
        yield from self._judge_all()
        if self.queue_grew:
            self.queue_grew, self._next_walk = False, min(self._next_walk, max(now, self._rested))
        if self.room_changed or self._next_walk <= now:
            yield from self._start_waiters(now)
            yield from self._resize(now) if self.grants.elastic else ()
        yield from self._tell_verdicts()

    def _done_avoiding(self, now: float) -> list[Allocation]:
        """The waiters whose time is up, or for which no other nodes are left."""
        names = dict.fromkeys(self.waits.due(now))
        if self.choice_changed:
            self.choice_changed, fits = False, cache(self.placer.could_ever)
            names |= {name: None for name in self.avoiders if not fits(self.shapes[name])}
        return [self.avoiders[name] for name in names]

    def _revoke(self, node: str) -> Decisions:
        """A grant ends with its node, except a job's: its driver first stops the rest."""
        member = self.state.nodes[node]
        for name in sorted(self.fleet.machines[node].holders) if member.gone else ():
            if self.state.allocations[name].job is None:
                reason = Reason("node_lost", f"node {node} is lost.")
                yield Emit(name, AllocationReleased(name, reason), member.join)

    def _stop_avoiding(self, allocation: Allocation) -> Decisions:
        shape = shape_of(allocation.request)
        fits = self.placer.could_ever(shape)
        reason = reasons.done_avoiding(shape) if fits else self._misfit(shape)
        waiting = AllocationWaiting(allocation.request.allocation, reason)
        yield Emit(allocation.subject, waiting, self.news)

    def _unjudged(self) -> list[Subqueue]:
        """The subqueues of which it is not known whether they could ever start."""
        subqueues = self.queue.subqueues if self.must_rejudge else self.queue.unjudged
        if self.must_rejudge:
            self._no_fit.clear()
        self.must_rejudge = False
        return list(subqueues.values())

    def _size_up(self, shape: Shape) -> _Sizes:
        """What a shape needs and on how many nodes, if it could ever fit."""
        if not self.placer.could_ever(shape):
            return None
        return amounts.needed(shape, self.fleet.ever), amounts.fewest_nodes(shape, self.fleet.ever)

    def _judge(self, subqueue: Subqueue, known: dict[Shape, _Sizes]) -> None:
        """Many users' subqueues have one shape, so those judged together share what is `known`."""
        if (shape := subqueue.shape) not in known:
            known[shape] = self._size_up(shape)
        verdict: str = Code.NO_FIT
        if sizes := known[shape]:
            subqueue.need, subqueue.nodes = sizes
            verdict = Code.QUOTA if self.standing.beyond(subqueue.user, subqueue.need) else ""
        if verdict != subqueue.verdict:
            self.queue.judge(subqueue, verdict)
            self._rejudged[subqueue.kind] = subqueue

    def _judge_all(self) -> Decisions:
        """Judge what is new or may have changed."""
        known: dict[Shape, _Sizes] = {}
        for subqueue in self._unjudged() if self.must_rejudge or self.queue.unjudged else ():
            try:
                self._judge(subqueue, known)
            except Exception as error:
                yield Fault(error)
                for allocation in self._waiters(subqueue):
                    yield from self._refuse(allocation, internal(error))

    def _tell_verdicts(self) -> Decisions:
        """Correct the reasons of those that a changed verdict has left waiting."""
        while self._rejudged:
            subqueue = self._rejudged.popitem()[1]
            for one in self._waiters(subqueue):
                told = one.waiting.code if one.waiting else ""
                if told != subqueue.verdict and (subqueue.verdict or told == Code.NO_FIT):
                    yield from self._for(one, self._tell_verdict(one, subqueue))

    def _tell_verdict(self, allocation: Allocation, subqueue: Subqueue) -> Decisions:
        reason = self._hopeless(subqueue) if subqueue.verdict else reasons.busy(subqueue.shape)
        yield from self._tell(allocation, reason)

    def _waiters(self, subqueue: Subqueue) -> list[Allocation]:
        return [self.state.allocations[waiter.allocation] for waiter in subqueue.waiters]

    def _depth(self, now: float) -> int:
        return order.DEPTH if self._rested <= now else order.BRIEF_DEPTH

    def _start_waiters(self, now: float) -> Decisions:
        """Walk the queue until nothing more can start. Each grant may change its order."""
        self._next_walk, changes = math.inf, -1
        depth = self._depth(now)
        while self.queue.of_user and self.queue.changes != changes:
            walk, changes = Walk(self.board(now)), self.queue.changes
            preemption = Preemption(walk)
            for turn in order.turns(walk.board, depth):
                yield from self._try(walk, turn, preemption)
                if self.queue.changes != changes:
                    yield from self._judge_all()
                    break
            else:
                self._next_walk = walk.wake
                if len(walk.passed) >= order.BRIEF_DEPTH:
                    if depth == order.BRIEF_DEPTH:
                        self._next_walk = min(walk.wake, self._rested)
                    else:
                        self._rested = now + len(walk.passed) * order.REST_SECONDS
                yield from self._retell(walk)
        self.room_changed = False

    def _try(self, walk: Walk, turn: Turn, preemption: Preemption | None) -> Decisions:
        """Start a waiter, pre-empt for it, or pass it over."""
        excess, subqueue = walk.excess(turn), turn.subqueue
        if not excess and (walk.has_room(subqueue) or self.grants.may_yield):
            allocation = self.state.allocations[turn.waiter.allocation]
            yield from self._for(allocation, self._start(allocation, walk, turn, preemption))
        walk.pass_over(turn, excess)

    def _start(
        self, allocation: Allocation, walk: Walk, turn: Turn, preemption: Preemption | None
    ) -> Decisions:
        name = turn.waiter.allocation
        if granted := walk.grant(turn):
            granted = enlarged(walk, turn, granted, allocation.request.more)
            yield Emit(allocation.subject, granted, self.news)
            return
        shrinking: dict[str, list[Victim]] = {}
        for grant, ground in preemption.victims(turn) if preemption else ():
            if grant.places:
                shrinking.setdefault(grant.allocation, []).append(Victim(grant, ground))
                continue
            reason = reasons.preempted(self.title(name), allocation.account, ground)
            preempted = AllocationPreempted(grant.allocation, name, reason, grant.waited)
            yield Emit(grant.job or grant.allocation, preempted, allocation.step)
        for gang, parts in shrinking.items():
            ceded = sorted(place for part in parts for place in part.grant.places)
            reason = reasons.shrunk(
                len(ceded), self.title(name), allocation.account, parts[0].ground
            )
            resizing = AllocationResizing(gang, reason, ceded, name)
            yield Emit(self.state.allocations[gang].subject, resizing, allocation.step)

    def _resize(self, now: float) -> Decisions:
        resizing = Resizing(self.board(now))

        def tell() -> Decisions:
            for change in list(resizing.due()):
                reason, gang = reasons.resized(change, self.fleet), change.grant
                yield Emit(gang.job or "", AllocationResizing(gang.allocation, reason), self.news)

        yield from contained(tell())
        self._next_walk = min(self._next_walk, resizing.wake)
        self.room_changed = False

    def _retell(self, walk: Walk) -> Decisions:
        """Give a new reason to waiters that a quota has begun to stop, or no longer stops."""
        for turn, excess in walk.passed:
            first = self.state.allocations[turn.waiter.allocation]
            if bool(excess) == _told_of_quota(first):
                continue
            reason = reasons.over_quota(excess) if excess else reasons.busy(turn.subqueue.shape)
            # Those behind the first meet the quota again as soon as it has started.
            for one in self._waiters(turn.subqueue) if excess else [first]:
                if bool(excess) != _told_of_quota(one):
                    yield from self._for(one, self._tell(one, reason))

    def _tell(self, allocation: Allocation, reason: Reason) -> Decisions:
        name = allocation.request.allocation
        waiting = AllocationWaiting(name, reason, name in self.avoiders)
        yield Emit(allocation.subject, waiting, self.news)

    def _for(self, allocation: Allocation, steps: Decisions) -> Decisions:
        return contained(steps, partial(self._refuse, allocation))

    def _refuse(self, allocation: Allocation, reason: Reason) -> Decisions:
        refused = AllocationReleased(allocation.request.allocation, reason)
        yield Emit(allocation.subject, refused, allocation.step)

    def wake_at(self) -> float | None:
        times = self.suspensions.next(), self.waits.next(), self._next_walk, self.next_ending()
        return min((time for time in times if time and time < math.inf), default=None)

    @answers(ListDevices)
    def ledger(self, query: ListDevices, now: float = 0) -> Ledger:
        """Who holds what."""
        return ledger(self.state, self.fleet, self.placer.choosers)

    @answers(ExplainWait)
    def explain(self, query: ExplainWait, now: float = 0) -> Explanation:
        """Why an allocation waits, as things stand."""
        named = self.state.allocations.get(query.allocation or "")
        if (allocation := named or self.of_job(query.job or "")) is None:
            subject = f"job {query.job}" if query.job else f"allocation {query.allocation}"
            raise Rejected(Code.NOT_FOUND, f"{subject} neither waits for nor holds any resources.")
        found = why.explain(board := self.judged(now), allocation, self)
        return supply.told(found, board, self.shapes[found.allocation], self.offers(now))

    @answers(GetDemand)
    def _demand(self, query: GetDemand, now: float) -> Demand:
        return self.demand(query, self.judged(now))

    def judged(self, now: float) -> Board:
        """The board, for a reader that decides nothing."""
        self.age(now)
        known: dict[Shape, _Sizes] = {}
        for subqueue in self._unjudged():
            self._judge(subqueue, known)
        return self.board(now)


def _told_of_quota(allocation: Allocation) -> bool:
    return allocation.waiting is not None and allocation.waiting.code == Code.QUOTA
