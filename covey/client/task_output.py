"""Reads the output of an array's tasks, many to a query, so that silent ones cost little."""

import asyncio
import time
from collections.abc import AsyncGenerator
from dataclasses import dataclass, field

from covey.client import output
from covey.client.finding import for_each
from covey.client.output import STREAMS, Gap, News, Output, Reader, TasksPreempted, why_waiting
from covey.client.watch import Watch
from covey_schemas.errors import UsageError
from covey_schemas.jobs import GetJob, ListTasks, ProcessView
from covey_schemas.output import CHUNK_BYTES, Chunk, Cursor, ReadOutput

HOLD_SECONDS = 1.0
"""A task that ends within this time has its output in one piece. A longer one is streamed."""

_PAGE = 1000
_WIDEST_GAP = 100
_FINAL = ("exited", "lost", "cancelled")

_Task = list[ProcessView]
"""The processes of one task."""


@dataclass(slots=True)
class _Run:
    """One process of a task, and where its streams go on. `drained`: it has no more to give."""

    process: ProcessView
    cursors: list[Cursor]
    attempt: int
    since: float = field(default_factory=time.monotonic)
    ended: bool = False
    drained: bool = False


class TaskReader:
    """One pass over the latest attempt of every task, in order, or of one `task`.

    `follow` goes on until they have ended. Only tasks that are still open are remembered.
    """

    def __init__(
        self,
        watch: Watch,
        task: int | None = None,
        tail: int | None = None,
        follow: bool = False,
        rank: int | None = None,
    ) -> None:
        self.watch, self._job = watch, watch.view.job
        self._task, self._tail, self._follow = task, tail, follow
        self._rank = rank
        self._hold = HOLD_SECONDS if follow and task is None else 0
        self._ask = watch.link.insist if follow else watch.link.ask
        self._open: dict[int, dict[int, _Run]] = {}
        """By the task's position, and then by rank."""
        self._listed = 0
        self._is_dropped = False
        """Its one task was cancelled before it started."""
        self._away: set[str] = set()
        self._gaps: set[str] = set()

    async def read(self) -> AsyncGenerator[News, None]:
        told, preemptions = None, self.watch.view.preemptions
        while True:
            last = self.watch.ended or not self._follow
            if (reason := why_waiting(self.watch.view)) and reason != told:
                yield (told := reason)
            self._away.clear()
            async for skip, page in self._pages():
                async for news in self._read_runs(self._due(skip, page, last)):
                    yield news
            view = self.watch.view
            if view.last_preemption and view.preemptions > preemptions and self._task is None:
                yield TasksPreempted(view.preemptions - preemptions, view.last_preemption)
                preemptions = view.preemptions
            if (
                last
                or self._is_dropped
                or (self._task is not None and self._listed and not self._open)
            ):
                return
            self._tail = None
            await self.watch.poll()

    async def _pages(self) -> AsyncGenerator[tuple[int, list[_Task]], None]:
        """The tasks that were open, and then the new ones. Each page follows its first position."""
        if self._task is not None:
            view = await self._ask(GetJob(self._job, task=self._task))
            ranks = view.processes
            if view.array and view.array.has_cancelled(self._task):
                self._is_dropped = all(one.state == "waiting" for one in ranks)
            yield 0, [ranks] if ranks else []
            return
        spans: list[range] = []
        for at in sorted(self._open):
            if spans and at - spans[-1].stop < _WIDEST_GAP and at - spans[-1].start < _PAGE:
                spans[-1] = range(spans[-1].start, at + 1)
            else:
                spans.append(range(at, at + 1))
        for span in spans:
            yield span.start, await self._page(span.start, len(span))
        while page := await self._page(self._listed, _PAGE):
            yield self._listed, page
            if len(page) < _PAGE:
                return

    async def _page(self, skip: int, count: int) -> list[_Task]:
        """A listing has one process of each task, so a task's other ranks take a query more."""
        listed = await self._ask(ListTasks(self._job, False, skip, count))
        if self.watch.view.replicas == 1:
            return [[process] for process in listed]

        async def ranks(at: int) -> _Task:
            unread = skip + at in self._open or skip + at >= self._listed
            return await self._ranks(listed[at].task) if unread else []

        return await for_each(list(range(len(listed))), ranks)

    async def _ranks(self, task: int | None) -> _Task:
        return (await self._ask(GetJob(self._job, task=task))).processes

    def _due(self, skip: int, page: list[_Task], last: bool) -> list[_Run]:
        """Take in a page of tasks, and return the processes to read now."""
        due: list[_Run] = []
        for position, task in enumerate(page, skip):
            if position < self._listed and position not in self._open:
                continue
            runs = self._open.pop(position, {})
            for process in task:
                if self._rank in (None, process.rank):
                    runs[process.rank] = self._update(runs.get(process.rank), process, last, due)
            if any(process.state not in _FINAL for process in task):
                self._open[position] = runs
        self._listed = max(self._listed, skip + len(page))
        return due

    def _update(self, run: _Run | None, process: ProcessView, last: bool, due: list[_Run]) -> _Run:
        """The run of `process`, which follows on `run`. What is to be read joins `due`."""
        now = time.monotonic()
        if run is not None and run.process.id != process.id:
            if run.process.state == "running":
                run.ended = True
                due.append(run)
            run = None
        # A task that waits with an exit code shows the process of its attempt before.
        between = process.state == "waiting" and process.exit_code is not None
        if run is None:
            cursors = [Cursor(process.id, stream, tail=self._tail) for stream in STREAMS]
            run = _Run(process, cursors, max((process.attempt or 1) - between, 1), now)
        elif run.process.state == "starting":
            run.since = now
        run.process, run.ended = process, between or process.state in _FINAL
        ripe = process.state == "running" and (last or now - run.since >= self._hold)
        if (run.ended or ripe) and not run.drained:
            due.append(run)
        return run

    async def _read_runs(self, runs: list[_Run]) -> AsyncGenerator[News, None]:
        """One query to each node, and more only for a stream that did not fit in its answer."""
        by_node: dict[str, list[Cursor]] = {}
        for run in runs:
            by_node.setdefault(run.process.node, []).extend(run.cursors)
        limit = min(CHUNK_BYTES, output.IN_FLIGHT_BYTES // max(len(by_node), 1))
        answers = await asyncio.gather(*(self._fetch(*pair, limit) for pair in by_node.items()))
        chunks = {(one.process, one.stream): one for answer in answers for one in answer}
        for run in runs:
            run.drained, process = run.ended, run.process
            for index, stream in enumerate(STREAMS):
                chunk = first = chunks.get((process.id, stream))
                while first and chunk and not chunk.missing:
                    reached = chunk.offset + len(chunk.data)
                    run.cursors[index] = Cursor(process.id, stream, reached)
                    more = reached < first.size
                    if chunk.data:
                        yield Output(
                            run.attempt, process.rank, stream, chunk.data, more, process.task
                        )
                    if not more or reached >= chunk.size:
                        break
                    chunk = next(iter(await self._fetch(process.node, [run.cursors[index]])), None)
                else:
                    if process.node not in self._gaps and (run.ended or not self._follow):
                        self._gaps.add(process.node)
                        yield self._gap(process, connected=chunk is not None)

    def _gap(self, process: ProcessView, connected: bool) -> Gap:
        why = "moved, deleted or pruned" if connected else "unread, since it is not connected"
        return Gap(
            f"job {self._job}: any output of task {process.task} on node {process.node} "
            f"is {why}. Other tasks there may lack theirs too."
        )

    async def _fetch(
        self, node: str, cursors: list[Cursor], limit: int = CHUNK_BYTES
    ) -> list[Chunk]:
        """A node that is lost gives nothing."""
        if node in self._away:
            return []
        reading = self._ask(ReadOutput(node, cursors, 0, limit))
        if (chunks := await output.unless_lost(node, reading, self._ask)) is None:
            self._away.add(node)
        return chunks or []


def reader_for(
    watch: Watch,
    *,
    rank: int | None = None,
    task: int | None = None,
    attempt: int | None = None,
    tail: int | None = None,
    follow: bool = False,
) -> Reader | TaskReader:
    """What reads this job's output, be it an array or not."""
    job = watch.view.job
    if watch.view.array is None:
        if task is not None:
            raise UsageError(f"job {job} is not an array, so it has no tasks. Choose a rank.")
        onward = follow and attempt is None
        return Reader(watch, rank=rank, attempt=attempt, tail=tail, follow=follow, onward=onward)
    if rank is not None and watch.view.replicas == 1:
        raise UsageError(f"job {job} is an array, so it has no ranks. Choose a task.")
    if rank is not None and not 0 <= rank < watch.view.replicas:
        raise UsageError(
            f"job {job} has no rank {rank}: each task has {watch.view.replicas} processes, "
            "counted from 0."
        )
    if attempt is not None:
        raise UsageError(
            f"job {job} is an array, and only each task's latest attempt can be read. "
            "The files of a job submitted with --output keep them all."
        )
    for name, value in (("task", task), ("tail", tail)):
        if value is not None and value < 0:
            raise UsageError(f"{name}: {value} is below 0. Give 0 or more.")
    return TaskReader(watch, task, tail, follow, rank)
