"""An array: tasks that fail and retry alone, streamed through holdings, its lanes."""

import itertools
from collections.abc import Iterator
from typing import Any

from covey_schemas import limits
from covey_schemas.base import Reason
from covey_schemas.errors import EXIT_COVEY
from covey_schemas.jobs import FINISHED, Failure
from covey_schemas.lifetimes import SPARE_SECONDS
from covey_schemas.units import plural
from covey_services.job_driver import endings, holdings, launch, solo, task_views
from covey_services.job_driver.avoidance import Avoidance
from covey_services.job_driver.endings import Verdict
from covey_services.job_driver.engine import Doomed
from covey_services.job_driver.holdings import Status
from covey_services.job_driver.pace import Pace
from covey_services.job_driver.state import Array, DriverState, Holding, Job
from covey_services.kernel.decisions import Decisions

TENURE_SECONDS = 1.0
"""A lane is kept this long before it goes to the back of the queue for the sake of others."""

_RETRIES_SCANNED = 1000
_DONE = Reason(FINISHED, "every task has ended")
_COMMAND_ENDED = Reason(FINISHED, "the command of its task has succeeded")
_PEER_ENDED = Reason("peer_failed", "another rank of its task has failed")


class ArrayJob:
    """The `engine.Workload` of an array."""

    def __init__(
        self,
        job: Job,
        array: Array,
        pace: Pace,
        state: DriverState,
        avoidance: Avoidance,
        now: float,
    ) -> None:
        self.job, self._array, self._pace, self._state, self._now = job, array, pace, state, now
        self._avoidance = avoidance
        self.wake: float | None = None
        self._total = len(pace.tasks)
        if array.refusal is None:
            pace.pauses = 0

    def has_started(self) -> bool:
        return self._array.began

    def reason_to_end(self) -> Reason | None:
        array, most = self._array, self.job.spec.max_failures
        if most is not None and len(array.failed) >= most:
            return Reason("max_failures", f"{plural(most, 'task')} failed, which is its limit")
        if (refusal := array.refusal) is not None:
            tired = self._pace.pauses > endings.FREE_RETRIES and not array.out
            if tired or refusal.code != endings.NOT_STARTED:
                return refusal
        over = array.succeeded + len(array.failed) + len(array.cancelled)
        return _DONE if over == self._total and not array.out else None

    def judge(self, reason: Reason) -> Verdict | None:
        array = self._array
        if not array.failed and array.cancelled and reason is _DONE:
            count = f"{len(array.cancelled):,} of {self._total:,}"
            return Verdict(Reason(endings.CANCELLED.code, f"{count} tasks were cancelled"))
        if not array.failed:
            return None if array.succeeded == self._total else Verdict(reason)
        first, end = task_views.view(self.job, array, array.failed[0]), array.ends[array.failed[0]]
        who = f"rank {first.rank} of " * ((self.job.spec.replicas or 1) > 1) + f"task {first.task}"
        how = endings.of_process(who, first.node, end).message
        left = self._total - array.succeeded - len(array.failed)
        message = f"{len(array.failed):,} of {self._total:,} tasks failed"
        message += f", and {left:,} were left undone" if left else ""
        failure = Failure(first.rank, first.node, first.id, first.exit_code, end.signal, first.task)
        reason = Reason("tasks_failed", f"{message}. The first: {how}")
        return Verdict(reason, first.exit_code or EXIT_COVEY, failure)

    def wants(self, holding: Holding) -> bool:
        status = holdings.status(self.job, holding)
        if status is Status.QUEUED and not self._is_surplus():
            self._pace.queued[holding.id] = None
            return True
        self._pace.queued.pop(holding.id, None)
        if status is Status.REFUSED:
            self._pace.refused(self._now)
        return bool(holding.live) or (status is not Status.REFUSED and self._takes_work(holding))

    def doomed(self, holding: Holding) -> Iterator[Doomed]:
        array, runs = self._array, self.job.runs
        if (run := runs.get(holding.run or "")) and solo.has_succeeded(self.job.spec, run):
            yield run, run.live(), _COMMAND_ENDED
        elif run and not all(map(endings.succeeded, run.exits.values())):
            yield run, run.live(), _PEER_ENDED
        for asked, reason in (
            (array.cancelled, endings.CANCELLED),
            (array.requeued, endings.REQUEUING),
        ):
            for position in sorted(array.out.keys() & asked) if asked else ():
                if (run := runs[array.out[position]]).holding == holding.id:
                    yield run, [at for at in run.live() if run.tasks[at] == position], reason

    @property
    def _most(self) -> int:
        """How many lanes it may have."""
        spec = self.job.spec
        return 0 if spec.hold else min(spec.max_parallel or limits.LANES, limits.LANES)

    def _is_surplus(self) -> bool:
        return len(self.job.holdings) > self._most

    def _takes_work(self, lane: Holding) -> bool:
        stays = not (self._is_surplus() or self._must_give_way(lane) or self._must_move(lane))
        return stays and self._is_open(lane) and self._avoidance.accepts(lane)

    def _is_open(self, lane: Holding) -> bool:
        for slot in lane.slots:
            if not self._state.is_open(slot.node):
                return False
            # The scheduler has judged the first tasks of a lane.
            end = lane.used and self._state.ends.get(slot.node)
            if end and self._now + holdings.lasts(self.job) + SPARE_SECONDS >= end:
                return False
            report = self._state.nodes[slot.node].report
            held = {(d.type, d.id) for d in slot.devices}
            if held and any(d.withheld and (d.type, d.id) in held for d in report.devices):
                return False
        return True

    def _node(self, lane: Holding) -> str:
        """Where a lane is. Of several nodes, one on which a task has failed stands for all."""
        doubtful = self._failed_on() if len(lane.slots) > 1 else ()
        return next((one.node for one in lane.slots if one.node in doubtful), lane.slots[0].node)

    def _must_give_way(self, lane: Holding) -> bool:
        others_wait = len(waiters := self._state.waiters) > (self.job.id in waiters)
        contested = others_wait or lane.granted <= self._state.requoted
        return contested and lane.used and self._now - lane.granted >= TENURE_SECONDS

    def _must_move(self, lane: Holding) -> bool:
        """Whether a retry needs a lane on another node, and the array may have no more lanes."""
        node, lanes, most = self._node(lane), self.job.holdings, self.job.spec.max_parallel
        if most is None or len(lanes) < most or node in lane.avoid or node not in self._failed_on():
            return False
        together = all(one.slots and self._node(one) == node for one in lanes.values())
        return together and lane.used and self._avoidance.has_choice([node])

    def _failed_on(self) -> set[str]:
        return set(itertools.islice(self._array.failed_on.values(), 8))

    def use(self, holding: Holding) -> Decisions:
        job, array, pace, live = self.job, self._array, self._pace, holding.live
        if live > pace.chunk // 2 or (live and not self._takes_work(holding)):
            return
        pace.adapt(holding.id, self._now)
        left = self._total - len(array.codes) + len(array.again)
        # A plugin must hear of each release before the next assignment, and a task that waits on a
        # node would start even after the last failure that is allowed.
        spec = job.spec
        singly = bool(spec.resources.devices or spec.max_failures or spec.replicas or spec.keep_up)
        singly = singly or holding.slots[0].node in self._avoidance.doubted
        size = 1 if singly else max(1, pace.share(left, len(job.holdings)))
        if live and (pace.chunk == 1 or singly or left <= len(job.holdings) or live > size):
            return
        if positions := self._tasks_for(holding, size):
            if spec.replicas:
                start = launch.of_gang(job, holding, self._now, positions[0])
            else:
                start = launch.of_tasks(job, array, holding, positions, self._now)
            yield holdings.send(job, start, holding.news)
            pace.sent(holding.id, len(start.processes) // len(holding.slots), self._now)
        elif not live:
            yield from holdings.advance(job, holding, wanted=False)

    def _tasks_for(self, lane: Holding, count: int) -> list[int]:
        if self._avoidance.spares_retries(lane):
            return self._fresh(count)
        node = self._node(lane)
        return self._ready(count, None if lane.avoid_for and node in lane.avoid else node)

    def _fresh(self, count: int) -> list[int]:
        unsent = range(len(self._array.codes), self._total)
        wanted = itertools.filterfalse(self._array.cancelled.__contains__, unsent)
        return list(itertools.islice(wanted, count))

    def request(self, unwanted: Holding | None = None) -> Decisions:
        if unwanted is None:
            yield from self._grow()
        elif unwanted.refusal is None and self._is_open(unwanted) and not self._is_surplus():
            # It queues again behind those who wait. If they cannot use the slot, it comes back.
            yield from self._withdraw()
            if self._ready(1):
                yield from self._request_lane(unwanted)

    def _grow(self) -> Decisions:
        job, pace, lanes = self.job, self._pace, self.job.holdings
        queued = len(pace.queued)
        # Doubling fills a large cluster quickly. Once a request waits, one is enough.
        room = self._most - len(lanes)
        wanted = min(room, max(2, len(lanes) - queued) - queued)
        if self._array.refusal is not None and job.spec.ports:
            # One at a time, until it is known that ports can be had again.
            wanted = min(wanted, all(lane.ports for lane in lanes.values()))
        if not (ready := len(self._ready(queued + max(wanted, 1)))):
            yield from self._withdraw()
        elif self._now < pace.paused_until:
            self._wake_at(pace.paused_until)
        elif not any(lanes[name].waiting for name in pace.queued):
            for _ in range(min(wanted, ready - queued)):
                yield from self._request_lane()

    def _withdraw(self) -> Decisions:
        for lane in [self.job.holdings[name] for name in self._pace.queued]:
            if not lane.slots:
                yield from holdings.advance(self.job, lane, wanted=False)

    def _request_lane(self, unwanted: Holding | None = None) -> Decisions:
        job, array, replaces = self.job, self._array, unwanted and unwanted.id
        # The first lane has the job's age, and so have those that make up for pre-emption.
        resumes = not array.preemptions.keys().isdisjoint(array.again.keys())
        resumes = resumes or bool(unwanted and unwanted.preempted)
        age, waited = (
            job.age if resumes or not job.commands else None,
            job.waited if resumes else None,
        )
        yield holdings.request(job, age=age, waited=waited, replaces=replaces, **self._avoiding())
        self._pace.queued[next(reversed(job.holdings))] = None

    def _avoiding(self) -> dict[str, Any]:
        """A new lane waits for another node if every task that is ready does."""
        for first in self._ready(1) if self._array.failed_on else ():
            if (node := self._array.failed_on.get(first)) and not self._ready(1, node):
                left = self._pace.due[first] + limits.RETRY_WAIT_SECONDS - self._now
                return self._avoidance.fields([node], left)
        return self._avoidance.fields(self._failed_on(), 0)

    def _ready(self, count: int, node: str | None = None) -> list[int]:
        """Up to `count` tasks that may start on `node`: retries that are due, and then new ones."""
        array, now = self._array, self._now
        avoided = node if node and array.failed_on and self._avoidance.has_choice([node]) else ""
        found = []
        retries = (item for item in array.again.items() if item[0] not in array.cancelled)
        for position, retry in itertools.islice(retries, _RETRIES_SCANNED):
            due = self._pace.due.setdefault(position, now + retry.delay)
            if now < due:
                self._wake_at(due)
            elif array.failed_on.get(position) != avoided or now >= due + limits.RETRY_WAIT_SECONDS:
                found.append(position)
                if len(found) == count:
                    break
        swamped = len(array.again) >= _RETRIES_SCANNED + len(array.cancelled)
        return found if swamped else found + self._fresh(count - len(found))

    def _wake_at(self, time: float) -> None:
        self.wake = min(self.wake or time, time)
