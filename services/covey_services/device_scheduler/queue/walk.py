"""One pass down the queue: who may start, and what is kept for those who may not."""

import math
from typing import NamedTuple

from covey_schemas.allocations import AllocationGranted
from covey_schemas.quotas import Quota
from covey_schemas.resources import Slot
from covey_services.device_scheduler.placement.shapes import Shape, SlotGroup
from covey_services.device_scheduler.queue.amounts import Amounts
from covey_services.device_scheduler.queue.board import Board
from covey_services.device_scheduler.queue.order import DEPTH, Turn, in_reach
from covey_services.device_scheduler.queue.reservation import Reservation, Reserved, reserve
from covey_services.device_scheduler.queue.standing import Excess, Promises
from covey_services.device_scheduler.queue.waiting import CLAIMING, Subqueue, Tier

MOST_RESERVATIONS = 8
"""Besides claimants', and a user's own."""
AGAINST_ALL = 1 / 6
AGAINST_OWN = 1 / 12
"""For each node beyond one that a job needs, the part of `hold-after` before they are kept."""


class _Passed(NamedTuple):
    """A waiter that could not start, and keeps nodes, or else only the quota that stopped it."""

    turn: Turn
    quota: Quota | None


class Walk:
    """Ask about each turn in order, and `pass_over` those that do not start."""

    def __init__(self, board: Board) -> None:
        self.board = board
        self.wake = math.inf
        """When another walk could end otherwise, even if nothing else changes."""
        self.passed: list[tuple[Turn, Excess | None]] = []
        self._against_all: list[_Passed] = []
        self._against_lower: list[_Passed] = []
        self._against_own: dict[str, _Passed] = {}
        self._head: Turn | None = None
        self._keeping = 0
        self._reserved: dict[tuple[str, ...], Reservation] = {}
        self._room: dict[tuple[SlotGroup, ...], bool] = {}
        self._failed: set[tuple[object, ...]] = set()

    def excess(self, turn: Turn, need: Amounts | None = None) -> Excess | None:
        """The quota that stops a waiter, or that would if it had another `need`."""
        subqueue, standing = turn.subqueue, self.board.standing
        if not standing.has_quotas:
            return None
        return standing.excess(subqueue.user, need or subqueue.need, self.promises(turn))

    def promises(self, turn: Turn) -> Promises:
        """The parts of quotas that are kept for those ahead of a waiter."""
        return [
            (quota, ahead.subqueue.need)
            for ahead, only in self._ahead_of(turn)
            if not self._passes_as_child(turn, ahead)
            for quota in ([only] if only else self.board.standing.quotas_of(ahead.subqueue.user))
        ]

    def _passes_as_child(self, turn: Turn, ahead: Turn) -> bool:
        """A parent may wait for its child, while the one ahead waits for what the parent holds.

        A job that resubmits itself would pass for ever. So if the eldest ancestor that still runs
        may itself have passed like this, its child must first wait for `hold-after`.
        """
        if not (ancestors := self.board.ancestors(turn.subqueue.kind.parent)):
            return False
        if not ancestors[-1].is_child or ancestors[-1].since < ahead.waiter.since:
            return True
        self._by(ripe := turn.waiter.since + self.board.config.hold_after)
        return ripe <= self.board.now

    def has_room(self, subqueue: Subqueue) -> bool:
        """Whether one would fit in what is free, if nothing were kept."""
        if (known := self._room.get(groups := subqueue.shape.groups)) is None:
            known = self._room[groups] = self.board.placer.has_room(subqueue.shape)
        return known

    def stops_short_of(self, subqueue: Subqueue) -> bool:
        """Whether too many requests are ahead for it to be tried. Pass over those first."""
        own = in_reach(self.board, subqueue.user)
        return len(self.passed) >= DEPTH or not any(one is subqueue for one in own)

    def grant(self, turn: Turn, shape: Shape | None = None) -> AllocationGranted | None:
        """Slots for a waiter, or of another `shape`, that delay none for whom room is kept."""
        if shape is None and not self.has_room(turn.subqueue):
            return None
        shape, kept = shape or turn.subqueue.shape, self._kept(turn)
        slots = self._place(shape, kept)
        backfilled = slots is None
        if backfilled and shape.seconds is not None:
            end = self.board.now + shape.seconds
            slots = self._place(shape, [one for one in kept if not end <= one.start < math.inf])
        return AllocationGranted(turn.waiter.allocation, slots, backfilled) if slots else None

    def _place(self, shape: Shape, kept: list[Reservation]) -> list[Slot] | None:
        attempt = self.board.placer.fleet.telling(shape.groups), *map(id, kept)
        if attempt in self._failed:
            return None
        if (slots := self.board.placer.place(shape, Reserved(kept) if kept else None)) is None:
            self._failed.add(attempt)
        return slots

    def reserved(self, turn: Turn) -> Reserved:
        """The reservations that bind a waiter."""
        return Reserved(self._kept(turn))

    def _kept(self, turn: Turn) -> list[Reservation]:
        found: list[Reservation] = []
        names: tuple[str, ...] = ()
        for ahead, quota in self._ahead_of(turn):
            if quota is None:
                if (names := (*names, ahead.waiter.allocation)) not in self._reserved:
                    self._reserved[names] = reserve(self.board, ahead, Reserved(found))
                found.append(self._reserved[names])
        if ancestors := self.board.ancestors(turn.subqueue.kind.parent):
            machines = self.board.placer.fleet.machines
            theirs = [machines[slot.node] for grant in ancestors for slot in grant.slots]
            found = [
                one
                for one in found
                if one.turn.rank == CLAIMING
                or not (any(map(one.on, theirs)) and self._passes_as_child(turn, one.turn))
            ]
        return found

    def _ahead_of(self, turn: Turn) -> list[_Passed]:
        ahead = self._against_all + [x for x in self._against_lower if x.turn.rank < turn.rank]
        own = self._against_own.get(turn.subqueue.user)
        return [*ahead, own] if own and not any(one is own for one in ahead) else ahead

    def pass_over(self, turn: Turn, excess: Excess | None) -> None:
        """Go on past a waiter that does not start."""
        board, passed = self.board, _Passed(turn, excess.quota if excess else None)
        self.passed.append((turn, excess))
        if turn.oldest and board.fair:
            self._by(turn.waiter.since + board.config.hold_after)
        if excess is not None:
            if turn.oldest:
                self._against_all.append(passed)
            return
        if turn.rank == CLAIMING:
            self._against_all.append(passed)
            return
        self._head = self._head or turn
        if not board.fair:
            self._against_all += [passed] * (turn is self._head)
            return
        if turn.oldest and self._has_waited(turn, AGAINST_OWN):
            self._against_own[turn.subqueue.user] = passed
        if turn.tier is not Tier.ORDINARY or (
            turn is self._head and self._has_waited(turn, AGAINST_ALL)
        ):
            if self._keeping < MOST_RESERVATIONS:
                self._against_all.append(passed)
                self._keeping += 1
        elif turn.oldest and len(self._against_lower) < MOST_RESERVATIONS:
            self._against_lower.append(passed)

    def _has_waited(self, turn: Turn, part: float) -> bool:
        """Nodes that are kept stand idle, so the more it needs, the later they are."""
        board, user = self.board, turn.subqueue.user
        delay = min(1, part * (turn.subqueue.nodes - 1)) * board.config.hold_after
        alone = len(board.queue.of_user) == 1 and len(board.standing.held) <= (
            user in board.standing.held
        )
        return alone or turn.waiter.since + delay <= board.now

    def _by(self, time: float) -> None:
        if self.board.now < time < self.wake:
            self.wake = time
