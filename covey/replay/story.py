"""One job's story: each step, its cause, how long it waited and why, and what failed first."""

import shlex
from collections import OrderedDict
from collections.abc import Callable, Iterable
from datetime import datetime
from functools import partial
from typing import TypeVar

from msgspec import Struct, structs

from covey.replay.past import Past
from covey.replay.tails import Tails
from covey_schemas import allocations, job_changes, jobs, nodes, ports, processes, stalls, usage
from covey_schemas.base import Reason
from covey_schemas.cluster import CommandRejected
from covey_schemas.envelopes import Fact, Message, Request
from covey_schemas.resources import Slot
from covey_schemas.units import format_duration, plural

T = TypeVar("T")

_OTHERS_REMEMBERED = 2000
_PROCESSES_REMEMBERED = 50_000
_MOST_STEPS = 10_000
_NAMED = 6
_CAUSES = (
    allocations.AllocationReleased,
    nodes.NodeJoined,
    nodes.NodeReady,
    nodes.NodeResumed,
    jobs.JobEnded,
)


class Cause(Struct, frozen=True):
    """The message that led to a step."""

    offset: int
    type: str
    subject: str | None


class Step(Struct, frozen=True):
    """One message about the job. A command has the time of the event before it."""

    offset: int
    time: datetime | None
    type: str
    id: str
    text: str
    cause: Cause | None


class Wait(Struct):
    """A stretch in which the job did not run. `seconds` is null if it had not ended."""

    attempt: int
    since: datetime
    reason: Reason
    seconds: float | None = None


class Story(Struct):
    """All that the log tells of a job. `failure` is the first of any attempt."""

    job: str
    steps: list[Step] = []
    waits: list[Wait] = []
    failure: jobs.AttemptView | None = None
    view: jobs.JobView | None = None
    last_lines: list[str] = []
    """Of the process that failed last, if the export has them."""


class ProcessNames:
    """What people call a job's process: its rank, or its task."""

    def __init__(self) -> None:
        self._names: OrderedDict[str, str] = OrderedDict()

    def learn(self, command: Request) -> None:
        """A launch lists a gang by rank, and gives a task its number in a variable."""
        if isinstance(launch := command.data, processes.StartProcesses) and command.job:
            gang = launch.env.get("COVEY_WORLD_SIZE", "1") != "1"
            for rank, one in enumerate(launch.processes):
                name = _name(rank, one.env.get("COVEY_TASK"), gang)
                _remember(self._names, one.id or "", name, _PROCESSES_REMEMBERED)

    def name(self, past: Past, job: str, process: str) -> str:
        """If its launch is too long ago, the job's view may still have it."""
        if process not in self._names and past.job(job):
            for one in (view := past.view(job)).processes:
                name = _name(one.rank, one.task, view.replicas > 1)
                _remember(self._names, one.id, name, _PROCESSES_REMEMBERED)
        return self._names.get(process) or f"process {process}"


def _name(rank: int, task: int | str | None, gang: bool) -> str:
    return f"rank {rank}" if task is None else f"task {task}" + f" rank {rank}" * gang


class StoryRecorder:
    """An observer of a Past that writes down one job's story. A reused id starts it afresh."""

    def __init__(self, job: str) -> None:
        self.story = Story(job)
        self._names = ProcessNames()
        self._own: dict[str, Cause] = {}
        self._others: OrderedDict[str, Cause] = OrderedDict()
        self._asked: OrderedDict[str, int] = OrderedDict()
        self._exported: dict[str, Tails] = {}

    def keep(self, tails: Tails) -> None:
        """Take output that an export has."""
        self._exported[tails.process] = tails

    def __call__(self, past: Past, message: Message) -> None:
        job = self.story.job
        if not isinstance(message, Fact):
            if message.job == job:
                self._names.learn(message)
                self._add(past, past.offset, past.time, message)
            elif message.job is None:
                _remember(self._asked, message.ticket, past.offset)
            return
        asked = message.request
        # Another kind of subject, or a rejected command's id, may have the same name as the job.
        other = message.data.TYPE.startswith(
            ("command.", "node.", "quota.", "config.", "gpu.measured")
        )
        if message.subject == job and not other:
            if isinstance(message.data, jobs.JobAccepted):
                self.story = Story(job)
            if asked is not None and asked.job is None:
                self._add(past, self._asked.get(asked.ticket, past.offset), message.time, asked)
        elif asked is None or asked.job != job:
            if isinstance(message.data, _CAUSES):
                cause = Cause(past.offset, message.data.TYPE, message.subject)
                _remember(self._others, message.id, cause)
            return
        self._add(past, past.offset, message.time, message)
        if past.job(job):
            self._follow(past.view(job), message)

    def _add(self, past: Past, offset: int, time: datetime | None, message: Message) -> None:
        steps, cause_id = self.story.steps, message.cause or ""
        cause = self._own.get(cause_id) or self._others.get(cause_id)
        kind = message.data.TYPE
        if len(steps) >= _MOST_STEPS:
            self._own.pop(steps.pop(_MOST_STEPS // 2).id, None)
        text = describe(message.data, partial(self._names.name, past, self.story.job))
        steps.append(Step(offset, time, kind, message.id, text, cause))
        self._own[message.id] = Cause(offset, kind, self.story.job)
        if not isinstance(message, Fact):
            self._own[message.ticket] = self._own[message.id]

    def _follow(self, view: jobs.JobView, fact: Fact) -> None:
        story, data = self.story, fact.data
        story.view = view
        excused = isinstance(data, jobs.JobRetrying) and data.reason.code in jobs.NO_FAILURES
        if isinstance(data, jobs.JobRetrying | jobs.JobFailed) and data.reason and not excused:
            attempt = data.attempt - isinstance(data, jobs.JobRetrying)
            story.failure = story.failure or jobs.AttemptView(attempt, data.reason, data.failure)
            tails = self._exported.get(data.failure.process) if data.failure else None
            story.last_lines = tails.last_lines() if tails else []
        reason = view.reason if view.phase in ("held", "blocked", "queued", "backoff") else None
        last = story.waits[-1] if story.waits and story.waits[-1].seconds is None else None
        if last is not None and last.reason != reason:
            last.seconds = max(0, (fact.time - last.since).total_seconds())
        if reason is not None and (last is None or last.reason != reason):
            story.waits.append(Wait(view.attempt, fact.time, reason))


def _remember(
    table: OrderedDict[str, T], key: str, value: T, most: int = _OTHERS_REMEMBERED
) -> None:
    table[key] = value
    if len(table) > most:
        table.popitem(last=False)


def describe(data: object, name: Callable[[str], str]) -> str:
    """What a message says, in a phrase. `name` gives what to call a process."""
    match data:
        case jobs.SubmitJob():
            return f"{data.user or 'someone'} submits: {shlex.join(data.command)}"
        case jobs.CancelJob():
            return f"someone asks to cancel {_part(data.task)}"
        case job_changes.RequeueJob():
            return f"someone asks to requeue {_part(data.task)}"
        case job_changes.SignalJob():
            return f"someone asks to send {data.signal} to {_part(data.task)}"
        case job_changes.HoldJob() | job_changes.ReleaseJob():
            return f"someone asks to {data.TYPE.removeprefix('job.')} it"
        case jobs.RerunJob():
            return f"someone asks to run job {data.job} again" + ", with changes" * bool(data.spec)
        case job_changes.UpdateJob():
            changes = (item for item in structs.asdict(data).items() if item[1] is not None)
            return f"someone sets {_some(f'{k} to {value}' for k, value in changes if k != 'job')}"
        case jobs.JobStarted():
            return f"attempt {data.attempt} runs"
        case jobs.JobRetrying(reason=Reason(code=jobs.PREEMPTED)):
            return f"it was pre-empted, and queues again for attempt {data.attempt}"
        case jobs.JobRetrying():
            pause = f"in {format_duration(data.delay)}" if data.delay else "at once"
            return f"{data.reason.message}; attempt {data.attempt} follows {pause}"
        case jobs.JobEnded():
            why = f": {data.reason.message}" if data.reason else ""
            return f"exit code {data.exit_code}{why}"
        case allocations.RequestAllocation():
            count = sum(group.count for group in data.groups) or data.count
            more = f" or up to {count + data.more}" if data.more else ""
            back = ", and gives back the last" if data.replaces else ""
            return f"asks for {plural(count, 'slot')}{more}{back}"
        case allocations.AllocationGranted():
            return _some(map(_slot, data.slots))
        case ports.PortsAcquired() | ports.PortsReserved():
            return _some(f"{node}:{port}" for node, held in data.ports.items() for port in held)
        case ports.PortsProbed():
            found = f"cannot bind {data.busy}" if data.busy else "can bind them"
            return f"{data.node} {found}"
        case processes.StartProcesses():
            return f"start {plural(len(data.processes), 'process')}"
        case processes.ProcessesStarted():
            starts = (f"{name(one.id)} has pid {one.pid}" for one in data.processes)
            return f"on {data.node}, {_some(starts)}"
        case processes.ProcessesExited():
            return f"on {data.node}, {_some(_exit(name(one.id), one) for one in data.processes)}"
        case processes.ProcessesLost():
            return _some(f"{name(one)} on {n}" for n, ids in data.processes.items() for one in ids)
        case stalls.ProcessesQuiet() | stalls.ProcessesInspected(samples=[]):
            states = (
                f"{name(one.id)} is {'quiet' if one.quiet else 'active'}" for one in data.processes
            )
            return f"on {data.node}, {_some(states)}"
        case stalls.ProcessesInspected():
            return f"on {data.node}, still quiet: {_some(_sampled(data.samples, name))}"
        case usage.GpusIdle():
            idle = _some(f"{node} gpu:{one}" for node, ids in data.gpus.items() for one in ids)
            return f"no load for {format_duration(data.seconds)}: {idle}" if idle else "busy again"
        case CommandRejected():
            return data.message
    reason = getattr(data, "reason", None)
    return reason.message if isinstance(reason, Reason) else ""


def _part(task: int | None) -> str:
    return "it" if task is None else f"task {task}"


def _exit(name: str, end: processes.Exit) -> str:
    how = f"was killed by {end.signal}" if end.signal else f"exited with code {end.exit_code}"
    notes = [note for note in (end.cause != "exit" and end.cause, end.message) if note]
    return f"{name} {how}" + (f" ({': '.join(notes)})" if notes else "")


def _sampled(samples: list[stalls.Sample], name: Callable[[str], str]) -> Iterable[str]:
    for sample in reversed(samples):
        place = f"in {sample.frames[0]}" if sample.frames else f"has no stack ({sample.problem})"
        for one in sample.programs:
            yield f"{name(one.process) if one.rank is None else f'rank {one.rank}'} {place}"


def _slot(slot: Slot) -> str:
    return " ".join([slot.node, *(f"{one.type}:{one.id}" for one in slot.devices)])


def _some(phrases: Iterable[str]) -> str:
    listed = list(phrases)
    more = f" and {len(listed) - _NAMED} more" if len(listed) > _NAMED else ""
    return ", ".join(listed[:_NAMED]) + more
