"""Finds the runs that make no progress.

Nodes say when their processes fall quiet, but such news can be stale: a node that is cut off cannot
take it back. So once all are quiet, the driver asks again. If nothing has changed when every node
has answered, then all were quiet together at the moment of asking.
"""

import math
from dataclasses import dataclass

from msgspec import structs

from covey_schemas.base import Reason
from covey_schemas.envelopes import Fact
from covey_schemas.processes import Exit, Start, StopProcesses
from covey_schemas.stalls import (
    STALLED,
    Activity,
    Inspect,
    ProcessesInspected,
    ProcessesQuiet,
    Stall,
)
from covey_schemas.units import format_duration, seconds
from covey_services.job_driver import endings, engine, holdings, stacks, tasks
from covey_services.job_driver.changes import JobChanges
from covey_services.job_driver.history import Process
from covey_services.job_driver.state import ATTEMPTS_SHOWN, DriverState, Job, Run, Stalled, Watch
from covey_services.kernel.core import folds
from covey_services.kernel.decisions import Decisions, Tell

ASK_AGAIN_SECONDS = 10
"""An order is lost if its node is away."""


@dataclass
class _Patience:
    """When to ask about a run. A successor that starts this anew only asks later, or again."""

    exits: int = 0
    not_before: float = 0
    round: str | None = None
    again: float = 0


class JobStalls(JobChanges):
    """The part of the job driver that is only for jobs with `stall`."""

    def __init__(self, state: DriverState | None = None) -> None:
        super().__init__(state)
        self._patience: dict[str, dict[str, _Patience]] = {}

    @folds(ProcessesQuiet)
    def _quiet(self, data: ProcessesQuiet, fact: Fact) -> None:
        self._note_activity(data.node, data.processes, fact)

    def _note_activity(self, node: str, news: list[Activity], fact: Fact) -> dict[str, Process]:
        """Returns those of the processes that are still watched."""
        watched = {}
        pairs = self._find(node, [Start(one.id, 0) for one in news], fact)
        known = {start.id: found for found, start in pairs}
        for one in news:
            found = known.get(one.id)
            if found is None or found.at in found.run.exits:
                continue
            watched[one.id] = _, run, at = found
            watch = run.watch = run.watch or Watch()
            if one.changes > watch.changes.get(at, 0):
                watch.changes[at] = one.changes
                (watch.quiet.add if one.quiet else watch.quiet.discard)(at)
                watch.start_round(fact.id)
        return watched

    @folds(ProcessesInspected)
    def _inspected(self, data: ProcessesInspected, fact: Fact) -> None:
        if not (watched := self._note_activity(data.node, data.processes, fact)):
            return
        job, run, _ = next(iter(watched.values()))
        if (watch := run.watch) is None or watch.round != data.round or not data.samples:
            return
        if run.stalled is not None:
            return
        if not (fresh := {at for _, _, at in watched.values()} - watch.confirmed):
            return
        watch.confirmed |= fresh
        for sample in data.samples:
            ranks = {
                run.rank(found.at) if one.rank is None else one.rank
                for one in sample.programs
                if (found := watched.get(one.process)) and found.at in fresh
            }
            if ranks:
                stacks.add(watch.groups, sample.frames, sample.problem, ranks)
        if _covers(run, watch.confirmed):
            _stall(job, run, watch, fact)

    def _end(self, found: Process, end: Exit) -> None:
        job, run, at = found
        if run.watch is not None and at not in run.exits:
            run.watch.quiet.discard(at)
            run.watch.start_round(end.id)
            if len(run.exits) + 1 == len(run.processes):
                run.watch = None
        if job.array and run.stalled and at in run.stalled.processes:
            # A rank may crash for want of a peer that was stopped first.
            crashed = end.cause == "exit" and len(run.slots) > 1 and not endings.succeeded(end)
            if crashed or end.cause == "stopped":
                end = structs.replace(end, cause=STALLED, message=run.stalled.message)
        super()._end(found, end)
        if run.stalled and run.stalled.processes <= run.exits.keys():
            # The next task of a lane is watched afresh.
            run.stalled = None

    def watch(self, job: Job, now: float) -> Decisions:
        """Ask about a job's runs that seem quiet, and stop its tasks that have stalled."""
        before = self._patience.pop(job.id, {})
        if job.outcome or job.cancelling or job.attempts[-1].stopping:
            return
        kept = {}
        for run in list(job.runs.values()):
            if run.stalled is not None:
                yield from _stop_task(job, run)
            elif run.watch or (run.exits and len(run.slots) > 1):
                kept[run.id] = before.get(run.id) or _Patience()
                yield from _ask(job, run, kept[run.id], now)
        if kept:
            self._patience[job.id] = kept

    def watch_at(self, job: Job, now: float) -> float | None:
        """When to `watch` again even if no news comes."""
        times = (one.again for one in self._patience.get(job.id, {}).values())
        return min((time for time in times if now < time < math.inf), default=None)


def _covers(run: Run, some: set[int]) -> bool:
    """Whether these are all of its processes that run now."""
    if len(run.slots) > 1:
        return len(some) + len(run.exits) == len(run.processes)
    return some.issuperset(run.live(first=True))


def _ask(job: Job, run: Run, patience: _Patience, now: float) -> Decisions:
    if len(run.slots) > 1 and patience.exits != len(run.exits):
        # The rank that has ended may be the one that made the progress.
        patience.exits, patience.not_before = len(run.exits), now + seconds(job.spec.stall or 0)
    watch = run.watch
    if watch is None or not (_covers(run, watch.quiet) and run.halted.isdisjoint(watch.quiet)):
        patience.round, patience.again = None, math.inf
    elif now < patience.not_before:
        patience.again = patience.not_before
    elif patience.round != watch.round or now >= patience.again:
        patience.round, patience.again = watch.round, now + ASK_AGAIN_SECONDS
        unanswered = (at for at in run.live(first=True) if at not in watch.confirmed)
        for node, ids in engine.by_node((run, at) for at in unanswered).items():
            yield Tell(node, Inspect(job.id, watch.round, ids))


def _stall(job: Job, run: Run, watch: Watch, fact: Fact) -> None:
    found = stacks.ordered(watch.groups, job.spec.is_solo)
    message = f"it made no progress for {format_duration(seconds(job.spec.stall or 0))}"
    if places := stacks.describe(found, len(run.slots)):
        message += f": {places}"
    attempt, task = job.attempts[-1].number, None
    if job.array is not None:
        position = run.tasks[min(watch.confirmed)]
        attempt, task = job.array.attempts[position], tasks.indices(job.spec)[position]
    run.stalled = Stalled(message, watch.confirmed)
    watch.start_round(fact.id)
    job.stalls = [*job.stalls[-ATTEMPTS_SHOWN:], Stall(attempt, task, fact.time, message, found)]


def _stop_task(job: Job, run: Run) -> Decisions:
    """A gang is stopped by the engine, as for any other reason."""
    if job.array is not None and (stalled := run.stalled) is not None:
        due = sorted(stalled.processes - run.halted - run.exits.keys())
        if ids := engine.by_node((run, at) for at in due):
            stop = StopProcesses(ids, reason=Reason(STALLED, stalled.message), alone=True)
            yield holdings.send(job, stop, job.news)
