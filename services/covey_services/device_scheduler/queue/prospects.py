"""Nodes in the order in which they will have room, so that a reservation need not look at all."""

import math
from bisect import bisect_left, insort
from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple

from covey_services.device_scheduler.placement.fleet import Fleet
from covey_services.device_scheduler.placement.placer import usable
from covey_services.device_scheduler.placement.shapes import SlotGroup, SlotSize, room
from covey_services.device_scheduler.queue import amounts
from covey_services.device_scheduler.queue.grants import Grants, Timeline

_SIZES_REMEMBERED = 64


class Step(NamedTuple):
    """At `time`, a node that `had` room for some slots gains more. `lack` is what they lack now."""

    time: float
    lack: float
    had: int
    gain: int


def steps(timeline: Timeline, group: SlotGroup) -> Iterator[Step]:
    """Each time at which more of a group's slots fit."""
    had = 0
    for time, free in timeline:
        if (fits := usable(group, room(free, group.size))) > had:
            lack = amounts.lacking(timeline[0][1], group.size, group.per_node or had + 1)
            yield Step(time, lack if time else 0, had, fits - had)
            had = fits


class Prospect(NamedTuple):
    """A node's first step."""

    time: float
    lack: float
    order: int
    node: str


class _Ranking:
    """The prospects of one size of slot, as of the fleet's change `seen`."""

    def __init__(self) -> None:
        self.seen = 0
        self.by_time: list[Prospect] = []
        self.by_lack: list[Prospect] = []
        self._of_node: dict[str, Prospect] = {}

    def put(self, node: str, prospect: Prospect | None) -> None:
        if (old := self._of_node.pop(node, None)) is not None:
            del self.by_time[bisect_left(self.by_time, old)]
            del self.by_lack[bisect_left(self.by_lack, _lack(old), key=_lack)]
        if prospect is not None:
            self._of_node[node] = prospect
            insort(self.by_time, prospect)
            insort(self.by_lack, prospect, key=_lack)


def _lack(prospect: Prospect) -> tuple[float, int]:
    return prospect.lack, prospect.order


class Prospects:
    """It follows the fleet's changes, for the sizes that were last asked about."""

    def __init__(self, fleet: Fleet, grants: Grants) -> None:
        self._fleet, self._grants = fleet, grants
        self._rankings: dict[tuple[SlotSize, int], _Ranking] = {}

    def best_first(self, group: SlotGroup, horizon: float = math.inf) -> Iterator[Prospect]:
        """Of each node that admits a group. All times from `horizon` on are given as that."""
        ranking, machines = self._ranking(group), self._fleet.machines
        for one in takewhile(lambda one: one.time < horizon, ranking.by_time):
            if machines[one.node].admits(group):
                yield one
        for one in ranking.by_lack:
            if one.time >= horizon and machines[one.node].admits(group):
                yield one._replace(time=horizon)

    def _ranking(self, group: SlotGroup) -> _Ranking:
        key = group.size, group.per_node
        ranking = self._rankings[key] = self._rankings.pop(key, _Ranking())
        if len(self._rankings) > _SIZES_REMEMBERED:
            del self._rankings[next(iter(self._rankings))]
        changed, ranking.seen = self._fleet.changes_since(ranking.seen)
        for name in changed:
            ranking.put(name, self._prospect(name, group))
        return ranking

    def _prospect(self, name: str, group: SlotGroup) -> Prospect | None:
        if (machine := self._fleet.machines.get(name)) is None or machine.is_out:
            return None
        first = next(steps(self._grants.timeline(machine), group), None)
        return first and Prospect(first.time, first.lack, machine.order, name)
