"""Every job's steps and rounds, written down as the log is folded."""

from collections import deque

from msgspec import Struct

from covey.replay.past import Past
from covey.replay.story import tell
from covey_schemas import jobs
from covey_schemas.envelopes import Fact, Message
from covey_schemas.notes import ProcessNoted

_STEPS_PER_JOB = 200
_ROUNDS_PER_JOB = 400
_MOST_ENTRIES = 500_000
_LONGEST_TEXT = 400
_LONGEST_TRACEBACK = 8000
_UNTOLD = ("node.", "ports.prob", "process.accepted", "process.cleared", "job.forgotten")


class Step(Struct, frozen=True, gc=False):
    """One event of a job, in a phrase."""

    offset: int
    time: float
    type: str
    text: str


class Round(Struct, frozen=True, gc=False):
    """An IMRU job had come this far."""

    offset: int
    time: float
    round: int
    attempt: int
    checkpoint: bool


class Tale(Struct):
    """What was written down of one job. `omitted` steps are missing from its middle."""

    steps: list[Step] = []
    rounds: list[Round] = []
    omitted: int = 0
    error: Step | None = None
    """What the job's own code last reported as its failure."""


class Chronicle:
    """An observer of a Past. Past its bound, it forgets the jobs that ended first."""

    def __init__(self) -> None:
        self._tales: dict[str, Tale] = {}
        self._nonces: dict[str, str] = {}
        self._ended: deque[tuple[str, str]] = deque()
        self._entries = 0

    def __call__(self, past: Past, message: Message) -> None:
        if not isinstance(message, Fact):
            return
        job, data = past.driver.state.jobs.get(message.subject), message.data
        if job is None or data.TYPE.startswith(_UNTOLD):
            return
        if (tale := self._tales.get(job.nonce)) is None:
            tale = self._tales[job.nonce] = Tale()
            self._nonces[job.id] = job.nonce
        self._entries -= len(tale.steps) + len(tale.rounds)
        time = message.time.timestamp()
        if isinstance(data, ProcessNoted):
            _note(tale, data, past.offset, time)
        else:
            text = tell(job.spec if isinstance(data, jobs.JobAccepted) else data)
            tale.steps.append(Step(past.offset, time, data.TYPE, text[:_LONGEST_TEXT]))
            if len(tale.steps) > _STEPS_PER_JOB:
                del tale.steps[_STEPS_PER_JOB // 2]
                tale.omitted += 1
        self._entries += len(tale.steps) + len(tale.rounds)
        if isinstance(data, jobs.JobEnded):
            self._ended.append((job.id, job.nonce))
            self._forget()

    def _forget(self) -> None:
        while self._entries > _MOST_ENTRIES and self._ended:
            job, nonce = self._ended.popleft()
            tale = self._tales.pop(nonce, Tale())
            self._entries -= len(tale.steps) + len(tale.rounds)
            if self._nonces.get(job) == nonce:
                del self._nonces[job]

    def tale(self, nonce: str, offset: int) -> Tale:
        """A job's tale, as far as it had come at `offset`."""
        tale = self._tales.get(nonce, Tale())
        steps = [step for step in tale.steps if step.offset <= offset]
        return Tale(
            steps,
            [one for one in tale.rounds if one.offset <= offset],
            tale.omitted if len(steps) >= _STEPS_PER_JOB // 2 else 0,
            tale.error if tale.error and tale.error.offset <= offset else None,
        )

    def last_seen(self, job: str) -> int | None:
        """The offset of the last step of the latest job with this id."""
        tale = self._tales.get(self._nonces.get(job, ""))
        return tale.steps[-1].offset if tale and tale.steps else None


def _note(tale: Tale, noted: ProcessNoted, offset: int, time: float) -> None:
    number = noted.note.get("round")
    if noted.topic == "failure":
        text = "\n".join(part for part in noted.note.values() if isinstance(part, str))
        tale.error = Step(offset, time, noted.TYPE, text[-_LONGEST_TRACEBACK:])
    elif isinstance(number, int):
        if len(tale.rounds) >= _ROUNDS_PER_JOB:
            del tale.rounds[1::2]
        tale.rounds.append(Round(offset, time, number, noted.attempt, noted.topic == "checkpoint"))
