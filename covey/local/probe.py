"""Asks a broker, and each service behind it, whether it is there."""

import asyncio
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import msgspec

from covey_bus.caller import Caller
from covey_bus.connection import Connection
from covey_schemas.allocations import ListDevices
from covey_schemas.base import Query
from covey_schemas.cluster import GetCluster
from covey_schemas.errors import Unavailable
from covey_schemas.nodes import ListNodes, NodeView
from covey_schemas.ports import ListPorts

T = TypeVar("T")


class Answers(msgspec.Struct, frozen=True):
    problem: str | None = None
    nodes: list[NodeView] = []


def check_broker(url: str) -> None:
    """Raises a CoveyError that says why, unless the broker accepts a login."""

    async def connect() -> None:
        async with await Connection.open(url, "probe"):
            pass

    run_apart(connect)


def probe(url: str, timeout: float = 1.0) -> Answers:
    return run_apart(lambda: _ask_each_service(url, timeout))


async def _ask_each_service(url: str, timeout: float) -> Answers:
    queries: list[Query[Any]] = [ListNodes(), GetCluster(), ListDevices(), ListPorts()]

    async def ask(caller: Caller, query: Query[T]) -> T | None:
        try:
            return await caller.ask(query, timeout=timeout)
        except Unavailable:
            return None

    try:
        async with Caller(url, "probe") as caller:
            replies = await asyncio.gather(*(ask(caller, query) for query in queries))
    except Unavailable as error:
        return Answers(str(error))
    silent = [query.SERVICE for query, reply in zip(queries, replies, strict=True) if reply is None]
    return Answers(f"no answer from {', '.join(silent)}" if silent else None, replies[0] or [])


def run_apart(start: Callable[[], Coroutine[Any, Any, T]]) -> T:
    """Run in a thread of its own, since the caller's may already be running an event loop."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(asyncio.run, start()).result()
