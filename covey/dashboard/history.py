"""All that the dashboard knows of one log: the present fold, its observers, and the archive."""

import asyncio
import codecs
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Self, TypeVar

import msgspec

from covey.dashboard.activity import Activity
from covey.dashboard.archive import Archive, tolerant_past
from covey.dashboard.job_history import JobHistories
from covey.dashboard.metrics import Counters
from covey.replay import export, sources
from covey.replay.past import Past, Until
from covey.replay.timeline import Timeline
from covey_schemas.envelopes import Message
from covey_services import snapshot

T = TypeVar("T")

_MOST_SPANS = 300_000


class History:
    """Folding and reading happen on two threads of its own: the present's, and the past's."""

    def __init__(self, name: str | None = None, archive: Archive | None = None) -> None:
        self.name = name
        self.archive = archive or Archive()
        self.timeline, self.jobs = Timeline(), JobHistories()
        self.activity, self.counters = Activity(), Counters()
        self.past = tolerant_past(self.timeline, self.jobs, self.activity, self.counters)
        self.began: float | None = None
        self._restoring = False
        self._present, self._earlier = ThreadPoolExecutor(1), ThreadPoolExecutor(1)

    @classmethod
    def of_file(cls, path: Path, progress: sources.Progress, remark: Callable[[str], None]) -> Self:
        """The history in an export."""
        history, line = cls(path.name), b""

        def keep(read: bytes) -> bytes:
            nonlocal line
            return (line := read)

        def expect(one: snapshot.Snapshot) -> None:
            history.expect(msgspec.json.encode(one))

        with sources.reading(path, progress) as lines:
            messages = export.read(map(keep, lines), str(path), remark, expect, history.jobs.keep)
            history.feed((at, one, _numbered(at, line)) for at, one in messages)
        return history

    def expect(self, stored: bytes) -> None:
        """Take a snapshot that stands for the log's lost start."""
        self.archive.snapshots.append(stored)
        self.past.expect([snapshot.read(stored)])
        self._restoring = True

    def feed(self, entries: Iterable[tuple[int, Message, bytes]]) -> None:
        """Fold messages, each with its offset and its export line."""
        past = self.past
        for offset, message, line in entries:
            past.feed([(offset, message)])
            self.archive.add(past, message, line)
            if self.began is None and past.time is not None:
                self.began = past.time.timestamp()
            if self._restoring and past.exact_from() is None:
                self._restoring = False
                self.timeline.adopt(past)
                self.activity.adopt(past)
        if len(spans := self.timeline.spans) > _MOST_SPANS:
            old = len(spans) - _MOST_SPANS * 9 // 10
            spans[:old] = [span for span in spans[:old] if span.end is None]
        del self.timeline.marks[:-_MOST_SPANS]

    async def look(self, until: Until | None, read: Callable[[Past], T]) -> T:
        """Call `read` with the state at a moment, or at present. Only the latter has observers."""

        def work() -> T:
            past = self.past if until is None else self.archive.visit(until)
            past.exact_from()
            return read(past)

        thread = self._present if until is None else self._earlier
        return await asyncio.get_running_loop().run_in_executor(thread, work)


def _numbered(offset: int, line: bytes) -> bytes:
    """A line that someone wrote by hand may lack its offset."""
    if line.startswith(b'{"offset"'):
        return line
    return export.with_offset(offset, line.removeprefix(codecs.BOM_UTF8))
