"""Answers the queries that carry TCP connections to the servers in jobs."""

import asyncio
import resource
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from weakref import WeakValueDictionary

from covey_node.runtime.bounds import Bound
from covey_node.runtime.keeper_client import KeeperClient
from covey_node.runtime.listeners import Listeners
from covey_schemas import forwarding, limits, rights, tcp
from covey_schemas.backoff import Backoff
from covey_schemas.base import Record
from covey_schemas.errors import Code, Rejected
from covey_schemas.forwarding import Closed, Opened, Piece, Sent
from covey_schemas.senders import Sender

_LONGEST_PAUSE = 0.2

_Key = tuple[str | None, str]
"""A verified user and an id. So an id means nothing in another user's hands."""


class _Connection:
    """Keeps one piece until a later one is asked for. All else waits in the kernel's buffers.

    A query and its repeats may be open at once, so each looks at the state anew after a wait.
    """

    def __init__(self, server: socket.socket, user: str | None, pieces: Bound) -> None:
        self._server, self._user, self._pieces = server, user, pieces
        self._loop = asyncio.get_running_loop()
        self._readable, self._writable = asyncio.Event(), asyncio.Event()
        self._offset, self._piece, self._sent = 0, b"", 0
        self._ended = self._reset = self._closed = False
        self.used = self._loop.time()

    async def read(self, query: forwarding.ReadConnection) -> Piece:
        deadline = self._loop.time() + query.wait
        if query.offset > (end := self._offset + len(self._piece)):
            message = f"offset: the connection has given {end:,} bytes, not {query.offset:,}."
            raise Rejected(Code.INVALID, message)
        if query.offset > self._offset:
            self._keep(self._piece[query.offset - self._offset :])
            self._offset = query.offset
        while query.offset == self._offset and not (self._piece or self._ended):
            try:
                size = forwarding.piece_bytes(self._pieces.held_by(self._user))
                self._keep(self._server.recv(size))
                self._ended = not self._piece
            except BlockingIOError:
                watch = self._loop.add_reader, self._loop.remove_reader
                if not await self._until(self._readable, *watch, deadline):
                    break
            except OSError:
                self._ended = self._reset = True
        return Piece(self._offset, self._piece, self._ended, self._ended and self._reset)

    async def write(self, query: forwarding.WriteConnection) -> Sent:
        deadline, end = self._loop.time() + query.wait, query.offset + len(query.data)
        while query.offset <= self._sent < end and not self._closed:
            try:
                self._sent += self._server.send(memoryview(query.data)[self._sent - query.offset :])
            except BlockingIOError:
                watch = self._loop.add_writer, self._loop.remove_writer
                if not await self._until(self._writable, *watch, deadline):
                    break
            except OSError as error:
                # The kernel tells of a reset only once, and the reader must hear of it too.
                self._reset |= isinstance(error, ConnectionResetError)
                self._closed = True
        if query.eof and self._sent == end and not self._closed:
            self._closed = True
            with suppress(OSError):
                self._server.shutdown(socket.SHUT_WR)
                tcp.reset_on_close(self._server, False)
        return Sent(self._sent, self._closed)

    def close(self) -> None:
        self._loop.remove_reader(self._server)
        self._loop.remove_writer(self._server)
        self._server.close()
        self._keep(b"")
        self._ended = self._reset = self._closed = True
        self._readable.set()
        self._writable.set()

    def _keep(self, piece: bytes) -> None:
        self._pieces.add(self._user, bool(piece) - bool(self._piece))
        self._piece = piece

    async def _until(
        self,
        ready: asyncio.Event,
        watch: Callable[[int, Callable[[], None]], object],
        unwatch: Callable[[int], object],
        deadline: float,
    ) -> bool:
        def wake() -> None:
            unwatch(self._server.fileno())
            ready.set()

        ready.clear()
        watch(self._server.fileno(), wake)
        with suppress(TimeoutError):
            async with asyncio.timeout_at(deadline):
                return await ready.wait()
        return False


class Connections:
    """They outlast the node's connection to the broker, but not its runtime."""

    def __init__(self, node: str, keeper: KeeperClient) -> None:
        self._node, self._keeper = node, keeper
        self._listeners = Listeners(node, keeper)
        self._open: dict[_Key, _Connection] = {}
        self._opening: WeakValueDictionary[_Key, asyncio.Lock] = WeakValueDictionary()
        self._timers: dict[_Key, asyncio.TimerHandle] = {}
        files = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        most = min(limits.FORWARDED_CONNECTIONS, files // 2)
        self._count, self._pieces = Bound(most), Bound(most)

    async def answer(self, query: forwarding.Forwarding, sender: Sender | None) -> Record:
        key = sender.user if sender else None, query.connection or ""
        if isinstance(query, forwarding.OpenConnection):
            return Opened(await self._await_listener(key, query, sender))
        if isinstance(query, forwarding.CloseConnection):
            self._close(key)
            return Closed()
        if (connection := self._open.get(key)) is None:
            raise Rejected(
                Code.NOT_FOUND,
                f"node {self._node} has no such connection: it was closed, or the node has "
                "restarted. Open another.",
            )
        connection.used = asyncio.get_running_loop().time()
        if isinstance(query, forwarding.ReadConnection):
            return await connection.read(query)
        return await connection.write(query)

    async def _await_listener(
        self, key: _Key, query: forwarding.OpenConnection, sender: Sender | None
    ) -> bool:
        deadline, pauses = time.monotonic() + query.wait, Backoff(0.01, _LONGEST_PAUSE)
        while key not in self._open:
            entry = self._keeper.entries.get(query.process)
            if entry and sender:
                title = f"job {entry.job}" if entry.job else f"process {entry.id}"
                rights.check(sender, query, [rights.Owned(title, entry.user)])
            own = await self._listeners.of(entry, query.port) if entry and not entry.end else []
            if own and (query.connection is None or await self._connect(key, own)):
                break
            if time.monotonic() >= deadline:
                return False
            await asyncio.sleep(pauses.next())
        return True

    async def _connect(self, key: _Key, own: list[tcp.Socket]) -> bool:
        user = key[0]
        async with self._opening.setdefault(key, asyncio.Lock()):
            if key in self._open:
                return True
            if not self._count.has_room(user, 1):
                raise Rejected(
                    Code.BUSY,
                    f"node {self._node} forwards {self._count.held_by(user):,} connections for "
                    f"you and {self._count.held:,} in all, and takes no more. Close some.",
                )
            self._count.add(user, 1)
            try:
                if server := await self._listeners.connect(own):
                    self._open[key] = _Connection(server, user, self._pieces)
                    self._close_if_abandoned(key)
            finally:
                self._count.add(user, -(key not in self._open))
            return key in self._open

    def _close_if_abandoned(self, key: _Key) -> None:
        loop, due = asyncio.get_running_loop(), self._open[key].used + limits.ABANDONED_SECONDS
        if loop.time() < due:
            self._timers[key] = loop.call_at(due, self._close_if_abandoned, key)
        else:
            self._close(key)

    def _close(self, key: _Key) -> None:
        if connection := self._open.pop(key, None):
            self._timers.pop(key).cancel()
            self._count.add(key[0], -1)
            connection.close()
