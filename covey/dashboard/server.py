"""The dashboard's HTTP side: its files, the JSON that its views ask for, and /metrics."""

import asyncio
import socket
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Any

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from covey.dashboard import cluster_view, guard, job_views, metrics, timeline_view
from covey.dashboard.actions import action_routes
from covey.dashboard.history import History
from covey.dashboard.live import Live
from covey.dashboard.parameters import Parameters, read_parameters
from covey.dashboard.sharing_pages import sharing_routes
from covey.replay.past import Past
from covey_schemas.allocations import ExplainWait
from covey_schemas.errors import Code, CoveyError, Rejected, UsageError

_STATIC = Path(__file__).with_name("static")
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_TYPES |= {".svg": "image/svg+xml"}
_METRICS_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_PUSH_SECONDS = 0.25
_BEAT_SECONDS = 2


def listen(ports: list[int]) -> socket.socket:
    """A socket on loopback, at the first of these ports that is free."""
    try:
        return socket.create_server(("127.0.0.1", ports[0]))
    except OSError as error:
        if ports[1:]:
            return listen(ports[1:])
        problem = f"cannot listen on port {ports[0]}: {error.strerror}"
        raise UsageError(f"{problem.partition(' (')[0]}. Give another --port.") from None


@asynccontextmanager
async def serving(
    source: Live | History, listener: socket.socket, token: str, secret: guard.Secret | None
) -> AsyncIterator[None]:
    """Answer on `listener`, about a running cluster or an export."""
    site = _Site(source)
    app = web.Application(
        middlewares=[guard.admission(token, listener.getsockname()[1], secret), _errors]
    )
    app.on_response_prepare.append(guard.add_headers)
    routes = {
        "/api/stream": site.stream,
        "/api/activity": site.activity,
        "/api/cluster": site.cluster,
        "/api/timeline": site.timeline,
        "/api/jobs": site.jobs,
        "/api/jobs/{job}": site.job,
        "/api/jobs/{job}/output": site.output,
        "/metrics": site.metrics,
        "/": _file(_STATIC / "index.html"),
        **{f"/{path.name}": _file(path) for path in _STATIC.iterdir() if path.suffix in _TYPES},
    }
    app.add_routes(web.get(path, handler) for path, handler in routes.items())
    app.add_routes(sharing_routes(source, site._at, _asked))
    app.add_routes(action_routes(source, secret))
    # An access log would hold the token.
    runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.2)
    await runner.setup()
    try:
        await web.SockSite(runner, listener).start()
        yield
    finally:
        await runner.cleanup()


def _file(path: Path) -> Handler:
    body = path.read_bytes()

    async def send(request: web.Request) -> web.Response:
        return web.Response(body=body, content_type=_TYPES[path.suffix], charset="utf-8")

    return send


def _json(value: object, status: int = 200) -> web.Response:
    body = msgspec.json.encode(value)
    return web.Response(body=body, status=status, content_type="application/json")


@web.middleware
async def _errors(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except (CoveyError, msgspec.ValidationError) as error:
        absent = isinstance(error, Rejected) and error.code == Code.NOT_FOUND
        return _json({"error": str(error)}, 404 if absent else 400)


def _asked(request: web.Request) -> Parameters:
    return read_parameters(request.query, Parameters)


class _Site:
    def __init__(self, source: Live | History) -> None:
        self._source = source
        self._live = source if isinstance(source, Live) else None

    @property
    def _history(self) -> History:
        return self._source.history if isinstance(self._source, Live) else self._source

    def _span(self) -> tuple[float, float]:
        """The times between which the slider moves."""
        history = self._history
        last = history.newest.time.timestamp() if history.newest.time else 0
        end = max(time.time(), last) if self._live else last
        cut = history.archive.cut
        return cut.timestamp() if cut else history.began or end, end

    async def _at(
        self, asked: Parameters, read: Callable[[Past, float], dict[str, Any]], alone: bool = False
    ) -> dict[str, Any]:
        """What `read` makes of the moment that was asked for, with its offset and time."""
        until = asked.until

        def stamped(past: Past) -> dict[str, Any]:
            start, now = self._span()
            if isinstance(until, datetime):
                now = min(until.timestamp(), now)
            elif until is not None:
                now = past.time.timestamp() if past.time else start
            stamp = {"offset": past.offset, "now": now, "whole": past.exact_from() is None}
            return stamp | read(past, now)

        return await self._history.look(until, stamped, alone)

    async def stream(self, request: web.Request) -> web.StreamResponse:
        """Server-sent events: one when the log grows, and a beat for what is not in the log."""
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        sent, told = None, 0.0
        with suppress(ConnectionError):
            while request.method == "GET":
                history, live = self._history, self._live
                if history.newest.offset != sent or time.monotonic() - told > _BEAT_SECONDS:
                    sent, told = history.newest.offset, time.monotonic()
                    start, end = self._span()
                    head = {"offset": sent, "start": start, "end": end, "file": history.name}
                    head["answers"] = live is None or live.answers
                    head["indexing"] = str(history.indexing or "")
                    await response.write(b"data: %s\n\n" % msgspec.json.encode(head))
                    if live:
                        await live.usage()
                await asyncio.sleep(_PUSH_SECONDS)
        return response

    async def activity(self, request: web.Request) -> web.Response:
        history = self._history
        return _json(await history.look(None, lambda past: history.activity.samples.copy()))

    async def cluster(self, request: web.Request) -> web.Response:
        asked = _asked(request)
        usage = await self._live.usage() if self._live and not asked.at else {}
        view = await self._at(
            asked, lambda past, now: cluster_view.cluster(past, asked, usage, now), alone=True
        )
        return _json(view)

    async def timeline(self, request: web.Request) -> web.Response:
        asked, history = _asked(request), self._history
        first, last = self._span()
        start = first if asked.start is None else asked.start
        end = max(last if asked.end is None else asked.end, start + 0.001)
        until = asked.until
        if isinstance(until, datetime):
            stamp = {"now": min(until.timestamp(), last)}
        else:
            stamp = await self._at(asked, lambda past, now: {})
        rows = await history.look(
            None, lambda past: timeline_view.timeline(past, history.timeline, asked, start, end)
        )
        return _json(stamp | rows)

    async def jobs(self, request: web.Request) -> web.Response:
        asked = _asked(request)
        return _json(await self._at(asked, lambda past, now: job_views.jobs(past, asked)))

    async def _job(self, request: web.Request) -> dict[str, Any]:
        name, asked = request.match_info["job"], _asked(request)
        told = self._history.jobs
        return await self._at(asked, lambda past, now: job_views.job(past, told, name, asked, now))

    async def job(self, request: web.Request) -> web.Response:
        name, history = request.match_info["job"], self._history
        try:
            found = await self._job(request)
        except Rejected as error:
            seen = await history.look(None, lambda past: history.jobs.last_seen(name))
            return _json({"error": str(error), "last_seen": seen}, 404)
        nonce, offset = found.pop("nonce"), found["offset"]
        found["tale"] = await history.look(None, lambda past: history.jobs.get(nonce, offset))
        if found["why"] and self._live and self._live.answers and not _asked(request).at:
            # The running scheduler may have another policy than the fold's.
            answer = await self._live.ask(ExplainWait(name))
            found["why"] = answer if answer and answer.reason else found["why"]
        return _json(found)

    async def output(self, request: web.Request) -> web.Response:
        if (process := (await self._job(request))["chosen"]) is None:
            return _json({"problem": "No process has started."})
        if self._live is None:
            return _json(self._history.jobs.exported_output(process.id))
        return _json(await self._live.output(process.node, process.id))

    async def metrics(self, request: web.Request) -> web.Response:
        health = await self._live.health() if self._live else None
        usage = await self._live.usage() if self._live else {}
        history = self._history
        body = await history.look(
            None, lambda past: metrics.exposition(past, history.counters, usage, health)
        )
        return web.Response(body=body, headers={"Content-Type": _METRICS_TYPE})
