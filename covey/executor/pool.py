"""The executor."""

import asyncio
import concurrent.futures
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future
from typing import Any, Generic, ParamSpec, Self, TypeVar

from covey.client.link import Link
from covey.client.submission import StrPath
from covey.executor.batches import Batch, Call, Map
from covey.executor.cargo import Cargo, Results
from covey.executor.futures import CallFuture, Handle, Standing
from covey.executor.session import Session
from covey.executor.template import Template
from covey.executor.transport import count_cores
from covey_schemas.errors import CoveyError, UsageError

P = ParamSpec("P")
T = TypeVar("T")


class Executor(concurrent.futures.Executor, Generic[Handle]):
    """Runs each call of `submit` as a job, and each `map` as an array. Threads may share it.

    It has a connection of its own to the cluster of `link`. `find` makes the futures' job handles.
    """

    def __init__(
        self,
        link: Link,
        find: Callable[[str], Handle],
        python: StrPath | None,
        options: Mapping[str, Any],
    ) -> None:
        self._link, self._find, self._template = link, find, Template(python, options)
        self._lock, self._owner = threading.Lock(), os.getpid()
        self._session: Session | None = None
        self._is_shut = False

    def submit(
        self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs
    ) -> CallFuture[T, Handle]:
        """Pickle the call, and return without waiting for the cluster."""
        self._check_open()
        try:
            cargo = Cargo((fn, args, kwargs), [[()]])
        except UsageError as error:
            (standing := Standing("none")).answered.set()
            refused = CallFuture[T, Handle](standing, self._find)
            refused.set_exception(error)
            return refused
        return self._start(Call(self._template, cargo, self._find))[0]

    def map(
        self,
        fn: Callable[..., T],
        *iterables: Iterable[Any],
        timeout: float | None = None,
        chunksize: int | None = None,
    ) -> Iterator[T]:
        """The results in order. Each task of the array makes `chunksize` calls in turn."""
        deadline = None if timeout is None else time.monotonic() + timeout
        if chunksize is not None and chunksize < 1:
            raise UsageError(f"chunksize: {chunksize} is too few calls. Give 1 or more.")
        self._check_open()
        if not (calls := list(zip(*iterables, strict=False))):
            return iter(())
        size = chunksize or self._chunksize(len(calls))
        cargo = Cargo((fn, (), {}), [calls[at : at + size] for at in range(0, len(calls), size)])
        batch = Map(self._template, cargo, self._find)
        return _in_order(deque(self._start(batch)), deadline, batch.id)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Take no more calls. `wait` is for the jobs' ends, and Ctrl-C meanwhile cancels them."""
        for batch in self._shut():
            if cancel_futures:
                batch.cancel_waiting()
        if wait and self._session is not None and self._owner == os.getpid():
            try:
                self._session.ended.wait()
            except KeyboardInterrupt:
                self._cancel_all()
                raise

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is not None and issubclass(kind, KeyboardInterrupt):
            self._cancel_all()
        self.shutdown()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        """As `__exit__`, while the event loop goes on. A cancelled task cancels the calls."""
        if kind is not None and issubclass(kind, KeyboardInterrupt | asyncio.CancelledError):
            self._cancel_all()
        try:
            await asyncio.to_thread(self.shutdown)
        except asyncio.CancelledError:
            self._cancel_all()
            raise

    def _shut(self) -> list[Batch]:
        with self._lock:
            self._is_shut = True
            return self._session.finish() if self._session and self._owner == os.getpid() else []

    def _cancel_all(self) -> None:
        for batch in self._shut():
            batch.cancel()

    def _check_open(self) -> None:
        if self._is_shut:
            raise RuntimeError("cannot schedule new futures after shutdown")
        if self._owner != os.getpid():
            raise CoveyError("a forked process needs its own connection and executor.")

    def _start(self, batch: Batch) -> list[CallFuture[Any, Any]]:
        futures = batch.futures
        with self._lock:
            self._check_open()
            if self._session is None or not self._session.take(batch):
                self._session = Session(self._link, self._template, batch)
        return futures

    def _chunksize(self, calls: int) -> int:
        if not self._template.may_chunk(calls):
            return 1
        # This thread may have a running loop.
        with concurrent.futures.ThreadPoolExecutor(1) as thread:
            cores = thread.submit(asyncio.run, count_cores(self._link)).result()
        return self._template.chunksize(calls, cores)


def _in_order(futures: deque[Future[Results]], deadline: float | None, job: str) -> Iterator[Any]:
    try:
        while futures:
            try:
                values, error = futures[0].result(deadline and deadline - time.monotonic())
            except TimeoutError:
                raise TimeoutError(f"job {job} did not end in time, and is cancelled.") from None
            futures.popleft()
            yield from values
            values.clear()  # Its batch still has the future.
            if error is not None:
                raise error
    finally:
        for future in futures:
            future.cancel()
