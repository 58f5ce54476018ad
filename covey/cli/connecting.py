"""Runs the body of a command with a connection to the cluster."""

import asyncio
import signal
from collections.abc import Awaitable, Callable
from typing import TypeVar

from covey import access
from covey.cli.terminal.progress import progress
from covey.cli.terminal.text import remark
from covey.client.cluster import AsyncCluster

T = TypeVar("T")


def connected(body: Callable[[AsyncCluster], Awaitable[T]]) -> T:
    async def run() -> T:
        cluster = AsyncCluster()
        cluster.link.announce = remark
        cluster.meter = progress
        async with cluster:
            return await body(cluster)

    return asyncio.run(run())


def settled_url() -> str:
    """The broker's URL, after any restart of the local broker that is under way."""

    async def url(cluster: AsyncCluster) -> str:
        return cluster.link.url

    return connected(url) if access.is_supervised() else access.broker_url()


def detachable(job: str | list[str], body: Callable[[AsyncCluster], Awaitable[T]]) -> T:
    """Like `connected`, but Ctrl-C says that the job is left alone. `body` may fill a list."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        return connected(body)
    except KeyboardInterrupt:
        from covey.cli.terminal.summaries import describe_detach

        first, *others = [job] if isinstance(job, str) else job
        remark("detached; no job is cancelled." if others else describe_detach(first))
        raise SystemExit(128 + signal.SIGINT) from None
