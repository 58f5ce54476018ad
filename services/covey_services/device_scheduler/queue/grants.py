"""What is granted, and when each node gets room back, as far as time limits tell."""

import math
from collections.abc import Collection, Container, Iterable
from dataclasses import dataclass, replace

from covey_schemas.resources import Slot
from covey_services.device_scheduler.placement.fleet import Fleet, Machine
from covey_services.device_scheduler.placement.placer import sizes_by_slot
from covey_services.device_scheduler.placement.shapes import Free, Shape, SlotSize, sized
from covey_services.device_scheduler.queue.amounts import Amounts, granted

Timeline = list[tuple[float, Free]]
"""What a node has free from each time on. The first time is 0, and the last is infinite."""


@dataclass(eq=False, slots=True)
class Grant:
    """An allocation that holds its slots. Times are on the steady clock."""

    allocation: str
    job: str | None
    user: str
    shape: Shape
    slots: list[Slot]
    amounts: Amounts
    since: float
    priority: int = 0
    waited: float = 0
    late: bool = False
    """It was overdue when it started."""
    preemptible: bool = False
    preempted: bool = False
    displaced: Container[str] = ()
    """The users who were pre-empted for it."""
    is_child: bool = False
    least: int = 0
    most: int = 0
    """If it is elastic, the range of its number of slots."""
    resizes: int = 0
    resizing: bool = False
    ceded: Collection[int] = ()
    places: range = range(0)
    """For a part of an elastic grant: which of its slots these are."""

    def parts(self) -> list["Grant"]:
        """An elastic grant's least size, and then its surplus in the steps by which it shrinks."""
        last = self.shape.groups[-1]
        step = last.per_node or 1
        shape = self.shape._replace(groups=(last._replace(copies=step),))
        starts = range(self.least, len(self.slots), step)
        surplus = (self._part(shape, range(start, start + step)) for start in starts)
        return [self._part(sized(self.shape, self.least), range(self.least)), *surplus]

    def _part(self, shape: Shape, places: range) -> "Grant":
        slots = self.slots[places.start : places.stop]
        held = granted(shape, slots)._replace(jobs=0)
        leaves = self.preempted or places.start in self.ceded
        return replace(
            self, shape=shape, slots=slots, amounts=held, preempted=leaves, places=places
        )

    @property
    def end(self) -> float:
        if self.preempted:
            return self.since
        return math.inf if self.shape.seconds is None else self.since + self.shape.seconds

    def by_node(self) -> dict[str, list[tuple[SlotSize, Slot]]]:
        parts: dict[str, list[tuple[SlotSize, Slot]]] = {}
        for size, slot in zip(sizes_by_slot(self.shape), self.slots, strict=True):
            parts.setdefault(slot.node, []).append((size, slot))
        return parts


class Grants:
    """Every grant, which it also holds in the fleet."""

    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet
        self.all: dict[str, Grant] = {}
        self.preemptible: dict[str, Grant] = {}
        self.leaving: dict[str, Grant] = {}
        """Those that are pre-empted, and parts that are ceded, which have yet to stop."""
        self.elastic: dict[str, Grant] = {}
        self.surplus: dict[str, Grant] = {}
        """The parts that elastic grants could give up."""
        self._timelines: dict[str, Timeline] = {}

    @property
    def may_yield(self) -> bool:
        """Whether anything could be stopped for a waiter."""
        return bool(self.preemptible or self.surplus)

    def add(self, grant: Grant) -> None:
        self.all[grant.allocation] = grant
        if grant.preemptible and (grant.preempted or not grant.ceded):
            (self.leaving if grant.preempted else self.preemptible)[grant.allocation] = grant
        if grant.most:
            self.elastic[grant.allocation] = grant
            for part in () if grant.preempted else grant.parts()[1:]:
                (self.leaving if part.preempted else self.surplus)[
                    _key(grant, part.places.start)
                ] = part
        self._fleet.hold(grant.allocation, sizes_by_slot(grant.shape), grant.slots, 1)

    def remove(self, name: str) -> Grant:
        grant = self.all.pop(name)
        self.preemptible.pop(name, None)
        self.leaving.pop(name, None)
        for place in range(grant.least, len(grant.slots)) if self.elastic.pop(name, None) else ():
            self.surplus.pop(_key(grant, place), None)
            self.leaving.pop(_key(grant, place), None)
        self._fleet.hold(name, sizes_by_slot(grant.shape), grant.slots, -1)
        return grant

    def forget(self, node: str) -> None:
        """Note that a node is no more."""
        self._timelines.pop(node, None)

    def timeline(self, machine: Machine) -> Timeline:
        """It is the same object until the node changes. Call `Fleet.now` first."""
        known = self._timelines.get(machine.name)
        if known is not None and known[0][1] is machine.free:
            return known
        timeline = self._timelines[machine.name] = [(0, machine.free)]
        holders = map(self.all.__getitem__, machine.holders)
        parts = (part for one in holders for part in (one.parts() if one.ceded else [one]))
        ending = [one for one in parts if one.end < math.inf]
        future = machine.copy()
        for grant in sorted(ending, key=lambda grant: grant.end):
            if here := grant.by_node().get(machine.name):
                give_back(future, here)
                timeline.append((grant.end, future.left()))
        timeline.append((math.inf, machine.total))
        return timeline

    def as_of(self, machine: Machine, time: float) -> Free:
        """What a node will have free once all that was granted there before `time` has ended."""
        earlier = [one for name in machine.holders if (one := self.all[name]).since < time]
        if len(earlier) == len(machine.holders):
            return machine.total
        future = machine.copy()
        for grant in earlier:
            give_back(future, grant.by_node()[machine.name])
        return future.left()


def _key(grant: Grant, place: int) -> str:
    return f"{grant.allocation}/{place}"


def give_back(machine: Machine, parts: Iterable[tuple[SlotSize, Slot]], sign: int = 1) -> None:
    """Free slots on a machine's copy, or with a `sign` of -1 take them again."""
    for size, slot in parts:
        machine.take(size, slot, -sign)
