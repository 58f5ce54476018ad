"""Who held which node and device when, and what went wrong there."""

from collections.abc import Iterable

from msgspec import Struct

from covey.replay.past import Past
from covey_schemas.allocations import AllocationGranted, AllocationPreempted, AllocationReleased
from covey_schemas.envelopes import Fact, Message
from covey_schemas.jobs import NO_FAILURES, PREEMPTED, RESIZED, JobEnded, JobRetrying
from covey_schemas.nodes import NodeDrained, NodeJoined, NodeLeft, NodeLost, NodeResumed
from covey_schemas.processes import Exit, ProcessesExited, ProcessesLost, StartProcesses
from covey_schemas.resources import Assigned, Slot

FAILED = "failed"

_NODE_NEWS = (NodeJoined, NodeLeft, NodeLost, NodeDrained, NodeResumed)
_INCIDENTS_PER_SPAN = 100


class Incident(Struct, gc=False):
    """A slot's work `failed`, or was `preempted` or `resized`: `count` times from `time` on."""

    time: float
    kind: str
    text: str
    count: int = 1


class Span(Struct, gc=False):
    """One slot of a grant. Times are Unix seconds, and `end` is null while it is held."""

    holder: str
    """The job, or an outside caller's allocation."""
    name: str | None
    user: str | None
    attempt: int | None
    rank: int
    node: str
    devices: list[Assigned]
    start: float
    end: float | None = None
    outcome: str | None = None
    """Of a gang's attempt. An array's lane has that of its own tasks, and not the array's."""
    incidents: tuple[Incident, ...] = ()

    def note(self, time: float, kind: str, text: str) -> None:
        """A lane can run any number of failing tasks, so past a bound they are only counted."""
        if len(self.incidents) >= _INCIDENTS_PER_SPAN and self.incidents[-1].kind == kind:
            self.incidents[-1].count += 1
        else:
            self.incidents += (Incident(max(time, self.start), kind, text),)


class Mark(Struct, frozen=True, gc=False):
    """Something that happened to a node."""

    node: str
    type: str
    time: float


class _Lane(Struct):
    """An array's grant, with the number and the slot of each task's process that is out."""

    spans: list[Span]
    tasks: dict[str, tuple[str, Span]] = {}


def _outcome(data: JobEnded | JobRetrying) -> str:
    if isinstance(data, JobEnded):
        return data.TYPE.removeprefix("job.")
    return data.reason.code if data.reason.code in NO_FAILURES else FAILED


class Timeline:
    """An observer of a Past that collects spans: of one `job`, or of everything."""

    def __init__(self, job: str | None = None) -> None:
        self.spans: list[Span] = []
        self.marks: list[Mark] = []
        self._job = job
        self._held: dict[str, list[Span]] = {}
        self._gangs: dict[str, list[Span]] = {}
        self._lanes: dict[str, dict[str, _Lane]] = {}
        self._lane_of: dict[str, _Lane] = {}

    def __call__(self, past: Past, message: Message) -> None:
        data = message.data
        if not isinstance(message, Fact):
            if isinstance(data, StartProcesses) and message.job in self._lanes:
                self._launch(self._lanes[message.job], data)
            return
        job, time = message.subject, message.time.timestamp()
        if isinstance(data, AllocationGranted):
            self._grant(past, data.allocation, data.slots, job, time)
        elif isinstance(data, AllocationReleased):
            self._release(job, data.allocation, time)
        elif isinstance(data, JobEnded | JobRetrying):
            self._end_attempt(data, time)
        elif isinstance(data, _NODE_NEWS):
            self.marks.append(Mark(data.node, data.TYPE, time))
        elif job in self._lanes:
            self._hear_of_array(past, message, time)

    def adopt(self, past: Past) -> None:
        """Add the grants that came from snapshots, since the log's start is gone."""
        for held in past.allocations():
            if held.slots:
                self._grant(past, held.name, held.slots, held.holder, held.since.timestamp())

    def _grant(self, past: Past, grant: str, slots: list[Slot], holder: str, time: float) -> None:
        if grant in self._held or self._job not in (None, holder):
            return
        job = past.job(holder) if holder != grant else None
        name, user, number = (job.spec.name, job.spec.user, job.attempt) if job else (None,) * 3
        spans = self._held[grant] = [
            Span(holder, name, user, number, rank, slot.node, slot.devices, time)
            for rank, slot in enumerate(slots)
        ]
        self.spans += spans
        if job is not None and (job.spec.array or job.spec.lines):
            self._lanes.setdefault(holder, {})[grant] = _Lane(spans)
        elif job is not None:
            self._gangs[holder] = spans

    def _release(self, job: str, grant: str, time: float) -> None:
        for span in self._held.pop(grant, ()):
            span.end = time
        if (lane := self._lanes.get(job, {}).get(grant)) and not lane.tasks:
            del self._lanes[job][grant]

    def _end_attempt(self, data: JobEnded | JobRetrying, time: float) -> None:
        outcome = _outcome(data)
        blamed = data.failure.rank if data.failure and outcome == FAILED else None
        for span in self._gangs.pop(data.job, ()):
            span.outcome = outcome
            if (
                data.reason
                and outcome in (FAILED, PREEMPTED, RESIZED)
                and blamed in (None, span.rank)
            ):
                span.note(time, outcome, data.reason.message)
        for lane in self._lanes.pop(data.job, {}).values():
            for process in lane.tasks:
                self._lane_of.pop(process, None)

    def _launch(self, lanes: dict[str, _Lane], launch: StartProcesses) -> None:
        """It has the ranks of one task, or else tasks that take turns in the lane's one slot."""
        if (lane := lanes.get(launch.processes[0].lane or "")) is not None:
            for index, process in enumerate(launch.processes):
                task = process.env.get("COVEY_TASK") or launch.env.get("COVEY_TASK", "")
                lane.tasks[process.id or ""] = task, lane.spans[index % len(lane.spans)]
                self._lane_of[process.id or ""] = lane

    def _hear_of_array(self, past: Past, fact: Fact, time: float) -> None:
        data, job = fact.data, fact.subject
        if isinstance(data, AllocationPreempted):
            for span in self._held.get(data.allocation, ()):
                span.outcome = PREEMPTED
                span.note(time, PREEMPTED, data.reason.message)
        elif isinstance(data, ProcessesExited):
            self._end_tasks(past, job, data.processes, time)
        elif isinstance(data, ProcessesLost):
            lost = (one for ids in data.processes.values() for one in ids)
            self._end_tasks(past, job, (Exit(one, None, fact.time, "lost") for one in lost), time)

    def _end_tasks(self, past: Past, job: str, ends: Iterable[Exit], time: float) -> None:
        for end in ends:
            if (lane := self._lane_of.pop(end.id, None)) is None:
                continue
            task, span = lane.tasks.pop(end.id)
            if past.failed_tasks(job, [end]):
                how = f"exit code {end.exit_code}" if end.cause == "exit" else end.cause
                span.note(time, FAILED, f"task {task}: {end.message or how}")
                span.outcome = FAILED
            elif span.outcome not in (FAILED, PREEMPTED):
                span.outcome = "succeeded" if end.cause == "exit" else "stopped"
