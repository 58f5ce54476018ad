"""Stacks the slots of one device, or of a node's cores, so that none hides another.

A whole device, or a slot without one, is a row high. A share is that part of a row.
"""

import heapq
import math
from collections.abc import Iterable, Iterator

from msgspec import Struct, structs

from covey.replay.timeline import Incident, Span

ROW = 1000
"""Heights are whole numbers, so that shares add up."""

Band = tuple[int, int]
"""A top and a bottom."""


class Bar(Struct, omit_defaults=True, gc=False):
    """One slot, or `count` that are too short or too many to show. `end` is null while held."""

    start: float
    end: float | None
    bands: tuple[Band, ...]
    """More than one if other shares lie between."""
    holder: str
    name: str | None
    user: str | None
    attempt: int | None
    outcome: str | None
    share: float | None = None
    """Of the device, unless it has all of it."""
    count: int = 1
    crowded: bool = False
    """It stands for the rows that are left out."""
    incidents: list[Incident] = []


class Window(Struct, frozen=True):
    """What can be seen: these times, nothing shorter than `grain`, and these rows."""

    start: float
    end: float
    grain: float
    rows: range

    def shows(self, time: float) -> bool:
        """A link's times are cut to milliseconds."""
        return self.start <= time <= self.end + 0.001


def stacked(held: Iterable[tuple[Span, float]]) -> Iterator[tuple[Span, Bar]]:
    """A bar for each span with its share, by start, as near the top as there is room."""
    free: list[Band] = [(0, 1 << 60)]
    taken: list[tuple[float, tuple[Band, ...]]] = []
    for span, share in sorted(held, key=lambda one: one[0].start):
        while taken and taken[0][0] <= span.start:
            for band in heapq.heappop(taken)[1]:
                heapq.heappush(free, band)
        bands = _take(free, max(1, int(share * ROW + 1e-6)))
        heapq.heappush(taken, (span.end or math.inf, bands))
        about = span.holder, span.name, span.user, span.attempt, span.outcome
        yield span, Bar(span.start, span.end, bands, *about, share if share < 1 else None)


def _take(free: list[Band], height: int) -> tuple[Band, ...]:
    bands: list[Band] = []
    while height:
        top, limit = heapq.heappop(free)
        bottom = min(limit, top + height)
        height -= bottom - top
        if bottom < limit:
            heapq.heappush(free, (bottom, limit))
        bands.append((bands.pop()[0] if bands and bands[-1][1] == top else top, bottom))
    return tuple(bands)


def visible(bars: Iterable[tuple[Span, Bar]], window: Window) -> list[Bar]:
    """Short bars in a row become one, and so do all below the window's rows. Incidents stay."""
    first, last = window.rows.start * ROW, window.rows.stop * ROW
    shown: list[Bar] = []
    latest: dict[tuple[Band, ...], Bar] = {}
    for span, bar in bars:
        if (top := bar.bands[0][0]) < first:
            continue
        if top >= last:
            bar.bands, bar.crowded = ((last, last + ROW),), True
        if (before := latest.get(bar.bands)) and _merges(before, bar, window.grain):
            before.count += 1
            before.end = before.end and bar.end and max(before.end, bar.end)
            bar = before
        else:
            shown.append(bar)
            latest[bar.bands] = bar
        for incident in span.incidents:
            if window.shows(incident.time):
                _note(bar.incidents, incident, window.grain)
    return shown


def _merges(before: Bar, bar: Bar, grain: float) -> bool:
    if bar.crowded:
        return before.end is None or bar.start - before.end < grain
    return bar.end is not None and bar.end - before.start < grain


def _note(incidents: list[Incident], new: Incident, grain: float) -> None:
    for old in incidents[-3:]:
        if old.kind == new.kind and abs(new.time - old.time) < grain:
            old.count += new.count
            return
    incidents.append(structs.replace(new))
