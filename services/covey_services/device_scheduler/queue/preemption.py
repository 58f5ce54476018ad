"""Whom a waiter may have stopped, and the fewest and youngest of them that make room for it."""

import math
from collections import Counter
from collections.abc import Iterator
from typing import Literal, NamedTuple

from covey_services.device_scheduler.placement.fleet import Machine
from covey_services.device_scheduler.placement.placer import admitted, sizes_by_slot, usable
from covey_services.device_scheduler.placement.shapes import Free, Shape, room, units
from covey_services.device_scheduler.queue.board import Board
from covey_services.device_scheduler.queue.grants import Grant, give_back
from covey_services.device_scheduler.queue.order import Turn
from covey_services.device_scheduler.queue.reservation import Reserved
from covey_services.device_scheduler.queue.waiting import Tier
from covey_services.device_scheduler.queue.walk import Walk

TRUCE_SECONDS = 86_400
"""A user who was pre-empted for another does not get that one's room, for fairness, so soon."""
LIGHTER_BY = 10
"""Nor does a user who has lately used so many times as much."""
_MOST_TRIALS = 32
"""For so many waiters in each walk are victims looked for."""
_MOST_LEAVING = 256

Ground = Literal["priority", "guarantee", "fairness", "surplus"]


class Victim(NamedTuple):
    grant: Grant
    ground: Ground


class Preemption:
    """The pre-emptions of one walk."""

    def __init__(self, walk: Walk) -> None:
        self._walk, self._board = walk, walk.board
        self._trials = 0
        self._youngest_first: list[Grant] | None = None
        self._hopeless: set[object] = set()

    def victims(self, turn: Turn) -> list[Victim]:
        """None if they would not suffice, or if those that are already stopping do."""
        grants, subqueue = self._board.grants, turn.subqueue
        if not grants.may_yield or len(grants.leaving) >= _MOST_LEAVING:
            return []
        alike = subqueue.user, subqueue.shape.groups, subqueue.kind.resumes
        if self._trials >= _MOST_TRIALS or alike in self._hopeless:
            return []
        lent = _Lent(self._board)
        surplus = list(self._surplus(turn, lent))
        whole = list(self._allowed(turn, lent))
        if not (surplus or whole):
            self._hopeless.add(alike)
            return []
        self._trials += 1
        # A gang that shrinks loses less than a job that queues again.
        stopped = {one.grant.allocation for one in whole}
        both = [*(one for one in surplus if one.grant.allocation not in stopped), *whole]
        for victims in filter(None, (surplus, whole and both)):
            trial = _Trial(self._board, subqueue.shape, self._walk.reserved(turn))
            if trial.suffices():
                return []
            allowed = {one.grant: one for one in victims}
            if chosen := trial.fewest(list(allowed)):
                return [allowed[grant] for grant in chosen]
        self._hopeless.add(alike)
        return []

    def _surplus(self, turn: Turn, lent: "_Lent") -> Iterator[Victim]:
        """What elastic gangs hold beyond their least size, the last ranks first."""
        board, user, burden = self._board, turn.subqueue.user, self._board.standing.burden
        parents = {one.allocation for one in board.ancestors(turn.subqueue.kind.parent)}
        parts = board.grants.surplus.values()
        for part in sorted(parts, key=lambda one: (-one.since, one.allocation, -one.places.start)):
            ground: Ground = "surplus"
            if part.priority < turn.waiter.priority:
                ground = "priority"
            elif turn.tier is Tier.GUARANTEED and part.amounts.gpus and part.user != user:
                ground = "guarantee"
            elif part.priority > turn.waiter.priority or (
                board.fair
                and turn.tier is not Tier.OVERDUE
                and burden(user, board.now) > LIGHTER_BY * burden(part.user, board.now)
            ):
                continue
            ripe = part.since + min(board.config.resize_after, board.config.preempt_after)
            if board.now < ripe:
                self._walk.wake = min(self._walk.wake, ripe)
            elif part.allocation not in parents and (part.user == user or lent.take(part)):
                yield Victim(part, ground)

    def _allowed(self, turn: Turn, lent: "_Lent") -> Iterator[Victim]:
        board, user = self._board, turn.subqueue.user
        if self._youngest_first is None:
            grants = board.grants.preemptible.values()
            self._youngest_first = sorted(grants, key=lambda one: (-one.since, one.allocation))
        ancestors = board.ancestors(turn.subqueue.kind.parent)
        yields: dict[str, bool] = {}
        for grant in self._youngest_first:
            ripe = grant.since + board.config.preempt_after
            ground: Ground
            if grant.priority < turn.waiter.priority:
                ground = "priority"
            elif grant.user == user:
                continue
            elif turn.tier is Tier.GUARANTEED and grant.amounts.gpus:
                ground = "guarantee"
            elif self._is_fair(turn, grant):
                if grant.user not in yields:
                    yields[grant.user] = self._yields(grant.user, user, turn.tier)
                if not yields[grant.user]:
                    continue
                ground = "fairness"
                # It must have had more than the waiter would get in the same minimum run.
                times = max(1, turn.subqueue.need.size / grant.amounts.size)
                ripe = grant.since + board.config.preempt_after * times
            else:
                continue
            if board.now < ripe:
                self._walk.wake = min(self._walk.wake, ripe)
            elif grant not in ancestors and (grant.user == user or lent.take(grant)):
                yield Victim(grant, ground)

    def _is_fair(self, turn: Turn, grant: Grant) -> bool:
        """Work that has not run yet, or is overdue, goes before work that has had its turn."""
        due = turn.tier is Tier.OVERDUE or not turn.subqueue.kind.resumes
        equal = grant.priority == turn.waiter.priority
        protected = grant.late or turn.subqueue.user in grant.displaced
        return self._board.fair and due and equal and not protected

    def _yields(self, victim: str, claimant: str, tier: Tier) -> bool:
        board, burden = self._board, self._board.standing.burden
        if board.now < (
            end := board.preempted.get(victim, {}).get(claimant, -math.inf) + TRUCE_SECONDS
        ):
            self._walk.wake = min(self._walk.wake, end)
            return False
        heavier = burden(claimant, board.now) > LIGHTER_BY * burden(victim, board.now)
        return tier is Tier.OVERDUE or not heavier


class _Lent:
    """Counts off grants for as long as their users hold more than they are guaranteed."""

    def __init__(self, board: Board) -> None:
        self._standing = board.standing
        self._taken: Counter[tuple[str, str | None]] = Counter()
        for grant in board.grants.leaving.values():
            self.take(grant)

    def take(self, grant: Grant) -> bool:
        standing, taken = self._standing, self._taken
        quotas = standing.guarantees(grant.user) if grant.amounts.gpus else ()
        for one in quotas:
            if standing.held_under(one).gpus - taken[one.scope, one.name] <= units(
                one.guarantee or 0
            ):
                return False
        for one in quotas:
            taken[one.scope, one.name] += grant.amounts.gpus
        return True


class _Trial:
    """How many of a shape's slots would fit if some grants were gone."""

    def __init__(self, board: Board, shape: Shape, reserved: Reserved) -> None:
        self._placer, self._shape, self._reserved = board.placer, shape, reserved
        self._machines: dict[str, tuple[Machine, list[int]]] = {}
        self._gone: dict[Grant, None] = {}
        fitting = board.placer.fleet.now().fitting
        self._fits = [
            sum(
                usable(group, room(free, group.size)) * len(machines)
                for nodes in admitted(group, fitting(group.size))
                for free, machines in reserved(nodes)
            )
            for group in shape.groups
        ]
        for grant in board.grants.leaving.values():
            self._toggle(grant)

    def fewest(self, youngest_first: list[Grant]) -> list[Grant]:
        """One if one will do. Otherwise the largest, less those that turn out not to be needed."""
        for grant in youngest_first:
            self._toggle(grant)
            if self.suffices():
                return [grant]
            self._toggle(grant)
        chosen = []
        for grant in sorted(youngest_first, key=lambda grant: -grant.amounts.size):
            chosen.append(grant)
            self._toggle(grant)
            if self.suffices():
                return [one for one in sorted(chosen, key=_oldest) if not self._can_spare(one)]
        return []

    def _can_spare(self, grant: Grant) -> bool:
        self._toggle(grant)
        if not (spared := self.suffices()):
            self._toggle(grant)
        return spared

    def suffices(self) -> bool:
        groups = self._shape.groups
        if any(fits < group.copies for fits, group in zip(self._fits, groups, strict=True)):
            return False
        if len(groups) == 1:
            return True
        self._hold_gone(-1)
        try:
            return self._placer.place(self._shape, self._reserved) is not None
        finally:
            self._hold_gone(1)

    def _hold_gone(self, sign: int) -> None:
        for one in self._gone:
            self._placer.fleet.hold(one.allocation, sizes_by_slot(one.shape), one.slots, sign)

    def _toggle(self, grant: Grant) -> None:
        if back := grant in self._gone:
            del self._gone[grant]
        else:
            self._gone[grant] = None
        for node, parts in grant.by_node().items():
            if (real := self._placer.fleet.machines[node]).closed:
                continue
            machine, before = self._machines.get(node) or (real.copy(), self._on(real, real.free))
            give_back(machine, parts, -1 if back else 1)
            self._machines[node] = machine, (after := self._on(machine, machine.left()))
            self._fits = [n + a - b for n, a, b in zip(self._fits, after, before, strict=True)]

    def _on(self, machine: Machine, free: Free) -> list[int]:
        free = self._reserved.spare(machine, free)
        groups = self._shape.groups
        return [usable(one, room(free, one.size)) * machine.admits(one) for one in groups]


def _oldest(grant: Grant) -> tuple[float, int]:
    return grant.since, grant.places.start
