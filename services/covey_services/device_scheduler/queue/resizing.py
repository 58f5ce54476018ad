"""How many slots an elastic request gets, at its start and as the cluster changes.

It waits, holds nodes and pre-empts as its least size would. All that it holds beyond that is its
surplus, which `preemption.py` gives to those with a better claim.
"""

from collections.abc import Callable, Iterator
from functools import cache
from itertools import islice
from typing import Literal, NamedTuple, TypeVar

from covey_schemas.allocations import AllocationGranted
from covey_schemas.resources import Slot
from covey_services.device_scheduler.placement.placer import sizes_by_slot
from covey_services.device_scheduler.placement.shapes import Shape, SlotGroup, sized, slot_count
from covey_services.device_scheduler.queue import amounts, order
from covey_services.device_scheduler.queue.board import Board
from covey_services.device_scheduler.queue.grants import Grant
from covey_services.device_scheduler.queue.order import Turn
from covey_services.device_scheduler.queue.standing import Excess
from covey_services.device_scheduler.queue.waiting import Kind, Subqueue, Waiter
from covey_services.device_scheduler.queue.walk import Walk

T = TypeVar("T")

_MOST_DOUBLINGS = 5


class Change(NamedTuple):
    """A gang is to have `size` slots."""

    grant: Grant
    size: int
    ground: Literal["room", "drain", "quota"]


def enlarged(walk: Walk, turn: Turn, least: AllocationGranted, more: int) -> AllocationGranted:
    """The largest grant that a waiter can have now, given that it can have the `least`."""
    shape, count = turn.subqueue.shape, len(least.slots)

    def of(size: int) -> AllocationGranted | None:
        granted = walk.grant(turn, larger := sized(shape, size))
        return (
            granted
            if granted and not walk.excess(turn, amounts.granted(larger, granted.slots))
            else None
        )

    return _largest(range(count, count + more + 1, _step(shape))[1:], of) or least


class Resizing:
    """One look at the elastic gangs that run."""

    def __init__(self, board: Board) -> None:
        self._board = board
        self._walk = cache(self._pass_all)
        self.wake = float("inf")

    def _pass_all(self) -> Walk:
        """A surplus comes after every waiter."""
        walk = Walk(self._board)
        for turn in order.turns(self._board):
            walk.pass_over(turn, walk.excess(turn))
        return walk

    def due(self) -> Iterator[Change]:
        """Only one gang grows at a time, since the room is not held for it while it stops."""
        gangs = sorted(
            self._board.grants.elastic.values(),
            key=lambda one: (-one.priority, one.since, one.allocation),
        )
        may_grow = not any(one.resizing for one in gangs)
        for grant in gangs:
            states = {self._state(slot) for slot in grant.slots}
            if grant.resizing or grant.preempted or "lost" in states:
                continue
            if "draining" not in states and self._board.now < (ripe := self.ripe(grant)):
                self.wake = min(self.wake, ripe)
            elif slots := self.successor(grant):
                if "draining" in states:
                    yield Change(grant, len(slots), "drain")
                elif len(slots) > len(grant.slots) and may_grow:
                    may_grow = False
                    yield Change(grant, len(slots), "room")
                elif len(slots) < len(grant.slots) and self.excess(grant, grant.slots):
                    yield Change(grant, len(slots), "quota")

    def ripe(self, grant: Grant) -> float:
        """When it may next grow. The pause doubles for each shrinking and growing of late."""
        doublings = min(grant.resizes // 2, _MOST_DOUBLINGS)
        return grant.since + self._board.config.resize_after * (1 << doublings)

    def successor(self, grant: Grant) -> list[Slot] | None:
        """What a gang keeps, and as much more as it can have. None if that is too little."""
        kept, fleet = self._kept(grant), self._board.placer.fleet
        slots = self._around(grant, kept)
        if slots or len(kept) == 1:
            return slots
        # Another role may need the place of some of the last one's slots.
        fleet.hold(grant.allocation, sizes := sizes_by_slot(grant.shape), grant.slots, -1)
        try:
            return Resizing(self._board)._around(grant, [[] for _ in kept])
        finally:
            fleet.hold(grant.allocation, sizes, grant.slots, 1)

    def _around(self, grant: Grant, kept: list[list[Slot]]) -> list[Slot] | None:
        def of(size: int) -> list[Slot] | None:
            slots = self._completed(grant, kept, sized(grant.shape, size))
            is_more = size > len(grant.slots)
            return slots if slots and not self.excess(grant, slots, is_more) else None

        # One that gives way does not grow in the same breath.
        most = len(grant.slots) - len(grant.ceded) if grant.ceded else grant.most
        return _largest(range(grant.least, most + 1, _step(grant.shape)), of)

    def excess(self, grant: Grant, slots: list[Slot], promised: bool = False) -> Excess | None:
        """The quota that it would pass with these slots in place of its own."""
        standing = self._board.standing
        if not standing.has_quotas:
            return None
        need = amounts.granted(sized(grant.shape, len(slots)), slots)
        promises = self._walk().promises(_turn(grant)) if promised else ()
        standing.hold(grant, -1)
        try:
            return standing.excess(grant.user, need, promises)
        finally:
            standing.hold(grant, 1)

    def _state(self, slot: Slot) -> str | None:
        machine = self._board.placer.fleet.machines.get(slot.node)
        return machine.closed if machine else "lost"

    def _is_usable(self, slot: Slot) -> bool:
        if self._state(slot) in ("lost", "draining"):
            return False
        usable = self._board.placer.fleet.machines[slot.node].usable
        return {(one.type, one.id) for one in slot.devices} <= {(d.type, d.id) for d, _ in usable}

    def _kept(self, grant: Grant) -> list[list[Slot]]:
        """For each group. With `per_node`, a node's slots go together."""
        slots, kept = enumerate(grant.slots), []
        for group in grant.shape.groups:
            own = list(islice(slots, group.copies))
            gone = {at for at, slot in own if at in grant.ceded or not self._is_usable(slot)}
            nodes = {slot.node for at, slot in own if at in gone and group.per_node}
            kept.append([slot for at, slot in own if at not in gone and slot.node not in nodes])
        return kept

    def _completed(self, grant: Grant, kept: list[list[Slot]], shape: Shape) -> list[Slot] | None:
        pairs = list(zip(shape.groups, kept, strict=True))
        lacking = tuple(_rest(group, own) for group, own in pairs if len(own) < group.copies)
        added: list[Slot] = []
        if lacking:
            rest = Shape(lacking, shape.topology)
            granted = self._board.placer.has_room(rest) and self._walk().grant(_turn(grant), rest)
            if not granted:
                return None
            added = granted.slots
        new, slots = iter(added), []
        for group, own in pairs:
            own = [*own[: group.copies], *islice(new, max(0, group.copies - len(own)))]
            places = {node: at for at, node in enumerate(dict.fromkeys(one.node for one in own))}
            slots += sorted(own, key=lambda slot: places[slot.node])
        assert len(slots) == slot_count(shape)
        return slots


def _rest(group: SlotGroup, kept: list[Slot]) -> SlotGroup:
    """What a group lacks. With `per_node`, the nodes that it is on are full."""
    group = group._replace(copies=group.copies - len(kept))
    if not group.per_node:
        return group
    return group._replace(avoid=frozenset(slot.node for slot in kept), avoiding=True)


def _turn(grant: Grant) -> Turn:
    waiter = Waiter(-grant.priority, 0, 0, grant.allocation, grant.priority, grant.since)
    return order.last(waiter, Subqueue(Kind(grant.user, grant.shape)))


def _step(shape: Shape) -> int:
    return shape.groups[-1].per_node or 1


def _largest(sizes: range, attempt: Callable[[int], T | None]) -> T | None:
    """What the largest size that works gives. Those below one that works do too."""
    best, low, high = None, 0, len(sizes)
    while low < high:
        middle = (low + high) // 2
        if (found := attempt(sizes[middle])) is not None:
            best, low = found, middle + 1
        else:
            high = middle
    return best
