"""A gang: processes that start, fail and retry together, with one holding for each attempt."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from covey_schemas import limits
from covey_schemas.base import Reason
from covey_schemas.errors import Code, Rejected
from covey_schemas.jobs import FINISHED, IDLE_GPU, PREEMPTED, RESIZED, Failure, JobResolved
from covey_schemas.processes import read_warning
from covey_schemas.stalls import STALLED
from covey_schemas.units import format_duration, seconds
from covey_services.job_driver import endings, engine, holdings, launch, roles
from covey_services.job_driver.avoidance import Avoidance
from covey_services.job_driver.endings import DATA_MOVED, NODE_LOST, TIME_LIMIT, Verdict
from covey_services.job_driver.ownership import Datasets
from covey_services.job_driver.state import Holding, Job, Run
from covey_services.kernel.decisions import Decisions, Emit

_FINISHED = Reason(FINISHED, "the roles that decide have succeeded")
_CAME_DOWN = Reason(FINISHED, "it exited with code 0, and is kept up")
_RECENT_SECONDS = 3600
_OVERRULING = (
    TIME_LIMIT,
    DATA_MOVED,
    IDLE_GPU,
    STALLED,
    Code.LIMIT,
    Code.INTERNAL,
    Code.LOG_DAMAGED,
)
"""Reasons for a stop that stand, however the stopped processes then end."""


def _overrules(reason: Reason, run: Run) -> bool:
    """Pre-emption excuses the peers that crash for want of a stopped rank, but not a run's end."""
    if reason.code not in (PREEMPTED, RESIZED):
        return reason.code in _OVERRULING
    ends = run.exits.values()
    return any(map(endings.was_cut_short, ends)) and all(end.cause != TIME_LIMIT for end in ends)


class GangJob:
    """The `engine.Workload` of a job that is no array."""

    def __init__(self, job: Job, datasets: Datasets, avoidance: Avoidance, now: float) -> None:
        self.job, self._datasets, self._now = job, datasets, now
        self._avoidance = avoidance
        self.wake: float | None = None

    @property
    def _run(self) -> Run | None:
        return self.job.run_of(self.job.attempts[-1])

    def has_started(self) -> bool:
        return (run := self._run) is not None and len(run.pids) == len(run.processes)

    def reason_to_end(self) -> Reason | None:
        job, attempt, run = self.job, self.job.attempts[-1], self._run
        if attempt.requeued:
            return endings.REQUEUING
        if (holding := job.holdings.get(attempt.holding or "")) and holding.refusal:
            return endings.of_refusal(holding.refusal)
        if run is not None and (attempt.run is not None or self._decided(run)):
            return _FINISHED
        if run is not None and run.first_failed is not None:
            return self._blame(run, run.first_failed).reason
        if run is not None and run.stalled is not None:
            return Reason(STALLED, run.stalled.message)
        # Each node also keeps the limit, but from its own processes' start.
        if attempt.started is not None and job.time_limit is not None:
            self.wake = attempt.started.timestamp() + attempt.skew + seconds(job.time_limit)
            if self._now >= self.wake:
                return self._out_of_time()
        if attempt.resolved is None or job.spec.near is None:
            return None
        change = self._datasets[job.spec.near].change(job.nonce, attempt.resolved)
        return Reason(DATA_MOVED, f"in {job.spec.near}, {change}") if change else None

    def _out_of_time(self) -> Reason:
        allowed = format_duration(seconds(self.job.spec.time_limit or 0))
        return Reason(TIME_LIMIT, f"it ran past its time limit of {allowed}")

    def _decided(self, run: Run) -> bool:
        """Whether only some roles decide, and all their processes have succeeded."""
        job = self.job
        if not (deciders := run.exits and roles.deciders(job.spec, job.attempts[-1].resolved)):
            return False
        present = (rank for rank in deciders if rank < len(run.processes))
        return all(endings.succeeded(run.exits.get(rank)) for rank in present)

    def judge(self, reason: Reason) -> Verdict | None:
        job, attempt = self.job, self.job.attempts[-1]
        ran = attempt.ran(self._now)
        if attempt.requeued:
            delay = max(0, round(endings.REQUEUE_SECONDS - ran, 1))
            return Verdict(reason if reason.code == PREEMPTED else endings.REQUEUING, delay=delay)
        verdict = self._failure(reason)
        if verdict is None and not job.spec.keep_up:
            return None
        verdict = verdict or Verdict(_CAME_DOWN)
        if job.spec.min_replicas and verdict.reason.code in (RESIZED, NODE_LOST):
            if not self._is_nearly_over(ran):
                return self._resized(verdict)
            verdict = Verdict(self._out_of_time(), endings.exit_code(TIME_LIMIT))
        code, own = verdict.reason.code, verdict.failure.exit_code if verdict.failure else None
        if job.spec.keep_up:
            return verdict._replace(delay=endings.keep_up(job.spec, code, own, ran, attempt.delay))
        spent: Counter[str] = Counter()
        for earlier in job.attempts[:-1]:
            endings.spend(job.spec, spent, earlier.reason.code if earlier.reason else "", None)
        return verdict._replace(delay=endings.spend(job.spec, spent, code, own))

    def _is_nearly_over(self, ran: float) -> bool:
        """Whether it would start only to be warned, or stopped, at once."""
        limit, warn = self.job.time_limit, self.job.spec.warn
        return limit is not None and seconds(limit) - ran <= (read_warning(warn)[1] if warn else 0)

    def _resized(self, verdict: Verdict) -> Verdict:
        """A gang that keeps losing nodes may be what brings them down, so then it pauses."""
        excess = self._recent_resizes() - endings.FREE_RETRIES
        delay = endings.pause(excess) if excess > 0 and verdict.reason.code == NODE_LOST else 0
        return verdict._replace(reason=Reason(RESIZED, verdict.reason.message), delay=delay)

    def _recent_resizes(self) -> int:
        resized = (one for one in self.job.attempts if one.reason and one.reason.code == RESIZED)
        return sum(one.ran(self._now) < _RECENT_SECONDS for one in resized)

    def _failure(self, reason: Reason) -> Verdict | None:
        if (run := self._run) is not None and not run.refused:
            if (rank := endings.culprit(run, self.job.spec.fatal_codes)) is None or self._decided(
                run
            ):
                return None
            if not _overrules(reason, run):
                return self._blame(run, rank)
        return Verdict(reason, endings.exit_code(reason.code))

    def _blame(self, run: Run, rank: int) -> Verdict:
        job, end, node = self.job, run.exits[rank], run.node(rank)
        if end.cause == TIME_LIMIT:
            return Verdict(self._out_of_time(), endings.exit_code(TIME_LIMIT))
        who = f"rank {rank}" if len(run.processes) > 1 else None
        if job.spec.roles or job.spec.near:
            who = f"rank {rank} ({roles.by_rank(job.spec, job.attempts[-1].resolved)[rank].role})"
        reason = endings.of_process(who, node, end)
        failure = Failure(rank, node, end.id, end.exit_code, end.signal)
        return Verdict(reason, endings.exit_code(reason.code, end.exit_code), failure)

    def wants(self, holding: Holding) -> bool:
        if holding.id != self.job.attempts[-1].holding or holding.used:
            return holding.id == self.job.attempts[-1].holding
        # It may have been let in early for the sake of its old limit.
        stale = self.job.spec.hold or (holding.backfilled and holding.retimed)
        return not stale and self._avoidance.accepts(holding)

    def doomed(self, holding: Holding) -> Iterator[engine.Doomed]:
        return iter(())

    def use(self, holding: Holding) -> Decisions:
        if not holding.used:
            start = launch.of_gang(self.job, holding, self._now)
            yield holdings.send(self.job, start, holding.news)

    def request(self, unwanted: Holding | None = None) -> Decisions:
        job, spec, attempt = self.job, self.job.spec, self.job.attempts[-1]
        present = job.holdings.get(attempt.holding or "")
        if spec.hold or not (present is None or present is unwanted):
            return
        if self._now < attempt.not_before:
            self.wake = attempt.not_before
            return
        if spec.near is not None and attempt.resolved is None:
            if not self._datasets[spec.near].held:
                return
            yield Emit(job.id, self._resolve(spec.near), job.step)
        fields: dict[str, Any] = {"age": job.age, "replaces": unwanted and unwanted.id}
        failed_on = {tried.failure.node for tried in job.attempts if tried.failure}
        last = job.attempts[-2].reason if failed_on else None
        wait = limits.RETRY_WAIT_SECONDS if last and endings.is_own(last.code) else 0
        fields |= self._avoidance.fields(failed_on, wait)
        if job.preemptions or (unwanted and unwanted.preempted):
            fields["waited"] = job.waited
        if unwanted and self._is_resizing(unwanted):
            fields["resizes"] = max(1, self._recent_resizes())
        yield holdings.request(job, time_limit=holdings.promise(job), **fields)

    def _is_resizing(self, unwanted: Holding) -> bool:
        """It can be told to change before it has started."""
        why = self.job.attempts[-2].reason if unwanted.used else unwanted.evicted
        return why is not None and why.code == RESIZED

    def _resolve(self, dataset: str) -> JobResolved:
        job, owners = self.job, self._datasets[dataset].resolve()
        resolved = engine.event(JobResolved, job, attempt=job.attempts[-1].number, **owners)
        total = sum(part.copies for part in roles.parts(job.spec, resolved))
        if total > limits.REPLICAS:
            raise Rejected(
                Code.LIMIT,
                f"with a worker on each of the {len(resolved.partitions)} nodes that own {dataset} "
                f"it has {total:,} processes, and the limit is {limits.REPLICAS:,}. Use fewer.",
            )
        return resolved
