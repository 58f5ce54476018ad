"""Writes snapshots as the log grows, so that starting is quick and the log's start may go."""

import asyncio
import logging
from collections.abc import AsyncIterator, Iterable, Iterator

from covey_bus import snapshots
from covey_bus.connection import Connection, Delivery
from covey_schemas import wire
from covey_schemas.envelopes import Message
from covey_schemas.errors import Unavailable
from covey_services import snapshot
from covey_services.kernel.fold import Fold
from covey_services.running.forking import Fork

MESSAGES = 15_000
MOST_BYTES = 64 << 20
_RETRY_SECONDS = 5
_log = logging.getLogger(__name__)


class Archivist:
    """A snapshot is due after MESSAGES, if they outweigh the last one, or after enough bytes."""

    def __init__(self, url: str, log_bytes: int) -> None:
        self._url = url
        self._log_bytes = log_bytes
        self._messages = self._bytes = self._last_size = 0
        self._latest: Delivery | None = None
        self._anchored = False
        self._writing: asyncio.Task[None] | None = None
        self.stored = asyncio.Event()
        """Set once any snapshot is safe."""

    @property
    def _most_bytes(self) -> int:
        """It grows with the state, so that snapshots cost each job alike in any cluster."""
        return min(max(MOST_BYTES, self._last_size // 2), self._log_bytes // 8)

    def saw(self, delivery: Delivery, message: Message | None) -> None:
        """Note a message that has been folded."""
        self._latest, self._anchored = delivery, snapshot.can_anchor(message)
        self._messages += 1
        self._bytes += len(delivery.body)

    def hurry(self) -> None:
        """Make a snapshot due."""
        self._bytes = 2 * self._most_bytes

    @property
    def due(self) -> bool:
        """Whether to pause deciding until the state is the log's, and then call `write`."""
        worth_it = self._messages >= MESSAGES and 2 * self._bytes >= self._last_size
        grown = worth_it or self._bytes >= self._most_bytes
        # A log to which no service writes must not outgrow its retention for want of an anchor.
        ready = self._anchored or self._bytes >= 2 * self._most_bytes
        return grown and ready and (self._writing is None or self._writing.done())

    def write(self, fold: Fold, services: Iterable[str]) -> None:
        """Take the snapshots as of now. A copy of this process does it, so deciding goes on."""
        assert self._latest is not None
        offset, anchor = self._latest.offset, wire.digest(self._latest.body)
        names = list(services)

        def work() -> Iterator[bytes]:
            """Each service's chunks with nothing after them, and last the size of all, unpacked."""
            size = 0

            def measured(piece: bytes) -> bytes:
                nonlocal size
                size += len(piece)
                return piece

            for name in names:
                yield from snapshots.pack(map(measured, snapshot.take(fold, name, offset, anchor)))
                yield b""
            yield b"%d" % size

        self._messages = self._bytes = 0
        try:
            fork = Fork(work)
        except OSError as error:
            self._writing = asyncio.ensure_future(self._retry_soon(error))
            return
        self._writing = asyncio.ensure_future(self._store(fork, names, offset, anchor))
        self._writing.add_done_callback(lambda _: fork.close())

    async def _store(self, fork: Fork, services: list[str], offset: int, anchor: str) -> None:
        async def chunks() -> AsyncIterator[bytes]:
            while chunk := await fork.next():
                yield chunk

        # Its own connection, so that making a stream delays no decision.
        try:
            async with await Connection.open(self._url, "snapshots", confirm=True) as connection:
                for service in services:
                    await snapshots.save(connection, service, offset, anchor, chunks())
                self._last_size = int(await fork.next())
            self.stored.set()
        except Unavailable as error:
            await self._retry_soon(error)

    async def _retry_soon(self, error: Exception) -> None:
        _log.warning("cannot store a snapshot: %s", error)
        await asyncio.sleep(_RETRY_SECONDS)
        self._bytes = self._most_bytes

    def close(self) -> None:
        """Give up any snapshot that is being stored."""
        if self._writing is not None:
            self._writing.cancel()
