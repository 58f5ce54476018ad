"""Who waits. One user's equal requests form a subqueue, since they all fit or none does."""

import math
from bisect import bisect_left, insort
from enum import IntEnum
from operator import attrgetter
from typing import NamedTuple

from covey_services.device_scheduler.placement.shapes import Shape
from covey_services.device_scheduler.queue.amounts import NOTHING

CLAIMING = -math.inf
"""The rank of a waiter for which others are being stopped."""
_FIRST = attrgetter("first")


class Tier(IntEnum):
    """Within a priority."""

    OVERDUE = 0
    GUARANTEED = 1
    ORDINARY = 2


class Waiter(NamedTuple):
    """Among one user's, the least goes first."""

    rank: float
    """Its priority, negated, or `CLAIMING`."""
    age: float
    arrival: int
    allocation: str
    priority: int
    since: float
    """When its wait began, if its waits before any pre-emption are counted in."""


class Kind(NamedTuple):
    """All that decides whether a waiter may start, apart from its place."""

    user: str
    shape: Shape
    parent: str | None = None
    resumes: bool = False
    claimant: str | None = None
    """Its own name if it is one, so that it has a subqueue to itself."""


class Subqueue:
    """The waiters of one kind, in order."""

    __slots__ = "kind", "need", "nodes", "shape", "user", "verdict", "waiters"

    def __init__(self, kind: Kind) -> None:
        self.kind = kind
        self.user, self.shape = kind.user, kind.shape
        self.waiters: list[Waiter] = []
        self.verdict: str | None = None
        """Once it is judged: the reason's code if it could never start, and otherwise ""."""
        self.need = NOTHING
        self.nodes = 1
        """The fewest that could hold one of its waiters."""

    @property
    def first(self) -> Waiter:
        return self.waiters[0]


class Queue:
    """Every subqueue. `of_user` has those that could start, by their first waiters."""

    def __init__(self) -> None:
        self.subqueues: dict[Kind, Subqueue] = {}
        self.of_user: dict[str, list[Subqueue]] = {}
        self.unjudged: dict[Kind, Subqueue] = {}
        self.claimants: dict[Kind, Subqueue] = {}
        self.changes = 0
        self.changed: set[str] = set()
        """The users of whom the lineup has yet to hear."""

    def add(self, kind: Kind, waiter: Waiter) -> Subqueue:
        """Queue a waiter."""
        if (subqueue := self.subqueues.get(kind)) is None:
            subqueue = self.subqueues[kind] = self.unjudged[kind] = Subqueue(kind)
            if kind.claimant is not None:
                self.claimants[kind] = subqueue
        self._leave_order(subqueue)
        insort(subqueue.waiters, waiter)
        self._enter_order(subqueue)
        return subqueue

    def remove(self, kind: Kind, waiter: Waiter) -> None:
        """Take a waiter out."""
        subqueue = self.subqueues[kind]
        self._leave_order(subqueue)
        del subqueue.waiters[bisect_left(subqueue.waiters, waiter)]
        self._enter_order(subqueue)
        if not subqueue.waiters:
            del self.subqueues[kind]
            self.unjudged.pop(kind, None)
            self.claimants.pop(kind, None)

    def judge(self, subqueue: Subqueue, verdict: str) -> None:
        """Record whether a subqueue could ever start. One that could not blocks nobody."""
        self._leave_order(subqueue)
        subqueue.verdict = verdict
        self._enter_order(subqueue)
        self.unjudged.pop(subqueue.kind, None)

    def _leave_order(self, subqueue: Subqueue) -> None:
        self.changes += 1
        self.changed.add(subqueue.user)
        if subqueue.verdict == "" and subqueue.waiters:
            own = self.of_user[subqueue.user]
            del own[bisect_left(own, subqueue.first, key=_FIRST)]
            if not own:
                del self.of_user[subqueue.user]

    def _enter_order(self, subqueue: Subqueue) -> None:
        if subqueue.verdict == "" and subqueue.waiters:
            insort(self.of_user.setdefault(subqueue.user, []), subqueue, key=_FIRST)
