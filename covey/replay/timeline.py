"""Who held which node and device when."""

from msgspec import Struct

from covey.replay.past import Past
from covey_schemas.allocations import AllocationGranted, AllocationPreempted, AllocationReleased
from covey_schemas.envelopes import Fact, Message
from covey_schemas.jobs import NO_FAILURES, PREEMPTED, JobEnded, JobRetrying
from covey_schemas.nodes import NodeDrained, NodeJoined, NodeLeft, NodeLost, NodeResumed
from covey_schemas.resources import Assigned, Slot

_NODE_NEWS = (NodeJoined, NodeLeft, NodeLost, NodeDrained, NodeResumed)


class Span(Struct, gc=False):
    """One slot of a grant. Times are Unix seconds, and `end` is null while it is held."""

    holder: str
    """The job, or an outside caller's allocation."""
    name: str | None
    attempt: int | None
    rank: int
    node: str
    devices: list[Assigned]
    start: float
    end: float | None = None
    outcome: str | None = None


class Mark(Struct, frozen=True, gc=False):
    """Something that happened to a node."""

    node: str
    type: str
    time: float


def _outcome(data: JobEnded | JobRetrying) -> str:
    if isinstance(data, JobEnded):
        return data.TYPE.removeprefix("job.")
    return data.reason.code if data.reason.code in NO_FAILURES else "failed"


class Timeline:
    """An observer of a Past that collects spans: of one `job`, or of everything."""

    def __init__(self, job: str | None = None) -> None:
        self.spans: list[Span] = []
        self.marks: list[Mark] = []
        self._job = job
        self._held: dict[str, list[Span]] = {}
        self._of_job: dict[str, list[Span]] = {}

    def __call__(self, past: Past, message: Message) -> None:
        if not isinstance(message, Fact):
            return
        data, time = message.data, message.time.timestamp()
        if isinstance(data, AllocationGranted):
            self._grant(past, data.allocation, data.slots, message.subject, time)
        elif isinstance(data, AllocationReleased):
            for span in self._held.pop(data.allocation, ()):
                span.end = time
        elif isinstance(data, AllocationPreempted):
            for span in self._held.get(data.allocation, ()):
                span.outcome = span.outcome or PREEMPTED
        elif isinstance(data, JobEnded | JobRetrying):
            for span in self._of_job.pop(data.job, ()):
                # An array's last lane may have been pre-empted long before.
                if span.end is None or span.outcome is None:
                    span.outcome = _outcome(data)
        elif isinstance(data, _NODE_NEWS):
            self.marks.append(Mark(data.node, data.TYPE, time))

    def adopt(self, past: Past) -> None:
        """Add the grants that came from snapshots, since the log's start is gone."""
        for held in past.allocations():
            if held.slots:
                self._grant(past, held.name, held.slots, held.holder, held.since.timestamp())

    def _grant(self, past: Past, grant: str, slots: list[Slot], holder: str, time: float) -> None:
        if grant in self._held or self._job not in (None, holder):
            return
        job = past.job(holder) if holder != grant else None
        name, number = (job.spec.name, job.attempt) if job else (None, None)
        spans = self._held[grant] = [
            Span(holder, name, number, rank, slot.node, slot.devices, time)
            for rank, slot in enumerate(slots)
        ]
        self.spans += spans
        if job is not None:
            self._of_job[holder] = spans
