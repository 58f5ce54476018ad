"""Room that is kept for waiters, on the nodes where each could start soonest."""

import heapq
import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from covey_services.device_scheduler.placement import shapes
from covey_services.device_scheduler.placement.fleet import Machine, NodeGroup
from covey_services.device_scheduler.placement.placer import usable
from covey_services.device_scheduler.placement.shapes import Free, SlotGroup, SlotSize, room
from covey_services.device_scheduler.queue.board import Board
from covey_services.device_scheduler.queue.order import Turn
from covey_services.device_scheduler.queue.prospects import steps
from covey_services.device_scheduler.queue.waiting import Tier

Part = tuple[SlotSize, int]
"""So many slots on one node."""


class Reservation(NamedTuple):
    """What is kept for one waiter."""

    turn: Turn
    parts: dict[str, list[Part]] | None
    """By node. With None, it keeps room on every node where it could run."""
    start: float
    """When time limits alone make room for it. Infinite if it waits on something endless."""

    def on(self, machine: Machine) -> list[Part]:
        if self.parts is not None:
            return self.parts.get(machine.name, [])
        groups = (group for group in self.turn.subqueue.shape.groups if machine.admits(group))
        parts = ((one.size, usable(one, room(machine.total, one.size))) for one in groups)
        return [part for part in parts if part[1]]


class Reserved:
    """Some reservations together, as the placer's restriction."""

    def __init__(self, reservations: Iterable[Reservation]) -> None:
        self.reservations = list(reservations)
        self.nodes = {node for one in self.reservations for node in one.parts or ()}
        self.everywhere = [one for one in self.reservations if one.parts is None]

    def spare(self, machine: Machine, free: Free) -> Free:
        """The part of `free` that none of them can ever be short of."""
        for one in self.reservations if machine.name in self.nodes else self.everywhere:
            free = _without(free, one.on(machine))
        return free

    def __call__(self, nodes: NodeGroup) -> Iterator[tuple[Free, dict[str, Machine]]]:
        alike = nodes.machines
        kept = (one.turn.subqueue.shape for one in self.everywhere)
        if any(group.is_bound for shape in kept for group in shape.groups):
            apart = list(alike)
        else:
            apart = [name for name in alike if name in self.nodes]
        if apart:
            alike = dict(alike)
        for name in apart:
            yield self.spare(machine := alike.pop(name), nodes.free), {name: machine}
        if alike:
            yield self.spare(next(iter(alike.values())), nodes.free), alike


class _Opening(NamedTuple):
    """Room for `slots` more on a node. The least is taken first."""

    rank: float
    retaken: bool
    lack: float
    order: int
    time: float
    slots: int
    node: str


def reserve(board: Board, turn: Turn, before: Reserved) -> Reservation:
    """Choose a waiter's nodes, in the room that those `before` it leave.

    Best are those that time limits free soonest, within `hold-after`, and then the emptiest. An
    overdue waiter shuns those where work has started since, so such work cannot delay it.
    """
    parts: dict[str, list[Part]] = {}
    start, enough = 0.0, True
    for group in turn.subqueue.shape.groups:
        left, taken = group.copies, []
        for opening in _best_first(board, turn, group, before, parts):
            taken.append((opening.node, min(left, opening.slots)))
            left, start = max(0, left - opening.slots), max(start, opening.time)
            if not left:
                break
        for node, count in taken:
            parts.setdefault(node, []).append((group.size, count))
        enough = enough and not left
    if not enough and before.reservations:
        start = reserve(board, turn, Reserved(())).start
    return Reservation(turn, parts if enough and board.fair else None, start)


def _best_first(
    board: Board, turn: Turn, group: SlotGroup, before: Reserved, own: dict[str, list[Part]]
) -> Iterator[_Opening]:
    """No opening is better than its node's prospect, so the later nodes are seldom looked at."""
    horizon = board.now + board.config.hold_after if board.fair else math.inf
    overdue = turn.waiter.since + board.config.hold_after if turn.tier is Tier.OVERDUE else None

    def openings(machine: Machine) -> Iterator[_Opening]:
        def left(free: Free) -> Free:
            return _without(before.spare(machine, free), own.get(machine.name, ()))

        certain = group.copies
        if overdue is not None:
            certain = usable(group, room(left(board.grants.as_of(machine, overdue)), group.size))
        timeline = [(time, left(free)) for time, free in board.grants.timeline(machine)]
        for time, lack, had, gain in steps(timeline, group):
            sure = min(gain, max(0, certain - had))
            for retaken, count in ((False, sure), (True, gain - sure)):
                if count:
                    rank = min(time, horizon), retaken, lack, machine.order
                    yield _Opening(*rank, time, count, machine.name)

    found: list[_Opening] = []
    for time, lack, order, node in board.prospects.best_first(group, horizon):
        while found and found[0] < (time, False, lack, order):
            yield heapq.heappop(found)
        for opening in openings(board.placer.fleet.machines[node]):
            heapq.heappush(found, opening)
    yield from sorted(found)


def _without(free: Free, parts: Iterable[Part]) -> Free:
    for size, copies in parts:
        free = shapes.without(free, size, copies)
    return free
