"""The synchronous client: the asynchronous one, on an event loop in a thread of its own."""

import asyncio
import os
import threading
from collections.abc import (
    AsyncGenerator,
    Awaitable,
    Callable,
    Coroutine,
    Generator,
    Mapping,
    Sequence,
)
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from functools import partial
from typing import TYPE_CHECKING, Any, ParamSpec, Self, TypeVar, Unpack

from covey.client.cluster import AsyncCluster, AsyncJob
from covey.client.finding import JobFilters
from covey.client.identity import Identity
from covey.client.output import Output
from covey.client.submission import CommandLine, JobOptions, StrPath
from covey.client.why import Why
from covey_bus.caller import TIMEOUT
from covey_schemas.allocations import Ledger
from covey_schemas.base import Command, Event, Query
from covey_schemas.errors import CoveyError
from covey_schemas.jobs import JobState, JobView, ProcessView
from covey_schemas.nodes import NodeView
from covey_schemas.quotas import Config, QuotaView
from covey_schemas.units import Duration
from covey_schemas.usage import UsageRow

if TYPE_CHECKING:
    from subprocess import CompletedProcess

    from covey.client.events import EventOptions, LoggedEvent
    from covey.client.forwarding import Endpoint
    from covey.executor.pool import Executor

P = ParamSpec("P")
T = TypeVar("T")

_CLOSED = "this connection is closed. Call covey.connect() again, and cluster.job(id) for a job."


class _LoopThread:
    """When it closes, calls still in progress are cancelled, and then `last` is run."""

    def __init__(self, last: Callable[[], Coroutine[Any, Any, None]]) -> None:
        self._last = last
        self._runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        self._loop = self._runner.get_loop()
        self._stop = asyncio.Event()
        self._lock = threading.Lock()
        self._owner: int | None = os.getpid()
        self._thread = threading.Thread(target=self._serve, name="covey", daemon=True)
        self._thread.start()

    @property
    def is_open(self) -> bool:
        """A forked child inherits this object, but not its thread."""
        return self._owner == os.getpid()

    def _serve(self) -> None:
        with self._runner:
            self._runner.run(self._stop.wait())
            for task in asyncio.all_tasks(self._loop):
                task.cancel()
            self._runner.run(self._last())

    def call(self, start: Callable[P, Awaitable[T]], /, *args: P.args, **kwargs: P.kwargs) -> T:
        async def work() -> T:
            return await start(*args, **kwargs)

        with self._lock:
            if not self.is_open:
                raise CoveyError(_CLOSED)
            future = asyncio.run_coroutine_threadsafe(work(), self._loop)
        try:
            return future.result()
        except CancelledError:
            raise CoveyError(_CLOSED) from None
        finally:
            future.cancel()

    def iterate(self, items: AsyncGenerator[T, None]) -> Generator[T, None, None]:
        # If the caller stops early, the loop closes `items` once it is dropped.
        with suppress(StopAsyncIteration):
            while True:
                yield self.call(items.__anext__)

    def close(self) -> None:
        with self._lock:
            if not self.is_open:
                return
            self._owner = None
        self._loop.call_soon_threadsafe(self._stop.set)
        self._thread.join()


class Job:
    """A handle on one job. Dropping it leaves the job running."""

    def __init__(self, thread: _LoopThread, job: AsyncJob) -> None:
        self.id = job.id
        self._thread = thread
        self._job = job

    def __repr__(self) -> str:
        return repr(self._job)

    def view(self, attempt: int | None = None) -> JobView:
        """The job now, with the processes of its latest attempt or of `attempt`."""
        return self._thread.call(self._job.view, attempt)

    def why(self) -> Why:
        """Why the job waits, or how it stands if it does not."""
        return self._thread.call(self._job.why)

    def wait(self, timeout: Duration | timedelta | None = None) -> JobView:
        """The job once it has ended, however it ended. Raises TimeoutError after `timeout`."""
        return self._thread.call(self._job.wait, timeout)

    def cancel(self, task: int | None = None) -> bool:
        """Tell the job, or one task, to stop, without waiting. False if it had already ended."""
        return self._thread.call(self._job.cancel, task)

    def update(
        self,
        *,
        time_limit: Duration | timedelta | None = None,
        priority: int | None = None,
        max_parallel: int | None = None,
        name: str | None = None,
    ) -> None:
        """Change these options. A `time_limit` such as "+1h" is added to the present one."""
        self._thread.call(
            self._job.update,
            time_limit=time_limit,
            priority=priority,
            max_parallel=max_parallel,
            name=name,
        )

    def hold(self) -> None:
        """Start nothing more of the job until `release`. What runs carries on."""
        self._thread.call(self._job.hold)

    def release(self) -> None:
        """Let a held job queue."""
        self._thread.call(self._job.release)

    def requeue(self, task: int | None = None) -> None:
        """Stop what runs, or one task, with its grace, and queue it again. It spends no retry."""
        self._thread.call(self._job.requeue, task)

    def signal(
        self, signal: str | int, *, rank: int | None = None, task: int | None = None
    ) -> None:
        """Signal the program of each running process, or of one `rank` or `task`."""
        self._thread.call(self._job.signal, signal, rank=rank, task=task)

    def rerun(
        self,
        command: CommandLine | None = None,
        *,
        every_task: bool = False,
        dependents: bool = False,
        without: Sequence[str] = (),
        **options: Unpack[JobOptions],
    ) -> "Job":
        """Submit an ended job again, with any changes. Of an array, what did not succeed.

        With `dependents`, the jobs that depended on it follow the new one.
        """
        new = self._thread.call(
            self._job.rerun,
            command,
            every_task=every_task,
            dependents=dependents,
            without=without,
            **options,
        )
        return Job(self._thread, new)

    def tasks(self, *, failed: bool = False) -> Generator[ProcessView, None, None]:
        """An array's tasks that have been sent to a node, by number, or `failed` as they failed."""
        return self._thread.iterate(self._job.tasks(failed=failed))

    def logs(
        self,
        *,
        rank: int | None = None,
        task: int | None = None,
        attempt: int | None = None,
        tail: int | None = None,
        follow: bool = False,
    ) -> Generator[Output, None, None]:
        """The output so far, of the latest attempt or of `attempt`. `follow` reads to the end."""
        output = self._job.logs(rank=rank, task=task, attempt=attempt, tail=tail, follow=follow)
        return self._thread.iterate(output)

    def exec(
        self,
        command: CommandLine,
        *,
        rank: int | None = None,
        task: int | None = None,
        node: str | None = None,
        input: bytes | str | None = None,
        env: Mapping[str, str] | None = None,
        cwd: StrPath | None = None,
        time_limit: Duration | None = None,
    ) -> "CompletedProcess[bytes]":
        """Run a command beside one of the job's processes, and return its code and output."""
        running = partial(self._job.exec, command, rank=rank, task=task, node=node)
        return self._thread.call(running, input=input, env=env, cwd=cwd, time_limit=time_limit)

    @contextmanager
    def forward(
        self,
        port: int | None = None,
        *,
        local: int | None = None,
        rank: int | None = None,
        task: int | None = None,
    ) -> Generator["Endpoint", None, None]:
        """For `with`: the `url` and `port` here of the job's `port`, or first leased one."""
        serving = self._job.forward(port, local=local, rank=rank, task=task)
        endpoint = self._thread.call(serving.__aenter__)
        try:
            yield endpoint
        finally:
            self._thread.call(serving.__aexit__)


class Cluster:
    """One connection to a cluster. Threads may share it, and so may a running event loop."""

    def __init__(self, url: str | None = None) -> None:
        self._cluster = AsyncCluster(url)
        self._thread = _LoopThread(self._cluster.close)
        try:
            self._thread.call(self._cluster.__aenter__)
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Disconnect. Jobs keep running."""
        self._thread.close()

    def submit(self, command: CommandLine, **options: Unpack[JobOptions]) -> Job:
        """Queue a job that runs in this process's directory and environment."""
        job = self._thread.call(self._cluster.submit, command, **options)
        return Job(self._thread, job)

    def job(self, job: str | int) -> Job:
        """A handle on an existing job."""
        return Job(self._thread, self._cluster.job(job))

    def find(self, job: str | int) -> Job:
        """A handle on the job that has this id, or else this name. Raises if there is none."""
        return Job(self._thread, self._thread.call(self._cluster.find, job))

    def jobs(
        self,
        *,
        states: Sequence[JobState] = (),
        since: datetime | str | None = None,
        limit: int | None = None,
        **filters: Unpack[JobFilters],
    ) -> list[JobView]:
        """Matching jobs, oldest first: all of them, or the newest `limit`."""
        listing = self._cluster.jobs
        return self._thread.call(listing, states=states, since=since, limit=limit, **filters)

    def executor(
        self, *, python: StrPath | None = None, **options: Unpack[JobOptions]
    ) -> "Executor[Job]":
        """A `concurrent.futures.Executor` whose calls are jobs with these options."""
        from covey.executor.pool import Executor

        return Executor(self._cluster.link, self.job, python, options)

    def whoami(self) -> Identity:
        """Who the cluster takes this caller for."""
        return self._thread.call(self._cluster.whoami)

    def nodes(self) -> list[NodeView]:
        """Every known node."""
        return self._thread.call(self._cluster.nodes)

    def events(self, **options: "Unpack[EventOptions]") -> "Generator[LoggedEvent, None, None]":
        """Events in the log's order, with no gap or repeat across lost connections."""
        return self._thread.iterate(self._cluster.events(**options))

    def devices(self) -> Ledger:
        """Every device, with who holds it."""
        return self._thread.call(self._cluster.devices)

    def usage(
        self,
        by: str = "user",
        *,
        since: datetime | str | None = None,
        until: datetime | str | None = None,
    ) -> list[UsageRow]:
        """What was held, by `user`, `group`, `node` or `label:KEY`, with the most GPUs first."""
        return self._thread.call(self._cluster.usage, by, since=since, until=until)

    def quotas(self) -> list[QuotaView]:
        """Every quota, with what is held under it."""
        return self._thread.call(self._cluster.quotas)

    def set_quota(self, **fields: object) -> None:
        """Name a `user`, a `group` or `default=True`, and the fields to change."""
        self._thread.call(self._cluster.set_quota, **fields)

    def clear_quota(self, **whose: object) -> None:
        """Name a `user`, a `group` or `default=True`."""
        self._thread.call(self._cluster.clear_quota, **whose)

    def config(self) -> Config:
        """The cluster's settings."""
        return self._thread.call(self._cluster.config)

    def set_config(self, key: str, value: str | float) -> None:
        """Change one setting."""
        self._thread.call(self._cluster.set_config, key, value)

    def drain(self, node: str, reason: str | None = None) -> None:
        """Give a node no new work. What runs there carries on."""
        self._thread.call(self._cluster.drain, node, reason)

    def resume(self, node: str) -> None:
        """Give a node work again, and lift the quarantine of its devices."""
        self._thread.call(self._cluster.resume, node)

    def remove(self, node: str) -> None:
        """Forget a node that is gone."""
        self._thread.call(self._cluster.remove, node)

    def send(
        self, command: Command, *, call_id: str | None = None, timeout: float = TIMEOUT
    ) -> Event:
        """Send any command as it is, and return the event that answers it."""
        return self._thread.call(self._cluster.send, command, call_id=call_id, timeout=timeout)

    def call(self, work: Callable[[AsyncCluster], Awaitable[T]]) -> T:
        """Run asynchronous work on this connection, and return what it does."""
        return self._thread.call(work, self._cluster)

    def ask(self, query: Query[T], *, timeout: float = TIMEOUT) -> T:
        """Ask any query."""
        return self._thread.call(self._cluster.ask, query, timeout=timeout)


def connect(url: str | None = None) -> Cluster:
    """Connect to the cluster of a URL or token, else the environment's, else the local one."""
    return Cluster(url)
