"""Answers the queries that read a process's output and write its input."""

import asyncio
import hashlib
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from weakref import WeakValueDictionary

from msgspec.structs import replace

from covey_node.accounts import Accounts
from covey_node.keeper_protocol import Entry
from covey_node.output import acting, files, owners
from covey_node.output.file_watch import FileWatch
from covey_node.output.files import Source
from covey_node.runtime.keeper_client import KeeperClient
from covey_schemas import rights
from covey_schemas.backoff import Backoff
from covey_schemas.envelopes import moment
from covey_schemas.errors import Code, Rejected
from covey_schemas.output import Chunk, Cursor, ReadOutput, WriteInput, Written
from covey_schemas.processes import Exit
from covey_schemas.senders import Sender

_UNWATCHED_SECONDS = 0.1
_LONGEST_INPUT_PAUSE = 0.05
_THREADS_PER_USER = 4


class Streams:
    """Files are read in threads, so a slow disk or a long tail delays no order.

    A node of many users has `accounts`, and is told each query's sender. It looks at a process's
    owner whenever it looks at the process, which may arrive while a query waits.
    """

    def __init__(
        self, folder: Path, keeper: KeeperClient, accounts: Accounts | None = None
    ) -> None:
        self._accounts = accounts
        self._threads: defaultdict[str, ThreadPoolExecutor] = defaultdict(
            lambda: ThreadPoolExecutor(_THREADS_PER_USER)
        )
        """A user's file can be on a disk that hangs, which must delay nobody else."""
        self._folder = folder
        self._keeper = keeper
        self._file_watch = FileWatch()
        self._waiters: WeakValueDictionary[str, set[asyncio.Event]] = WeakValueDictionary()

    def wake(self, process: str) -> None:
        """A process has started or ended."""
        for changed in self._waiters.get(process, ()):
            changed.set()

    async def read(self, query: ReadOutput, sender: Sender | None = None) -> list[Chunk]:
        in_thread = partial(
            asyncio.get_running_loop().run_in_executor,
            self._threads[sender.user] if sender else None,
        )
        deadline = time.monotonic() + query.wait
        cursors = query.cursors
        while True:
            with ExitStack() as watches:
                # The state is taken before the sizes, so that `ended` never hides late bytes.
                sources = [self._locate(cursor, query, sender) for cursor in cursors]
                changed = asyncio.Event()
                watched = not query.wait or self._watch(cursors, sources, changed, watches)
                chunks = await in_thread(files.read_chunks, cursors, sources, query.limit)
                chunks = [self._settled(c, s) for c, s in zip(chunks, sources, strict=True)]
                left = deadline - time.monotonic()
                if left <= 0 or any(chunk.data or chunk.ended for chunk in chunks):
                    return chunks
                with suppress(TimeoutError):
                    async with asyncio.timeout(left if watched else min(left, _UNWATCHED_SECONDS)):
                        await changed.wait()
            cursors = [
                Cursor(c.process, c.stream, k.offset) for c, k in zip(cursors, chunks, strict=True)
            ]

    async def write(self, query: WriteInput, sender: Sender | None = None) -> Written:
        deadline = time.monotonic() + query.wait
        offset, data, pauses = query.offset, query.data, Backoff(0.001, _LONGEST_INPUT_PAUSE)
        while True:
            if sender and not self._admits(query.process, query, sender):
                closed = query.process in self._keeper.entries
                if closed or time.monotonic() >= deadline:
                    return Written(0, closed)
                await asyncio.sleep(pauses.next())
                continue
            fed = await self._keeper.feed(query.process, offset, data, query.eof, query.window)
            arrived = query.process in self._keeper.entries
            taken = arrived and fed.offset >= offset + len(data) and not query.eof
            gap = arrived and fed.offset < offset
            if fed.closed or taken or gap or time.monotonic() >= deadline:
                return Written(fed.offset, fed.closed)
            if fed.offset > offset:
                offset, data = fed.offset, data[fed.offset - offset :]
                pauses.reset()
            await asyncio.sleep(pauses.next())

    def _locate(self, cursor: Cursor, query: ReadOutput, sender: Sender | None) -> Source:
        entry = self._keeper.entries.get(cursor.process)
        if sender and not self._admits(cursor.process, query, sender):
            return Source(None, ended=bool(entry), known=bool(entry), expected=not entry)
        if not sender and entry is None and cursor.process in self._keeper.live:
            # Its files can be there before it is known whether they need a key.
            return Source(None, ended=False, known=False, expected=True)
        if not sender and entry is not None and entry.beside is not None:
            _check_key(entry, query.key)
        source = files.locate(self._folder, cursor, entry)
        if self._accounts and entry and entry.output is not None and entry.user:
            return replace(source, opener=partial(acting.open_as, self._accounts, entry.user))
        return source

    def _admits(self, process: str, query: ReadOutput | WriteInput, sender: Sender) -> bool:
        """Raises Rejected for another's process. False while there is nothing of it here."""
        entry = self._keeper.entries.get(process)
        is_arriving = entry is None and process in self._keeper.live
        if is_arriving or (owned := owners.owned(self._folder, process, entry)) is None:
            return False
        rights.check(sender, query, [owned])
        return True

    def _settled(self, chunk: Chunk, source: Source) -> Chunk:
        """Output outlives the memory of its process, which has then long ended."""
        entry = self._keeper.entries.get(chunk.process)
        if chunk.ended and entry and entry.beside and (end := entry.end):
            how = end.exit_code, moment(end.time), end.cause, end.signal, end.message
            return replace(chunk, exit=Exit(entry.id, *how))
        if source.known or chunk.missing:
            return chunk
        arriving = chunk.process in self._keeper.live or chunk.process in self._keeper.entries
        return replace(chunk, ended=not arriving)

    def _watch(
        self, cursors: list[Cursor], sources: list[Source], changed: asyncio.Event, stack: ExitStack
    ) -> bool:
        """Have `changed` set on any news. False if some file must be polled instead."""
        complete = True
        for cursor, source in zip(cursors, sources, strict=True):
            if source.ended:
                continue
            waiters = self._waiters.setdefault(cursor.process, set())
            waiters.add(changed)
            stack.callback(waiters.discard, changed)
            if source.known and source.path is not None:
                # A watch would follow a user's link with root's rights.
                if source.opener or (watch := self._file_watch.add(source.path, changed)) is None:
                    complete = False
                else:
                    stack.callback(self._file_watch.remove, watch, changed)
        return complete


def _check_key(entry: Entry, key: str | None) -> None:
    """With one user, an observer may read jobs' output, and ids are in the log."""
    if key is None or hashlib.sha256(key.encode()).hexdigest() != entry.key_digest:
        raise Rejected(
            Code.FORBIDDEN,
            f"the output of process {entry.id} is for whoever started it. "
            "Give the `key` whose `key_digest` it was started with.",
        )
