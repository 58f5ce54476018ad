"""The running cluster: its log, followed for good, and what only a query can tell."""

import asyncio
import time
from collections.abc import Callable
from contextlib import aclosing, suppress
from typing import Self, TypeVar

from covey import access
from covey.client.link import Link
from covey.dashboard.history import History
from covey.dashboard.metrics import Health
from covey.replay import export, sources
from covey.replay.tails import Tails, read_tails
from covey_bus import log
from covey_bus.connection import Delivery
from covey_schemas.base import Query
from covey_schemas.cluster import STATUS_QUERIES
from covey_schemas.errors import Code, CoveyError, Rejected
from covey_schemas.nodes import ListNodes, Usage

T = TypeVar("T")

_PATIENCE_SECONDS = 3
_PAUSE_SECONDS = 2
_TAIL_LINES = 500
_TAIL_BYTES = 64 << 10
_NOT_YOURS = "Only the job's owner and admins may read its output, and not with an observe token."


class Live:
    """If the log is replaced or runs away, `history` is read afresh and then swapped."""

    def __init__(self, remark: Callable[[str], None]) -> None:
        self.history = History()
        self.answers = True
        """Whether the services answered when they were last asked."""
        self._link, self._remark = Link(None), remark
        self._caught_up = asyncio.Event()
        self._tasks: list[asyncio.Task[object]] = []
        self._following: asyncio.Task[None] | None = None
        self._measuring: asyncio.Task[None] | None = None
        self._usage: dict[str, Usage] = {}
        self._measured = -float("inf")

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        tasks = [task for task in (*self._tasks, self._following, self._measuring) if task]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        await self._link.close()

    @property
    def link(self) -> Link:
        """The dashboard's own login."""
        return self._link

    async def start(self, progress: sources.Progress) -> None:
        """Read the log as far as it goes, or raise. From then on, nothing stops the following."""
        self._following = asyncio.create_task(self._follow(progress))
        self._tasks.append(caught_up := asyncio.create_task(self._caught_up.wait()))
        await asyncio.wait([self._following, caught_up], return_when=asyncio.FIRST_COMPLETED)
        if self._following.done():
            self._following.result()
        self._tasks.append(asyncio.create_task(self._keep_following(self._following)))

    async def _keep_following(self, following: asyncio.Task[None]) -> None:
        told = ""
        while True:
            await asyncio.sleep(_PAUSE_SECONDS)
            url = self._link.url
            with suppress(CoveyError):
                url = access.broker_url() if self._link.follows_home else url
            if following.done() and (trouble := str(following.exception())) != told:
                self._remark(f"{(told := trouble)} Reading the log afresh.")
            if following.done() or url != self._link.url:
                following.cancel()
                self._link.url = url
                following = self._following = asyncio.create_task(self._follow(lambda *_: None))

    async def _follow(self, progress: sources.Progress) -> None:
        history = History()

        def report(done: float, total: float) -> None:
            if done < total:
                progress(done, total)
            else:
                self.history = history
                self._caught_up.set()

        batches = sources.read_log(self._link.url, lambda _, one: history.expect(one), report, True)
        async with aclosing(batches):
            async for batch in batches:
                await _fold(history, batch)

    async def ask(self, query: Query[T]) -> T | None:
        """The answer, if one comes soon."""
        try:
            return await self._link.ask(query, timeout=_PATIENCE_SECONDS)
        except CoveyError:
            return None

    async def usage(self) -> dict[str, Usage]:
        """Each node's measured use. All pages share one query, and none waits out an outage."""
        stale = time.monotonic() - self._measured > _PAUSE_SECONDS
        if self._measuring is None or (self._measuring.done() and stale):
            self._measuring = asyncio.create_task(self._measure())
        if self.answers:
            await asyncio.wait([self._measuring], timeout=0.5)
        return self._usage

    async def _measure(self) -> None:
        nodes = await self.ask(ListNodes())
        self._usage = {node.name: node.usage for node in nodes or () if node.usage}
        self.answers, self._measured = nodes is not None, time.monotonic()

    async def health(self) -> Health:
        """The log's end is read first, so a service that keeps up has no lag."""
        end = None
        with suppress(CoveyError, TimeoutError):
            async with asyncio.timeout(_PATIENCE_SECONDS):
                end = (await log.extent(await self._link.connection())).last
        answers = await asyncio.gather(*(self.ask(query()) for query in STATUS_QUERIES.values()))
        return Health(end, dict(zip(STATUS_QUERIES, answers, strict=True)))

    async def output(self, node: str, process: str) -> Tails | dict[str, str]:
        """The end of each of a process's streams, or the `problem` with reading them."""
        try:
            return await read_tails(self._link, node, process, _TAIL_LINES, _TAIL_BYTES)
        except Rejected as error:
            return {"problem": _NOT_YOURS if error.code == Code.FORBIDDEN else str(error)}
        except CoveyError:
            return {"problem": f"The node {node}, which keeps this output, does not answer."}


async def _fold(history: History, batch: list[Delivery]) -> None:
    entries = (
        (one.offset, message, export.line(one.offset, one.key, one.body, message))
        for one in batch
        if (message := log.read(one))
    )
    await history.look(None, lambda past: history.feed(entries))
