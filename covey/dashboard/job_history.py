"""Every job's steps and rounds, written down as the log is folded."""

from collections import deque
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from msgspec import Struct

from covey.replay.past import Past
from covey.replay.story import ProcessNames, describe
from covey.replay.tails import Tails
from covey_schemas import jobs
from covey_schemas.envelopes import Fact, Message
from covey_schemas.notes import ProcessNoted

_STEPS_PER_JOB = 200
_ROUNDS_PER_JOB = 400
_MOST_ENTRIES = 500_000
_ERRORS_PER_JOB = 21
_LONGEST_TEXT = 400
_LONGEST_TRACEBACK = 8000
_NOT_EXPORTED = (
    "This export has no output of this process. "
    "`covey export --last-lines` includes the end of each failed attempt's."
)
_LEFT_OUT = ("node.", "ports.prob", "process.accepted", "process.cleared", "job.forgotten")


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


class Error(Struct, frozen=True, gc=False):
    """What a job's own code last reported as its failure in one attempt."""

    offset: int
    attempt: int
    text: str


class JobHistory(Struct):
    """What was written down of one job. `omitted` steps are missing from its middle."""

    steps: list[Step] = []
    rounds: list[Round] = []
    omitted: int = 0
    errors: list[Error] = []


class _Ended(NamedTuple):
    job: str
    nonce: str


class JobHistories:
    """An observer of a Past. Past its bound, it forgets the jobs that ended first."""

    def __init__(self) -> None:
        self._histories: dict[str, JobHistory] = {}
        self._nonces: dict[str, str] = {}
        self._ended: deque[_Ended] = deque()
        self._names = ProcessNames()
        self._lines: dict[str, list[str]] = {}
        self._exported: dict[str, Tails] = {}
        self._entries = 0

    def __call__(self, past: Past, message: Message) -> None:
        if not isinstance(message, Fact):
            self._names.learn(message)
            return
        job, data = past.job(message.subject), message.data
        if job is None or data.TYPE.startswith(_LEFT_OUT):
            return
        if (history := self._histories.get(job.nonce)) is None:
            history = self._histories[job.nonce] = JobHistory()
            self._nonces[job.id] = job.nonce
            if job.spec.lines:
                self._lines[job.nonce] = job.spec.lines
                self._entries += len(job.spec.lines)
        self._entries -= len(history.steps) + len(history.rounds)
        time = message.time.timestamp()
        if isinstance(data, ProcessNoted):
            _note(history, data, past.offset, time)
        else:
            told = job.spec if isinstance(data, jobs.JobAccepted) else data
            text = describe(told, partial(self._names.name, past, job.id))
            history.steps.append(Step(past.offset, time, data.TYPE, text[:_LONGEST_TEXT]))
            if len(history.steps) > _STEPS_PER_JOB:
                del history.steps[_STEPS_PER_JOB // 2]
                history.omitted += 1
        self._entries += len(history.steps) + len(history.rounds)
        if isinstance(data, jobs.JobEnded):
            self._ended.append(_Ended(job.id, job.nonce))
            self._forget()

    def _forget(self) -> None:
        while self._entries > _MOST_ENTRIES and self._ended:
            job, nonce = self._ended.popleft()
            history = self._histories.pop(nonce, JobHistory())
            self._entries -= len(history.steps) + len(history.rounds)
            self._entries -= len(self._lines.pop(nonce, ()))
            if self._nonces.get(job) == nonce:
                del self._nonces[job]

    def get(self, nonce: str, offset: int) -> JobHistory:
        """A job's history, as far as it had come at `offset`."""
        history = self._histories.get(nonce, JobHistory())
        steps = [step for step in history.steps if step.offset <= offset]
        return JobHistory(
            steps,
            [one for one in history.rounds if one.offset <= offset],
            history.omitted if len(steps) >= _STEPS_PER_JOB // 2 else 0,
            [one for one in history.errors if one.offset <= offset],
        )

    def lines(self, nonce: str) -> Sequence[str]:
        """An array's `lines`, as it was submitted."""
        return self._lines.get(nonce, ())

    def keep(self, tails: Tails) -> None:
        """Take output that an export has."""
        self._exported[tails.process] = tails

    def exported_output(self, process: str) -> Tails | dict[str, str]:
        """What was kept of a process, or else the `problem`."""
        return self._exported.get(process) or {"problem": _NOT_EXPORTED}

    def last_seen(self, job: str) -> int | None:
        """The offset of the last step of the latest job with this id."""
        history = self._histories.get(self._nonces.get(job, ""))
        return history.steps[-1].offset if history and history.steps else None


def _note(history: JobHistory, noted: ProcessNoted, offset: int, time: float) -> None:
    number = noted.note.get("round")
    if noted.topic == "failure":
        text = "\n".join(part for part in noted.note.values() if isinstance(part, str))
        others = [one for one in history.errors if one.attempt != noted.attempt]
        latest = Error(offset, noted.attempt, text[-_LONGEST_TRACEBACK:])
        history.errors = [*others, latest][-_ERRORS_PER_JOB:]
    elif isinstance(number, int):
        if len(history.rounds) >= _ROUNDS_PER_JOB:
            del history.rounds[1::2]
        checkpoint = noted.topic == "checkpoint"
        history.rounds.append(Round(offset, time, number, noted.attempt, checkpoint))
