"""The routes of the queue's page and of the users' page."""

import time
from collections.abc import Awaitable, Callable
from typing import Any

import msgspec
from aiohttp import web

from covey.dashboard import idle_view, queue_view, users_view
from covey.dashboard.history import History
from covey.dashboard.idle_view import Readings
from covey.dashboard.live import Live
from covey.dashboard.parameters import Parameters
from covey.replay.past import Past
from covey_schemas.usage import ListIdleGpus, UsageReport

Read = Callable[[Past, float], dict[str, Any]]
At = Callable[[Parameters, Read], Awaitable[dict[str, Any]]]
"""Gives what a Read makes of the moment that was asked for."""
_Answers = tuple[UsageReport | None, Readings | None]

_FRESH_SECONDS = 2


def sharing_routes(
    source: Live | History, at: At, parameters: Callable[[web.Request], Parameters]
) -> list[web.RouteDef]:
    unlogged = _Unlogged(source) if isinstance(source, Live) else None

    async def answer(asked: Parameters, read: Read) -> web.Response:
        return web.json_response(body=msgspec.json.encode(await at(asked, read)))

    async def queue(request: web.Request) -> web.Response:
        asked = parameters(request)
        return await answer(asked, lambda past, now: queue_view.queue(past, asked, now))

    async def users(request: web.Request) -> web.Response:
        asked = parameters(request)
        report, readings = await unlogged.ask(asked) if unlogged and not asked.at else (None, None)

        def read(past: Past, now: float) -> dict[str, Any]:
            gpus = idle_view.idle_gpus(past, asked, readings)
            return {**users_view.users(past, asked, now, report), "gpus": gpus}

        return await answer(asked, read)

    return [web.get("/api/queue", queue), web.get("/api/users", users)]


class _Unlogged:
    """Asks for the latest readings. Pages redraw often, so the answers are kept for a while."""

    def __init__(self, live: Live) -> None:
        self._live = live
        self._kept: dict[tuple[str, int | None], tuple[float, _Answers]] = {}

    async def ask(self, asked: Parameters) -> _Answers:
        live, query = self._live, users_view.usage_query(asked, time.time())
        usage = await live.usage()
        if not live.answers:
            return None, None
        stale = time.monotonic() - _FRESH_SECONDS
        self._kept = {key: kept for key, kept in self._kept.items() if kept[0] > stale}
        if (key := (asked.by, asked.days)) not in self._kept:
            report, idle = await live.ask(query), await live.ask(ListIdleGpus())
            readings = None if idle is None else Readings(time.time(), idle, usage)
            self._kept[key] = time.monotonic(), (report, readings)
        return self._kept[key][1]
