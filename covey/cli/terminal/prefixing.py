"""Merges the output of several ranks into lines that each name their rank."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import NamedTuple

HOLD_SECONDS = 0.25
"""How long part of a line waits for the rest. One `print` can be several writes."""

HOLD_BYTES = 1 << 16

_LINE_START = re.compile(rb"(?<=\n)(?=[^\r]|\r+\n)|(?<=\r)(?=[^\r\n])")
_LINE_END = re.compile(rb"\r*\n")
_PART_OF_CHARACTER = re.compile(
    rb"([\xc2-\xf4]|[\xe0-\xf4][\x80-\xbf]|[\xf0-\xf4][\x80-\xbf]{2})\Z"
)
_ERASE = b"\r\x1b[K"
_CURSOR_UP = b"\x1b[A"
"""Nested bars send it. The line above may be another rank's."""
_NEVER = float("inf")


class Source(NamedTuple):
    """A rank or a task, and the file descriptor that its bytes go to."""

    rank: int
    descriptor: int


Write = tuple[int, bytes]


@dataclass
class _Line:
    """The last line of one destination: who left it unfinished, and on what byte."""

    source: Source | None = None
    last: bytes = b"\n"


@dataclass
class Prefixer:
    """Bytes go in, and what to write comes out. `shared`: stdout and stderr are one file.

    On the descriptors in `terminals`, progress bars take turns on one line until they end.
    """

    ranks: int
    shared: bool = False
    terminals: Collection[int] = ()
    label: Callable[[int], bytes] | None = None
    """What a prefix shows, if not the rank."""
    _held: dict[Source, tuple[bytes, float]] = field(default_factory=dict)
    _lines: dict[int, _Line] = field(default_factory=dict)
    _bars: dict[Source, bytes] = field(default_factory=dict)
    """What each unfinished line with a return in it shows."""
    _erased: set[Source] = field(default_factory=set)
    _broken: set[Source] = field(default_factory=set)
    """Those whose unfinished line was ended, to make way for another's."""

    def add(self, source: Source, data: bytes, now: float, more: bool = False) -> list[Write]:
        """With `more`, the rest of the line is on its way, so it is waited for however long."""
        held, due = self._held.pop(source, (b"", _NEVER))
        data = held + data
        cut = data.rfind(b"\n") + 1
        if len(data) - cut > HOLD_BYTES:
            cut = _whole_characters(data)
        if cut < len(data):
            fresh = now + HOLD_SECONDS
            due = _NEVER if more else fresh if cut else min(due, fresh)
            self._held[source] = data[cut:], due
        return [self._render(source, data[:cut])] if cut else []

    def release(self, now: float) -> list[Write]:
        """The unfinished lines that have waited long enough. Half a character waits on."""
        writes = []
        for source in [source for source, (_, due) in self._held.items() if due <= now]:
            data, _ = self._held.pop(source)
            if (cut := _whole_characters(data)) < len(data):
                self._held[source] = data[cut:], _NEVER
            writes += [self._render(source, data[:cut])] if cut else []
        return writes

    def finish(self, for_good: bool = True) -> list[Write]:
        """All that is held, and the end of each unfinished line."""
        writes = self.release(_NEVER)
        for source in list(self._held) if for_good else ():
            writes.append(self._render(source, self._held.pop(source)[0]))
        while self._erased:
            writes.append(self._render(min(self._erased), b"\n"))
        writes += [(one.source.descriptor, b"\n") for one in self._lines.values() if one.source]
        self._lines.clear()
        self._bars.clear()
        self._broken.clear()
        return writes

    def _render(self, source: Source, data: bytes) -> Write:
        rank, descriptor = source
        if not (data := self._resume(source, data.replace(_CURSOR_UP, b""))):
            return descriptor, b""
        label = self.label(rank) if self.label else b"%*d" % (len(str(self.ranks - 1)), rank)
        prefix = b"[%s] " % label
        line = self._lines.setdefault(0 if self.shared else descriptor, _Line())
        way = self._make_way(line, source, data)
        before = b"\n" if way else line.last
        if b"\r" in data or before == b"\r" or source in self._bars:
            text = _LINE_START.sub(prefix, before + data)
            self._note_bar(source, data)
        else:
            text = (before + data[:-1]).replace(b"\n", b"\n" + prefix) + data[-1:]
        line.last = data[-1:]
        line.source = None if line.last == b"\n" else source
        return descriptor, way + text[1:]

    def _resume(self, source: Source, data: bytes) -> bytes:
        """What to write for a source whose line another has interrupted."""
        if source in self._erased:
            self._erased.remove(source)
            return self._bars.pop(source) + data
        if source in self._broken:
            self._broken.remove(source)
            self._bars.pop(source, None)
            if end := _LINE_END.match(data):
                return data[end.end() :]
        return data

    def _make_way(self, line: _Line, source: Source, data: bytes) -> bytes:
        if line.source is None or line.source == source:
            return b""
        if line.source in self._bars and b"\r" in data and source.descriptor in self.terminals:
            self._erased.add(line.source)
            return _ERASE
        self._broken.add(line.source)
        return b"\n"

    def _note_bar(self, source: Source, data: bytes) -> None:
        unfinished = (self._bars.pop(source, b"") + data).rpartition(b"\n")[2]
        if b"\r" in unfinished:
            start = max(unfinished.rstrip(b"\r").rfind(b"\r"), 0)
            self._bars[source] = unfinished[start:][-HOLD_BYTES:]


def _whole_characters(data: bytes) -> int:
    """The length of `data`, less the start of a UTF-8 character at its end."""
    part = _PART_OF_CHARACTER.search(data, max(len(data) - 3, 0))
    return part.start() if part else len(data)
