"""The thread that runs an executor's batches, with a loop and a connection of its own."""

import asyncio
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import aclosing, nullcontext, suppress
from typing import Any, TypeVar

from covey.client.concurrency import run_together
from covey.client.link import Link
from covey.executor.batches import Batch
from covey.executor.futures import CallFailed
from covey.executor.template import Template
from covey.executor.transport import Transport
from covey_bus import log
from covey_schemas.allocations import AllocationWaiting
from covey_schemas.cluster import GetCluster
from covey_schemas.errors import Code, CoveyError
from covey_schemas.notes import ProcessNoted
from covey_schemas.processes import ProcessesExited

T = TypeVar("T")

_TYPES = ("job.*", ProcessNoted.TYPE, ProcessesExited.TYPE, AllocationWaiting.TYPE)
_IDLE_SECONDS = 5.0
_LOOK_SECONDS = 0.1
_PROBE_SECONDS = 3.0
_HELPERS = 32


class _Helpers(ThreadPoolExecutor):
    """Once the main thread has ended, pools take no more work. Then it is done on the spot."""

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        with suppress(RuntimeError):
            return super().submit(fn, *args, **kwargs)
        future: Future[T] = Future()
        try:
            future.set_result(fn(*args, **kwargs))
        except Exception as error:
            future.set_exception(error)
        return future


class Session:
    """It lasts while it has batches, and a little longer. The interpreter waits for those."""

    def __init__(self, like: Link, template: Template, first: Batch) -> None:
        self._transport, self._template = Transport(like), template
        self._lock = threading.Lock()
        self._batches, self._arrivals = {first.id: first}, deque([first])
        self._is_over = self._is_finishing = self._has_warned = False
        self._runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        self._loop = self._runner.get_loop()
        self._loop.set_default_executor(_Helpers(_HELPERS, "covey-executor"))
        self._news = asyncio.Event()
        self._turns = asyncio.Semaphore(most) if (most := template.max_parallel) else nullcontext()
        self._tasks: set[asyncio.Task[None]] = set()
        self.ended = threading.Event()
        threading.Thread(target=self._serve, name="covey-executor", daemon=False).start()

    def take(self, batch: Batch) -> bool:
        """False if the session is over."""
        with self._lock:
            if not self._is_over:
                self._batches[batch.id] = batch
                self._arrivals.append(batch)
                self._loop.call_soon_threadsafe(self._news.set)
            return not self._is_over

    def finish(self) -> list[Batch]:
        """End as soon as the batches have, and return those."""
        with self._lock:
            self._is_finishing = True
            if not self._is_over:
                self._loop.call_soon_threadsafe(self._news.set)
            return list(self._batches.values())

    def _serve(self) -> None:
        try:
            self._runner.run(self._work())
        finally:
            self.ended.set()
            # The runner's own `close` starts a thread, which an exiting interpreter may refuse.
            self._loop.run_until_complete(self._loop.shutdown_asyncgens())
            self._loop.close()

    async def _work(self) -> None:
        transport = self._transport
        trouble: BaseException = CoveyError("the executor has ended.")
        try:
            offset = await transport.insist(self._end_of_log)
            await transport.insist(lambda: self._template.ship(transport.link.url))
            await run_together([self._start_batches()], [self._listen(offset)])
        except Exception as error:
            trouble = error
        with self._lock:
            self._is_over, left = True, list(self._batches.values())
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        for batch in left:
            batch.abandon(_about(batch, trouble))
        await transport.close()

    async def _end_of_log(self) -> int:
        return (await log.extent(await self._transport.link.connection())).last

    async def _start_batches(self) -> None:
        busy_at = time.monotonic()
        while True:
            self._news.clear()
            if not (has_main := threading.main_thread().is_alive()) and _was_interrupted():
                for batch in self.finish():
                    batch.cancel()
            while self._arrivals:
                self._tasks.add(task := asyncio.create_task(self._run(self._arrivals.popleft())))
                task.add_done_callback(self._tasks.discard)
            with self._lock:
                if self._batches:
                    busy_at = time.monotonic()
                elif (
                    self._is_finishing or not has_main or time.monotonic() > busy_at + _IDLE_SECONDS
                ):
                    self._is_over = True
                    return
            with suppress(TimeoutError):
                await asyncio.wait_for(self._news.wait(), _LOOK_SECONDS)

    async def _run(self, batch: Batch) -> None:
        trouble: BaseException = CoveyError("it ended with no outcome.")
        try:
            async with self._turns:
                await batch.run(self._transport)
        except Exception as error:
            trouble = error
        await asyncio.to_thread(batch.abandon, _about(batch, trouble))
        with self._lock:
            del self._batches[batch.id]
        self._news.set()

    async def _listen(self, offset: int) -> None:
        """One reader of the log serves any number of jobs."""
        transport = self._transport

        async def read() -> None:
            nonlocal offset
            events = transport.client.events(after=offset, types=_TYPES, follow=True)
            async with aclosing(events):
                async for event in events:
                    offset = event.offset
                    if (batch := self._batches.get(event.subject)) is None:
                        continue
                    if not isinstance(data := event.data, AllocationWaiting):
                        batch.hear(data)
                    elif data.reason.code == Code.NO_FIT and not self._has_warned:
                        self._has_warned = True
                        transport.link.announce(f"job {batch.id} waits: {data.reason.message}")

        async def until_moved() -> None:
            """A reader would not notice that the local cluster is down, or has another port."""
            url = transport.link.url
            while transport.link.url == url:
                await asyncio.sleep(_PROBE_SECONDS)
                await transport.link.insist(GetCluster())

        while True:
            await run_together([until_moved()], [transport.insist(read)])


def _was_interrupted() -> bool:
    return isinstance(getattr(sys, "last_value", None), KeyboardInterrupt)


def _about(batch: Batch, trouble: BaseException) -> BaseException:
    if not batch.standing.accepted:
        return trouble
    error = CallFailed(f"job {batch.id} cannot be followed: {trouble}", "unfollowed", batch.id)
    error.__cause__ = trouble
    return error
