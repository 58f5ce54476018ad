"""All that the dashboard knows of one log: the present fold, its observers, and the archive."""

import asyncio
import codecs
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from threading import Thread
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
from covey_schemas.errors import UsageError
from covey_services import snapshot

T = TypeVar("T")

_MOST_SPANS = 300_000
_LARGE_BYTES = 16 << 20


@dataclass
class Indexing:
    """An export's `newest` moment, and the `part` of the rest that has been read."""

    newest: Past
    part: float = 0
    problem: str | None = None

    def advance(self, done: float, total: float) -> None:
        self.part = done / total

    def __str__(self) -> str:
        if self.problem:
            return f"Only the cluster's newest moment can be shown: {self.problem}"
        return (
            f"The export is still being indexed: {int(self.part * 100)}% is done. "
            "Until then, only the cluster's newest moment can be shown."
        )


class History:
    """Folding and reading happen on two threads of its own: the present's, and the past's."""

    def __init__(self, name: str | None = None, archive: Archive | None = None) -> None:
        self.name = name
        self.archive = archive or Archive()
        self.timeline, self.jobs = Timeline(), JobHistories()
        self.activity, self.counters = Activity(), Counters()
        self.past = tolerant_past(self.timeline, self.jobs, self.activity, self.counters)
        self.began: float | None = None
        self.indexing: Indexing | None = None
        self._restoring = False
        self._present, self._earlier = ThreadPoolExecutor(1), ThreadPoolExecutor(1)

    @classmethod
    def of_file(cls, path: Path, progress: sources.Progress, remark: Callable[[str], None]) -> Self:
        """The history in an export. Of a large one, only the end is known when this returns."""
        history = cls(path.name)
        if path.is_file() and path.stat().st_size > _LARGE_BYTES:
            history.preview(path, progress, remark)
            Thread(target=history.index, args=[path], daemon=True).start()
        else:
            history._read(path, progress, remark)
        return history

    def preview(
        self, path: Path, progress: sources.Progress, remark: Callable[[str], None]
    ) -> None:
        """Fold an export to its end and keep nothing else, which takes half the time."""
        sources.from_file(newest := tolerant_past(), path, progress, remark)
        newest.exact_from()
        self.indexing = Indexing(newest)

    def index(self, path: Path) -> None:
        """Read the export again after `preview`, for all that needs more than its end."""
        indexing = self.indexing
        assert indexing is not None
        try:
            self._read(path, indexing.advance, lambda said_already: None)
            self.indexing = None
        except UsageError as error:
            indexing.problem = str(error)

    def _read(self, path: Path, progress: sources.Progress, remark: Callable[[str], None]) -> None:
        line = b""

        def keep(read: bytes) -> bytes:
            nonlocal line
            return (line := read)

        def expect(one: snapshot.Snapshot) -> None:
            self.expect(msgspec.json.encode(one))

        with sources.reading(path, progress) as lines:
            messages = export.read(map(keep, lines), str(path), remark, expect, self.jobs.keep)
            self.feed((at, one, _numbered(at, line)) for at, one in messages)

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

    @property
    def newest(self) -> Past:
        """The state at the log's end."""
        return indexing.newest if (indexing := self.indexing) else self.past

    async def look(self, until: Until | None, read: Callable[[Past], T], alone: bool = False) -> T:
        """Call `read` with the state at a moment, or at present. Only the latter has observers.

        A reader of the present state `alone` need not wait for an export's index.
        """
        if (indexing := self.indexing) and not (alone and until is None):
            raise UsageError(str(indexing))

        def work() -> T:
            past = self.newest if until is None else self.archive.visit(until)
            past.exact_from()
            return read(past)

        thread = self._present if until is None else self._earlier
        return await asyncio.get_running_loop().run_in_executor(thread, work)


def _numbered(offset: int, line: bytes) -> bytes:
    """A line that someone wrote by hand may lack its offset."""
    if line.startswith(b'{"offset"'):
        return line
    return export.with_offset(offset, line.removeprefix(codecs.BOM_UTF8))
