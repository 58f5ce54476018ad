"""Turns the loads in nodes' heartbeats into measured use, and finds GPUs that are held and idle.

It is not in the log. A new instance loses the last minutes' readings, and starts its clocks anew.
"""

from collections import defaultdict
from dataclasses import dataclass, field

from covey_schemas.nodes import Heartbeat
from covey_schemas.quotas import Config
from covey_schemas.resources import GPU
from covey_schemas.usage import GpusIdle, GpusMeasured, IdleGpu, Measure
from covey_services.process_manager.accounts.books import Books, Hold
from covey_services.process_manager.accounts.timeline import MICRO

LOGGED_EVERY = 300
_LONGEST_GAP = 60
"""A reading speaks for no more than so many seconds before it."""


@dataclass(slots=True)
class _Watched:
    hold: Hold
    idle: dict[tuple[str, str], tuple[float, float]] = field(default_factory=dict)
    """By node and GPU: the first and the last of an unbroken row of readings with no load."""


class Meter:
    """Watches the holds that have GPUs."""

    def __init__(self, books: Books) -> None:
        self._books = books
        self._watched: dict[str, _Watched] = {}
        self._on_node: dict[str, dict[str, _Watched]] = {}
        self._read: dict[str, float] = {}
        self._sums: defaultdict[int, list[float]] = defaultdict(lambda: [0, 0])
        self.since: float | None = None
        """When the readings that are not logged yet began."""
        for name, hold in books.holds.items():
            self.watch(name, hold)

    def watch(self, name: str, hold: Hold) -> None:
        for node, part in hold.parts.items():
            if part.gpus:
                watched = self._watched.setdefault(name, _Watched(hold))
                self._on_node.setdefault(node, {})[name] = watched

    def unwatch(self, name: str) -> None:
        for node in self._watched.pop(name).hold.parts if name in self._watched else ():
            self._on_node.get(node, {}).pop(name, None)

    def restart(self, name: str | None) -> None:
        """Note that a lane has begun another task."""
        if watched := self._watched.get(name or ""):
            watched.idle.clear()

    def forget(self, node: str) -> None:
        """Note that a node is gone."""
        self._read.pop(node, None)

    def read(self, beat: Heartbeat, now: float) -> list[str]:
        """Take a heartbeat, and return the allocations that it speaks of."""
        node, before = beat.node, self._read.get(beat.node)
        self._read[node] = now
        gap = before is None or now - before > _LONGEST_GAP
        loads = {one.id: one.load for one in beat.usage.devices if one.type == GPU}
        for watched in (here := self._on_node.get(node, {})).values():
            hold = watched.hold
            start = now if before is None else max(before, hold.since, now - _LONGEST_GAP)
            for gpu, share in (part := hold.parts[node]).gpus.items():
                first = watched.idle.pop((node, gpu), (now, now))[0]
                if (load := loads.get(gpu)) is None:
                    continue
                if not load:
                    watched.idle[node, gpu] = now if gap else first, now
                if start < now:
                    self._count((*hold.accounts, part.account), (now - start) * share / MICRO, load)
                    self.since = min(start, self.since or start)
        return list(here)

    def _count(self, accounts: tuple[int, ...], seconds: float, load: float) -> None:
        for account in accounts:
            sums = self._sums[account]
            sums[0] += seconds
            sums[1] += seconds * min(1, max(0, load))

    def unlogged(self, now: float) -> GpusMeasured:
        use = {
            column: {name: Measure(*self._sums[n]) for name, n in names.items() if n in self._sums}
            for column, names in self._books.columns.items()
        }
        return GpusMeasured(now - (self.since or now), {c: some for c, some in use.items() if some})

    def clear(self) -> None:
        """Note that the readings so far are logged."""
        self._sums.clear()
        self.since = None

    def idle(self, now: float) -> list[IdleGpu]:
        """The held GPUs whose latest reading is zero, and still speaks for them."""
        return [
            IdleGpu(name, node, gpu, now - first)
            for name, watched in self._watched.items()
            for (node, gpu), (first, last) in watched.idle.items()
            if node in self._read and now - last <= _LONGEST_GAP
        ]

    def news(self, name: str, config: Config) -> GpusIdle | None:
        """What to say of an allocation's GPUs, unless it has been said."""
        watched, warn, stop = self._watched[name], config.idle_gpu_warn, config.idle_gpu_stop
        hold = watched.hold
        if hold.stopped or not (warn or stop or hold.warned):
            return None
        spans = {place: last - first for place, (first, last) in watched.idle.items()}
        all_idle = len(spans) == sum(len(part.gpus) for part in hold.parts.values())
        if stop and hold.job and all_idle and min(spans.values()) >= stop:
            return GpusIdle(name, _by_node(list(spans)), stop, stop=True)
        idle = [place for place, span in spans.items() if warn and span >= warn]
        if bool(idle) == hold.warned:
            return None
        return GpusIdle(name, _by_node(idle), (idle and warn) or 0)


def _by_node(places: list[tuple[str, str]]) -> dict[str, list[str]]:
    gpus: dict[str, list[str]] = {}
    for node, gpu in sorted(places):
        gpus.setdefault(node, []).append(gpu)
    return gpus
