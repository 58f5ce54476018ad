"""One job of an executor, from its submission until each of its futures is done."""

import asyncio
import secrets
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from covey.client.output import last_lines
from covey.executor.cargo import Cargo, Results, across, describe
from covey.executor.futures import CallFailed, CallFuture, Standing
from covey.executor.parcels import Manifest, Missing, Report
from covey.executor.template import Template
from covey.executor.transport import Transport
from covey.pickling import python_version
from covey_bus.files import BlobGone
from covey_node.locker.protocol import Blob
from covey_schemas.backoff import Backoff
from covey_schemas.base import Event, Query, Reason
from covey_schemas.errors import Code, Rejected
from covey_schemas.job_changes import TaskCancelled
from covey_schemas.jobs import (
    EXIT_TIME_LIMIT,
    Failure,
    GetJob,
    JobEnded,
    JobRetrying,
    JobStarted,
    JobSucceeded,
    ListTasks,
    ProcessView,
)
from covey_schemas.notes import ProcessNoted
from covey_schemas.processes import Exit, ProcessesExited
from covey_schemas.stalls import STALLED

T = TypeVar("T")

_EXIT = "exit"
"""The code of an ending that covey had no part in."""
_CANCELLED = Reason("cancelled", "it was cancelled")


class Batch:
    """A future for each task. Once `run` has begun, only its loop's thread changes it."""

    PREFIX = ""

    def __init__(self, template: Template, cargo: Cargo, find: Callable[[str], Any]) -> None:
        # With an id of its own, a submission can be repeated, and its news cannot overtake it.
        self.id = f"{self.PREFIX}-{secrets.token_hex(6)}"
        self.standing = Standing(self.id)
        self.futures = [CallFuture[Any, Any](self.standing, find) for _ in range(cargo.tasks)]
        self._template, self._cargo, self._path = template, cargo, template.path()
        self._open = set(range(cargo.tasks))
        self._reports: dict[int, list[Report]] = {}
        self._stored: dict[Blob, bytes] = {}
        self._missing: set[Blob] = set()
        self._end: JobEnded | None = None
        self._cancelled: deque[int] = deque()
        self._news = asyncio.Event()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._deliveries: list[asyncio.Task[None]] = []
        for task, future in enumerate(self.futures):
            future.add_done_callback(partial(self._on_done, task))

    def cancel(self) -> None:
        for future in self.futures:
            future.cancel()

    def cancel_waiting(self) -> None:
        """Cancel the calls that have not started."""
        raise NotImplementedError

    def abandon(self, error: BaseException) -> None:
        """Fail what is not done yet, and let go of the data, which futures may long outlive."""
        self.standing.answered.set()
        for future in self.futures:
            with suppress(InvalidStateError):
                if not future.done():
                    future.set_exception(error)
        self._cargo.function, self._cargo.arguments = b"", {}
        self.futures, self._stored = [], {}

    def hear(self, event: Event) -> None:
        """Take in one of the job's events, in the log's order."""
        if isinstance(event, ProcessNoted):
            word = self._cargo.key.open_note(event.note)
            if isinstance(word, Missing):
                self._missing.add(word.blob)
            elif isinstance(word, Report) and word.task in self._open:
                self._reports.setdefault(word.task, []).append(word)
        elif isinstance(event, JobEnded):
            self._end = event
        elif isinstance(event, JobStarted | JobRetrying):
            self.standing.running = isinstance(event, JobStarted)
        self._news.set()

    async def run(self, transport: Transport) -> None:
        """Return once the job has ended, and its futures are done."""
        self._loop, self._transport = asyncio.get_running_loop(), transport
        await self._submit()
        if not self.standing.accepted:
            return
        try:
            while self._end is None:
                self._news.clear()
                await self._stop_cancelled()
                while self._missing:
                    await transport.store(self._stored.get(self._missing.pop(), b""))
                patience = await self._collect()
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._news.wait(), patience)
            await self._conclude(self._end)
            await asyncio.gather(*self._deliveries)
        finally:
            for delivery in self._deliveries:
                delivery.cancel()

    async def _collect(self) -> float | None:
        """Settle the tasks that are over before the job is. Return how long to wait for news."""
        return None

    async def _conclude(self, end: JobEnded) -> None:
        """Settle all that are left."""
        raise NotImplementedError

    def _on_done(self, task: int, future: Future[Any]) -> None:
        if future.cancelled():
            self._cancelled.append(task)
            self._wake()

    def _wake(self) -> None:
        if self._loop is not None and not self._news.is_set():
            with suppress(RuntimeError):
                self._loop.call_soon_threadsafe(self._news.set)

    async def _submit(self) -> None:
        cargo, transport, parcels = self._cargo, self._transport, []
        for sealed in (cargo.function, *cargo.arguments.values()):
            if len(self._cancelled) == cargo.tasks:
                return
            parcels.append(parcel := await transport.store(sealed))
            if parcel.blob is not None:
                self._stored[parcel.blob] = sealed
        function, *arguments = parcels
        told = Manifest(
            python_version(), cargo.key.secret, self._path, function, [*cargo.arguments], arguments
        )
        spec = self._template.job(self.id, told, cargo.tasks if isinstance(self, Map) else None)
        try:
            await transport.insist(lambda: transport.client.submit_spec(spec))
        except Rejected as error:
            if error.code != Code.EXISTS:
                raise
        self.standing.accepted = True
        self.standing.answered.set()

    async def _stop_cancelled(self) -> None:
        job = self._transport.client.job(self.id)
        tasks: deque[int] = deque()
        while self._cancelled or tasks:
            while self._cancelled:
                tasks.append(self._cancelled.popleft())
                self._open.discard(tasks[-1])
                self._reports.pop(tasks[-1], None)
            if not self._open:
                await self._transport.insist(job.cancel)
                return
            await self._transport.insist(partial(job.cancel, tasks.popleft()))

    def _settle(
        self, task: int, attempt: int, reason: Reason | None, failure: Failure | None
    ) -> None:
        """Begin to deliver the outcome of a task's last attempt. With no `reason`, it succeeded."""
        if task in self._open:
            self._open.remove(task)
            # A report can be logged twice, and a process that was given up can still send one.
            reports = {r.rank: r for r in self._reports.pop(task, ()) if r.attempt == attempt}
            self._deliveries.append(
                asyncio.create_task(self._deliver(task, reports, reason, failure))
            )

    async def _deliver(
        self, task: int, reports: dict[int, Report], reason: Reason | None, failure: Failure | None
    ) -> None:
        future = self.futures[task]
        if future.cancelled():
            return
        blamed = reports.get(failure.rank) if failure else None
        if reason is None and len(reports) == (self._template.spec.replicas or 1):
            results = [await self._read(reports[rank]) for rank in sorted(reports)]
        elif reason is not None and reason.code == _EXIT and blamed and blamed.failed:
            # Its peers fail for want of it, and one of those may exit first.
            results = [await self._read(next(one for one in reports.values() if one.failed))]
        else:
            results = [Results([], await self._explain(task, reason, failure))]

        def resolve() -> None:
            with suppress(InvalidStateError):
                self._resolve(future, across(results) if self._template.is_gang else results[0])

        # Callbacks run in there, and may take long.
        await asyncio.to_thread(resolve)

    def _resolve(self, future: Future[Any], results: Results) -> None:
        raise NotImplementedError

    def _named(self, task: int) -> int | None:
        return task if isinstance(self, Map) else None

    async def _read(self, report: Report) -> Results:
        task, rank = self._named(report.task), report.rank if self._template.is_gang else None
        try:
            sealed = await self._transport.fetch(report.outcome)
        except BlobGone as error:
            message = f"the result of {describe(self.id, task, rank)} is gone: {error}"
            return Results([], CallFailed(message, "result_gone", self.id, task))
        return await asyncio.to_thread(self._cargo.read, sealed, self.id, task, rank)

    async def _explain(
        self, task: int, reason: Reason | None, failure: Failure | None
    ) -> CallFailed:
        named = self._named(task)
        who, logs = describe(self.id, named), f"covey logs {self.id}"
        reason = reason or Reason(_EXIT, "a process exited with 0 before its function returned")
        lines = [f"{who} failed: {reason.message.rstrip('.')}."]
        if reason.code == _CANCELLED.code:
            lines = [f"{who} was cancelled from outside the executor."]
        elif reason.code == "start_failed":
            lines.append("Each node needs the directory and Python. See sync= and python=.")
        elif reason.code == _EXIT:
            lines += await last_lines(self._transport.link, failure) if failure else []
            lines.append(f"See `{logs}`." if named is None else f"See `{logs} --task {task}`.")
        return CallFailed("\n".join(lines), reason.code, self.id, named)


def _reason_of(end: JobEnded) -> Reason | None:
    if isinstance(end, JobSucceeded):
        return None
    return end.reason or _CANCELLED


class Call(Batch):
    """One call, in one process or on each rank of a gang."""

    PREFIX = "call"

    def cancel_waiting(self) -> None:
        if not self.standing.running:
            self.cancel()

    async def _conclude(self, end: JobEnded) -> None:
        self._settle(0, end.attempt, _reason_of(end), end.failure)

    def _resolve(self, future: Future[Any], results: Results) -> None:
        if results.error is not None:
            future.set_exception(results.error)
        else:
            future.set_result(results.values[0])


class Map(Batch):
    """An array, with a chunk of calls in each task. A future's result is its `Results`.

    No event says that a task is over for good, so the job driver is asked whenever one has exited.
    """

    PREFIX = "map"

    def __init__(self, template: Template, cargo: Cargo, find: Callable[[str], Any]) -> None:
        super().__init__(template, cargo, find)
        self._exits: dict[str, Exit] = {}
        self._failures_read = 0
        self._pauses = Backoff(0.01, 2)
        self._drops_waiting = False

    def cancel_waiting(self) -> None:
        self._drops_waiting = True
        if not self.standing.accepted:
            self.cancel()
        self._wake()

    def hear(self, event: Event) -> None:
        if isinstance(event, ProcessesExited):
            self._exits |= {one.id: one for one in event.processes}
            self._pauses.reset()
        elif isinstance(event, TaskCancelled) and event.task in self._open:
            self._settle(event.task, 0, _CANCELLED, None)
        super().hear(event)

    def _resolve(self, future: Future[Any], results: Results) -> None:
        future.set_result(results)

    async def _collect(self) -> float | None:
        if self._drops_waiting:
            self._drops_waiting = False
            started = {one.task for one in await self._all_tasks() if one.pid or _is_over(one)}
            for task in sorted(self._open - started):
                self.futures[task].cancel()
        if self._open:
            await self._collect_failures()
            await asyncio.gather(*map(self._collect_reported, list(self._reports)))
        return self._pauses.next()

    async def _collect_reported(self, task: int) -> None:
        view = await self._ask(GetJob(self.id, task=task))
        ranks = view.processes if view else []
        if ranks and all(one.exit_code == 0 and one.id in self._exits for one in ranks):
            self._take(ranks[0])

    async def _collect_failures(self) -> None:
        while page := await self._ask(ListTasks(self.id, True, self._failures_read)):
            for view in page:
                if not self._take(view):
                    return
                self._failures_read += 1

    async def _conclude(self, end: JobEnded) -> None:
        if (reason := _reason_of(end)) is None:
            for task, reports in list(self._reports.items()):
                self._settle(task, max(one.attempt for one in reports), None, None)
        for view in await self._all_tasks() if self._open else ():
            self._take(view)
        for task in sorted(self._open):
            self._settle(task, 0, reason, None)

    def _take(self, view: ProcessView) -> bool:
        """Settle a task if it is over, and the log has been read as far as its end."""
        assert view.task is not None
        if view.task not in self._open:
            return True
        end = self._exits.get(view.id)
        if not _is_over(view) or (end is None and view.state != "lost" and self._end is None):
            return False
        self._exits.pop(view.id, None)
        if self._end is not None and end is not None and end.cause == "stopped":
            return False
        failure = Failure(view.rank, view.node, view.id, view.exit_code)
        self._settle(view.task, view.attempt or 1, _ending(view, end), failure)
        return True

    async def _all_tasks(self) -> list[ProcessView]:
        found: list[ProcessView] = []
        while page := await self._ask(ListTasks(self.id, False, len(found))):
            found += page
        return found

    async def _ask(self, query: Query[T]) -> T | None:
        """None if the job has ended, and is forgotten already."""
        try:
            return await self._transport.link.insist(query)
        except Rejected as error:
            if error.code not in (Code.NOT_FOUND, Code.FORGOTTEN):
                raise
            return None


def _is_over(task: ProcessView) -> bool:
    return task.state not in ("waiting", "starting", "running")


def _ending(task: ProcessView, end: Exit | None) -> Reason | None:
    """Why a task that is over has failed, with the codes of a job's reasons."""
    who = f"{f'rank {task.rank}' if task.rank else 'the process'} on {task.node}"
    detail = f": {task.message}" if task.message else ""
    if end is not None and end.cause == _EXIT and not task.exit_code:
        return None
    if end is None or end.cause == "lost":
        return Reason("node_lost", f"{who} was lost{detail}")
    # A program that was warned of its limit may have stopped by itself.
    cause = "time_limit" if task.exit_code == EXIT_TIME_LIMIT != end.exit_code else end.cause
    cause = STALLED if task.cause == STALLED else cause
    how = {
        _EXIT: f"was killed by {end.signal}" if end.signal else f"exited with code {end.exit_code}",
        "oom": f"ran out of memory{detail}",
        "time_limit": "ran past its time limit",
        "start_failed": f"could not start{detail}",
    }
    return Reason(cause, f"{who} {how.get(cause, f'was stopped{detail}')}")
