"""A local port that leads, through the broker, to a server in a job."""

import asyncio
import os
import socket
from contextlib import suppress
from typing import NamedTuple

from covey.client import loopback
from covey.client.concurrency import run_together
from covey.client.link import Link
from covey.client.output import why_waiting
from covey.client.tunnel import Tunnel
from covey_schemas import limits, rights, senders, tcp
from covey_schemas.errors import Code, CoveyError, Rejected, UsageError
from covey_schemas.forwarding import OpenConnection
from covey_schemas.jobs import TERMINAL, GetJob, JobView
from covey_schemas.validation import convert

_LOOK_SECONDS = 2.0
_PAUSE_SECONDS = 0.25
_LAST_PORT = 65535


class Endpoint(NamedTuple):
    """Where a job's server can be reached on this machine."""

    url: str
    port: int


class _Target(NamedTuple):
    node: str
    process: str
    port: int


class Forward:
    """Serves from `async with` until that is left or the job ends.

    A connection that comes before the job listens is held for as long as its program waits.
    """

    def __init__(
        self,
        link: Link,
        job: str,
        port: int | None = None,
        local: int | None = None,
        rank: int | None = None,
        task: int | None = None,
    ) -> None:
        for name, number, least in (("port", port, 1), ("local port", local, 0)):
            if number is not None and not least <= number <= _LAST_PORT:
                raise UsageError(f"there is no {name} {number}. Give one from 1 to {_LAST_PORT}.")
        self._link, self._job, self._port, self._local = link, job, port, local or 0
        self._rank, self._task = rank, task
        self._target: _Target | None = None
        self._changed = asyncio.Condition()
        self._is_over = False
        self._serving: set[asyncio.Task[None]] = set()
        self._sending: set[Tunnel] = set()
        self._said: set[str] = set()
        self.view: JobView
        self._running: asyncio.Task[None]

    async def __aenter__(self) -> Endpoint:
        self.view = await self._link.insist(convert({"job": self._job, "task": self._task}, GetJob))
        self._check()
        self._target = self._choose()
        if self._target:
            # A refusal should come before the URL does, but a silent node must not hold that up.
            with suppress(TimeoutError):
                await asyncio.wait_for(self._look(self._target), _LOOK_SECONDS)
        listeners = loopback.listen(self._local)
        port = listeners[0].getsockname()[1]
        self._running = asyncio.create_task(self._run(listeners))
        for listener in listeners:
            _close_after(self._running, listener)
        return Endpoint(f"http://127.0.0.1:{port}/", port)

    async def __aexit__(self, *_: object) -> None:
        self._running.cancel()
        await asyncio.wait([self._running])
        if not self._running.cancelled():
            self._running.result()

    async def wait(self) -> JobView:
        """The job, once it or the chosen task has ended."""
        await asyncio.shield(self._running)
        return self.view

    def _check(self) -> None:
        view, title = self.view, f"job {self._job}"
        if sender := senders.of_url(self._link.url):
            owned = rights.Owned(title, view.user if view.verified else None)
            rights.check(sender, OpenConnection("", "", 1), [owned])
        if self._has_ended():
            what = title if view.state in TERMINAL else f"task {self._task} of {title}"
            raise UsageError(f"{what} has ended, so it has no server.")
        if view.array and view.array.total > 1 and self._task is None:
            raise UsageError(f"{title} is an array. Choose one of its tasks with --task.")
        # Until a job near a data set is placed, nobody knows how many ranks it has.
        is_known = bool(view.processes) or not view.spec.get("near")
        if (rank := self._rank or 0) < 0 or (is_known and rank >= view.replicas):
            raise UsageError(f"{title} has no rank {rank}: its last is {view.replicas - 1}.")
        if self._port is None and not (view.spec.get("ports", 1) or view.spec.get("near")):
            raise self._no_port()

    def _no_port(self) -> UsageError:
        return UsageError(
            f"job {self._job} has no leased port. Name the port on which it listens, "
            "or submit it with --ports 1."
        )

    def _has_ended(self) -> bool:
        states = {one.state for one in self.view.processes if self._task is not None}
        if (array := self.view.array) and array.has_cancelled(self._task):
            return not states & {"starting", "running"}
        return self.view.state in TERMINAL or bool(states and states <= {"exited", "lost"})

    def _choose(self) -> _Target | None:
        """The rank that was named, else the one that leases the port, else the first."""
        processes, rank = self.view.processes, self._rank
        if rank is None:
            rank = next((one.rank for one in processes if self._port in one.ports), 0)
        for one in processes:
            if one.rank == rank and one.state == "running" and not self._has_ended():
                if (port := self._port or next(iter(one.ports), None)) is None:
                    raise self._no_port()
                return _Target(one.node, one.id, port)
        return None

    async def _run(self, listeners: list[socket.socket]) -> None:
        try:
            await run_together([self._follow()], [self._narrate(), *map(self._accept, listeners)])
            for listener in listeners:
                listener.close()
            if self._serving:
                await asyncio.wait(self._serving)
        finally:
            for task in self._serving:
                task.cancel()
            await asyncio.gather(*self._serving, return_exceptions=True)

    async def _follow(self) -> None:
        while not self._is_over:
            if self._target is None and (reason := why_waiting(self.view)):
                self._say(f"job {self._job} waits: {reason.message}")
            if self.view.array:
                await asyncio.sleep(_PAUSE_SECONDS)  # An array changes too often.
            self.view = await self._link.insist(
                GetJob(self._job, None, limits.WATCH_SECONDS, self.view.revision, self._task)
            )
            if (target := self._choose()) != self._target or self._has_ended():
                self._target, self._is_over = target, self._has_ended()
                self._said.clear()
                async with self._changed:
                    self._changed.notify_all()

    async def _next_target(self) -> _Target | None:
        """None once the job has ended."""
        async with self._changed:
            await self._changed.wait_for(lambda: self._target or self._is_over)
        return self._target

    async def _until_left(self, target: _Target) -> None:
        async with self._changed:
            await self._changed.wait_for(lambda: self._target != target)

    async def _narrate(self) -> None:
        """Say where each attempt's server is awaited, and raise if its node will never serve."""
        while target := await self._next_target():
            if not await self._look(target):
                place = f"port {target.port} of node {target.node}"
                self._say(f"waiting for job {self._job} to listen on {place}")
            await self._until_left(target)

    async def _look(self, target: _Target) -> bool:
        try:
            return await self._open(target, None, 0)
        except Rejected as error:
            if error.code not in (Code.IN_USE, Code.BUSY, Code.INTERNAL):
                raise
            self._say(error.message)
            return False

    async def _open(self, target: _Target, connection: str | None, wait: float) -> bool:
        """False if the job does not listen yet, or has moved on meanwhile."""
        asking = asyncio.create_task(self._link.insist(OpenConnection(*target, connection, wait)))
        leaving = asyncio.create_task(self._until_left(target))
        try:
            await asyncio.wait([asking, leaving], return_when=asyncio.FIRST_COMPLETED)
            return asking.done() and asking.result().listening
        except Rejected as error:
            if error.code != Code.UNKNOWN_TYPE:
                raise
            message = f"node {target.node} is of a release that cannot forward. Upgrade the node."
            raise Rejected(error.code, message) from None
        finally:
            asking.cancel()
            leaving.cancel()

    async def _accept(self, listener: socket.socket) -> None:
        while True:
            try:
                local, _ = await asyncio.get_running_loop().sock_accept(listener)
            except OSError as error:
                self._say(f"cannot take another connection: {error.strerror}.")
                await asyncio.sleep(_PAUSE_SECONDS)
                continue
            tcp.reset_on_close(local)
            if self._admits(local):
                self._serving.add(task := asyncio.create_task(self._serve(local)))
                task.add_done_callback(self._serving.discard)
                _close_after(task, local)
            else:
                local.close()

    def _admits(self, local: socket.socket) -> bool:
        if (peer := loopback.peer(local)) is None:
            return False
        if peer.uid != os.geteuid():
            self._say(f"refused a connection of uid {peer.uid}: only your own are forwarded.")
        elif len(self._serving) >= (most := limits.FORWARDED_CONNECTIONS):
            self._say(f"refused a connection: {most:,} are open, which is the limit.")
        else:
            return True
        return False

    async def _serve(self, local: socket.socket) -> None:
        tunnel = Tunnel(self._link, local, self._sending)
        try:
            with suppress(OSError):
                local.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                if target := await self._reach(tunnel, local):
                    await tunnel.carry(lambda: self._until_left(target))
        except CoveyError as error:
            self._say(f"a connection was reset: {error}")
        finally:
            await tunnel.close()

    async def _reach(self, tunnel: Tunnel, local: socket.socket) -> _Target | None:
        """None if the job has ended, or the local program has given up."""
        while not self._is_over:
            if target := self._target:
                tunnel.node = target.node
                if await self._open(target, tunnel.id, _LOOK_SECONDS):
                    return target
            else:
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._next_target(), _LOOK_SECONDS)
            if not ((peer := loopback.peer(local)) and peer.inode):
                break
        return None

    def _say(self, text: str) -> None:
        """Once for each attempt, since a browser tries again and again."""
        if text not in self._said:
            self._said.add(text)
            self._link.announce(text)


def _close_after(task: asyncio.Task[None], held: socket.socket) -> None:
    """Also if the task is cancelled before its first step."""
    task.add_done_callback(lambda _: held.close())
