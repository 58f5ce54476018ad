"""Reads a job's output from the nodes that hold it, by offset, so nothing is lost or repeated."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine
from dataclasses import dataclass
from typing import Any, TypeVar, get_args

from msgspec import Struct

from covey.client.concurrency import Work, run_together
from covey.client.link import Link
from covey.client.watch import Watch
from covey_schemas import limits
from covey_schemas.base import Reason
from covey_schemas.errors import Code, Rejected, Unavailable, UsageError
from covey_schemas.jobs import AttemptView, Failure, GetJob, JobView, ProcessView
from covey_schemas.nodes import ListNodes, NodeView
from covey_schemas.output import CHUNK_BYTES, Chunk, Cursor, ReadOutput, Stream
from covey_schemas.units import plural

T = TypeVar("T")

STREAMS: tuple[Stream, ...] = get_args(Stream)
IN_FLIGHT_BYTES = 16 << 20

_NODE_CHECK_SECONDS = 0.5
_LAST_BYTES = 8192


@dataclass(frozen=True, slots=True)
class Output:
    """Some bytes that one process wrote. `more`: the next ones are already written."""

    attempt: int
    rank: int
    stream: Stream
    data: bytes
    more: bool = False
    task: int | None = None


class Gap(Struct, frozen=True):
    """Output that could not be read."""

    message: str


class TasksPreempted(Struct, frozen=True):
    """So many more of an array's tasks were stopped for other jobs, the last for `reason`."""

    count: int
    reason: Reason


News = Output | Gap | Reason | AttemptView | TasksPreempted
"""A `Reason` is why the job waits. An `AttemptView` follows the output of an earlier attempt."""


def why_waiting(view: JobView) -> Reason | None:
    """What keeps the job from starting, unless it is only the pause before a retry."""
    return view.reason if view.state == "waiting" and view.phase != "backoff" else None


def ranks_that_write(view: JobView) -> int:
    """Where rank 0 alone runs the command, lines need no prefix."""
    return 1 if view.spec.get("solo") or view.spec.get("framework") == "mpi" else view.replicas


async def unless_lost(
    node: str,
    reading: Coroutine[Any, Any, T],
    ask: Callable[[ListNodes], Awaitable[list[NodeView]]],
    patient: Callable[[], bool] = lambda: False,
) -> T | None:
    """A node that restarts is waited for. One that is lost gives None, unless `patient` holds."""
    task = asyncio.create_task(reading)
    try:
        while not (await asyncio.wait([task], timeout=_NODE_CHECK_SECONDS))[0]:
            if not patient():
                present = {view.name for view in await ask(ListNodes()) if view.state != "lost"}
                if node not in present and task.cancel():
                    return None
        return task.result()
    finally:
        task.cancel()


class Reader:
    """One pass over a job's output. It reads ahead of its consumer by a bounded amount.

    It begins with `attempt`, or else the latest that has run. `follow` goes on to that attempt's
    end, and `onward` then to each later attempt.
    """

    def __init__(
        self,
        watch: Watch,
        *,
        rank: int | None = None,
        attempt: int | None = None,
        tail: int | None = None,
        follow: bool = False,
        onward: bool = False,
    ) -> None:
        view = watch.view
        latest = max(view.attempt, 1)
        if rank is not None and not 0 <= rank < view.replicas:
            raise UsageError(
                f"job {view.job} has no rank {rank}: it has {plural(view.replicas, 'process')}, "
                "counted from 0."
            )
        if attempt is not None and not 1 <= attempt <= latest:
            raise UsageError(
                f"job {view.job} has no attempt {attempt}: it has had "
                f"{plural(latest, 'attempt')}, counted from 1."
            )
        sizes = {one.attempt: one.replicas for one in view.earlier} | {latest: len(view.processes)}
        size = sizes.get(attempt or latest)
        if view.spec.get("min_replicas") and not onward and size and (rank or 0) >= size:
            raise UsageError(
                f"attempt {attempt or latest} of job {view.job} has no rank {rank}: it has "
                f"{plural(size, 'process')}. `covey show` has the size of each, for --attempt."
            )
        if tail is not None and tail < 0:
            raise UsageError(f"tail: {tail} is not a number of lines. Give 0 or more.")
        self._first = attempt or (latest if view.processes else max(latest - 1, 1))
        self.watch, self._link = watch, watch.link
        self._rank, self._tail, self._follow, self._onward = rank, tail, follow, onward
        self._ask = self._link.insist if follow else self._link.ask
        self._news: asyncio.Queue[News | None] = asyncio.Queue(4)

    async def read(self) -> AsyncGenerator[News, None]:
        producer = asyncio.create_task(self._produce())
        try:
            while (news := await self._news.get()) is not None:
                yield news
            await producer
        finally:
            producer.cancel()

    async def _produce(self) -> None:
        try:
            await self._read_attempts()
        except Exception:
            await self._news.put(None)
            raise
        await self._news.put(None)

    async def _read_attempts(self) -> None:
        attempt = self._first
        while True:
            await self._read_attempt(attempt)
            if not (self._onward and self.watch.view.attempt > attempt):
                return
            for earlier in self.watch.view.earlier:
                if earlier.attempt == attempt:
                    await self._news.put(earlier)
            attempt, self._tail = attempt + 1, None

    async def _read_attempt(self, attempt: int) -> None:
        by_node: dict[str, list[ProcessView]] = {}
        for process in await self._processes(attempt):
            if self._rank in (None, process.rank):
                by_node.setdefault(process.node, []).append(process)
        limit = min(CHUNK_BYTES, max(IN_FLIGHT_BYTES // max(len(by_node), 1), 1 << 16))
        work: list[Work] = [
            self._read_while_present(node, attempt, processes, limit)
            for node, processes in by_node.items()
        ]
        if self._follow:
            work.append(self.watch.until(lambda view: view.attempt > attempt))
        await run_together(work)

    async def _processes(self, attempt: int) -> list[ProcessView]:
        watch, told = self.watch, None
        while not watch.is_over(attempt) and not watch.view.processes:
            if (reason := why_waiting(watch.view)) and reason != told:
                await self._news.put(told := reason)
                continue
            if not self._follow:
                return []
            await watch.change()
        if watch.view.attempt > attempt:
            try:
                return (await self._ask(GetJob(watch.view.job, attempt))).processes
            except Rejected as error:
                if error.code != Code.NOT_FOUND or not watch.view.preemptions:
                    raise
                await self._news.put(Gap(error.message))
                return []
        return watch.view.processes

    async def _read_while_present(
        self, node: str, attempt: int, processes: list[ProcessView], limit: int
    ) -> None:
        """A node that is lost no longer holds up the rest."""
        reading = self._read_node(node, attempt, processes, limit)
        pruned = await unless_lost(node, reading, self._ask, lambda: self._waits(attempt))
        if pruned is None:
            gap = "is not connected, so its output may be incomplete"
        elif pruned and any(process.pid for process in processes):
            gap = "no longer has its output: a file was moved, deleted or pruned"
        else:
            return
        await self._news.put(Gap(f"job {self.watch.view.job}: node {node} {gap}."))

    def _waits(self, attempt: int) -> bool:
        return self._follow and not self.watch.is_over(attempt)

    async def _read_node(
        self, node: str, attempt: int, processes: list[ProcessView], limit: int
    ) -> bool:
        """Whether some of the output was missing."""
        ranks = {process.id: process.rank for process in processes}
        cursors = [Cursor(id, stream, tail=self._tail) for id in ranks for stream in STREAMS]
        ends: dict[tuple[str, str], int] = {}
        pruned = False
        while cursors:
            waits = self._waits(attempt)
            # A process that is cancelled on its way to the node never wakes the read.
            arrived = len(ends) == len(ranks) * len(STREAMS)
            wait = (limits.WATCH_SECONDS / 2 if arrived else 1) if waits else 0
            chunks = await self._ask(ReadOutput(node, cursors, wait, limit))
            asked, cursors = cursors, []
            for cursor, chunk in zip(asked, chunks, strict=True):
                if chunk.missing:
                    if waits and not chunk.ended:
                        cursors.append(Cursor(cursor.process, cursor.stream, cursor.offset))
                    else:
                        pruned = True
                    continue
                reached = chunk.offset + len(chunk.data)
                first_size = ends.setdefault((cursor.process, cursor.stream), chunk.size)
                more = reached < chunk.size
                if (more or not chunk.ended) if self._follow else reached < first_size:
                    cursors.append(Cursor(cursor.process, cursor.stream, reached))
                if chunk.data:
                    rank = ranks[cursor.process]
                    await self._news.put(Output(attempt, rank, cursor.stream, chunk.data, more))
            if cursors and not any(chunk.data or chunk.ended for chunk in chunks):
                await asyncio.sleep(0.02)
        return pruned


async def read_end(
    link: Link, node: str, process: str, stream: Stream, lines: int, limit: int
) -> Chunk:
    """A stream's last `lines`, cut to its last `limit` bytes. It does not wait for a lost node."""
    cursor = Cursor(process, stream, tail=lines)
    while True:
        (chunk,) = await link.ask(ReadOutput(node, [cursor], limit=limit), timeout=3)
        if cursor.tail is None or chunk.size - chunk.offset <= limit:
            return chunk
        cursor = Cursor(process, stream, chunk.size - limit)


def settled_lines(text: str) -> list[str]:
    """Each line as a terminal leaves it: a progress bar is what follows its last return."""
    return [line.rstrip("\r").rpartition("\r")[2] for line in text.split("\n")]


async def last_lines(link: Link, failure: Failure, count: int = 10) -> list[str]:
    """The end of a failed process's stderr, or else its stdout. Nothing if it cannot be read."""
    for stream in reversed(STREAMS):
        try:
            chunk = await read_end(link, failure.node, failure.process, stream, count, _LAST_BYTES)
        except (Unavailable, Rejected):
            return []
        if text := chunk.data.decode(errors="replace").rstrip():
            return settled_lines(text)
    return []
