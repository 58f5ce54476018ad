"""Carries one local connection to a node and back, with one piece in flight each way."""

import asyncio
import os
import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeVar

from covey.client.concurrency import run_together
from covey.client.link import Link
from covey_schemas import forwarding, limits, tcp
from covey_schemas.base import Query
from covey_schemas.errors import Code, CoveyError, Rejected
from covey_schemas.forwarding import CloseConnection, ReadConnection, WriteConnection

T = TypeVar("T")

_WAIT_SECONDS = 5.0
_BUSY_SECONDS = 0.5
_DRAIN_SECONDS = 10.0
_CLOSE_SECONDS = 2.0


class Tunnel:
    """`sending` is shared by the tunnels that divide one allowance of bytes in flight."""

    def __init__(self, link: Link, local: socket.socket, sending: set["Tunnel"]) -> None:
        self.id = os.urandom(16).hex()
        self.node = ""
        """Where the connection is open, or may be."""
        self._link, self._local, self._sending = link, local, sending
        self._loop = asyncio.get_running_loop()
        self._sent = self._received = 0
        self._has_all = asyncio.Event()
        """The server has ended its side, and all of that was passed on."""

    async def carry(self, outlived: Callable[[], Awaitable[object]]) -> None:
        """Until both sides have ended, or soon after the process has. Raises if it broke off."""
        with suppress(_Drained):
            await run_together(
                [self._send(), self._receive()], [self._renew(), self._drain(outlived)]
            )

    async def close(self) -> None:
        """The local side sees a reset, unless it was sent all."""
        self._local.close()
        # A node that does not hear this lets go of the connection by itself.
        with suppress(CoveyError):
            if self.node:
                await self._link.ask(CloseConnection(self.node, self.id), timeout=_CLOSE_SECONDS)

    async def _ask(self, query: Query[T]) -> T:
        while True:
            try:
                return await self._link.insist(query)
            except Rejected as error:
                if error.code != Code.BUSY:
                    raise
            await asyncio.sleep(_BUSY_SECONDS)

    async def _send(self) -> None:
        while True:
            data = await self._loop.sock_recv(self._local, forwarding.SMALLEST_PIECE)
            more = forwarding.piece_bytes(len(self._sending)) - len(data)
            if more and len(data) == forwarding.SMALLEST_PIECE:
                with suppress(BlockingIOError):
                    data += self._local.recv(more)
            self._sending.add(self)
            try:
                if not await self._write(data):
                    return
            finally:
                self._sending.discard(self)

    async def _write(self, data: bytes) -> bool:
        """No data is the end. False once the server takes no more."""
        eof = not data
        while True:
            query = WriteConnection(self.node, self.id, self._sent, data, eof, _WAIT_SECONDS)
            sent = await self._ask(query)
            data, self._sent = data[sent.offset - self._sent :], sent.offset
            if sent.closed or not data:
                return not sent.closed

    async def _receive(self) -> None:
        while True:
            query = ReadConnection(self.node, self.id, self._received, _WAIT_SECONDS)
            piece = await self._ask(query)
            await self._loop.sock_sendall(self._local, piece.data)
            self._received += len(piece.data)
            if piece.reset:
                raise ConnectionResetError
            if piece.ended:
                tcp.reset_on_close(self._local, False)
                self._local.shutdown(socket.SHUT_WR)
                self._has_all.set()
                return

    async def _renew(self) -> None:
        """While the local side neither reads nor writes, no other query names the connection."""
        while True:
            await asyncio.sleep(limits.ABANDONED_SECONDS / 6)
            await self._ask(WriteConnection(self.node, self.id))

    async def _drain(self, outlived: Callable[[], Awaitable[object]]) -> None:
        """What a server sent before it exited still comes, for as long as it keeps coming."""
        await outlived()
        seen = None
        while seen != self._received and not self._has_all.is_set():
            seen = self._received
            with suppress(TimeoutError):
                await asyncio.wait_for(self._has_all.wait(), _DRAIN_SECONDS)
        raise _Drained


class _Drained(Exception):
    """Nothing more will come of a process that has ended."""
