"""Whose turn it is."""

import heapq
import math
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice, takewhile
from operator import itemgetter
from typing import NamedTuple

from covey_services.device_scheduler.queue.amounts import NOTHING, of_cluster
from covey_services.device_scheduler.queue.board import Board
from covey_services.device_scheduler.queue.standing import Promises
from covey_services.device_scheduler.queue.waiting import CLAIMING, Subqueue, Tier, Waiter

DEPTH_PER_USER = 101
DEPTH = 2000
"""How many different requests are tried each time that room appears."""
BRIEF_DEPTH = 128
REST_SECONDS = 1 / DEPTH
"""After a deeper walk than that, walks are brief for so long for each turn that it had."""
LATE_SHARE = 0.25
"""A user's jobs are not overdue while those that were hold so much of the cluster."""
_ORDINARY, _WAITER = Tier.ORDINARY, itemgetter(0)


class Turn(NamedTuple):
    """The least goes first."""

    rank: float
    tier: Tier
    cost: float
    waiter: Waiter
    subqueue: Subqueue
    oldest: bool
    """None of its user's waiters comes before it, unless as a claimant."""


class Place(NamedTuple):
    """A waiter's turn, how many come `ahead` of it, and the last of those."""

    turn: Turn
    ahead: int
    before: Turn | None


def turns(board: Board, depth: int = DEPTH) -> Iterator[Turn]:
    """The first waiter of each subqueue, in the order in which they are tried."""

    def line(user: str) -> Iterator[Turn]:
        return _line(board, user, ((one.first, one) for one in in_reach(board, user)), False)

    return islice(_merged(board, line), depth)


def in_reach(board: Board, user: str) -> Iterator[Subqueue]:
    """Those of a user's subqueues that get a turn."""
    return islice(board.queue.of_user[user], DEPTH_PER_USER)


def last(waiter: Waiter, subqueue: Subqueue) -> Turn:
    """The turn of a waiter that a walk does not reach."""
    return Turn(waiter.rank, Tier.ORDINARY, math.inf, waiter, subqueue, False)


def everyone(board: Board) -> Iterator[Turn]:
    """Every waiter that could start, in the order that results if each starts in its turn."""
    return _merged(board, partial(_whole_line, board))


def place_of(board: Board, user: str, allocation: str) -> Place:
    """Where a waiter stands among `everyone`, without putting those ahead of it in order.

    A turn comes once all of its user's before it have, so what counts is the greatest of those.
    """
    line = list(_whole_line(board, user))
    at = next(at for at, turn in enumerate(line) if turn.waiter.allocation == allocation)
    own, mine = line[at], line[:at]
    bar = max([*mine, own])
    ahead, latest, before = at, max(mine, default=None), mine[-1] if mine else None
    for other in board.queue.of_user.keys() - {user}:
        if theirs := list(takewhile(bar.__gt__, _whole_line(board, other))):
            ahead, greatest = ahead + len(theirs), max(theirs)
            if latest is None or latest < greatest:
                latest, before = greatest, theirs[-1]
    return Place(own, ahead, before)


def _whole_line(board: Board, user: str) -> Iterator[Turn]:
    own = [(waiter, one) for one in board.queue.of_user[user] for waiter in one.waiters]
    return _line(board, user, sorted(own, key=_WAITER), True)


def _merged(board: Board, line: Callable[[str], Iterator[Turn]]) -> Iterator[Turn]:
    """Always the least of the users' next turns. A line is begun only once it could have that."""
    heads: list[tuple[Turn, Iterator[Turn]]] = []
    for earliest in (*board.lineup.at(board.now, board.config), None):
        while heads and (earliest is None or heads[0][0][:4] < earliest[:4]):
            turn, rest = heads[0]
            yield turn
            if (following := next(rest, None)) is None:
                heapq.heappop(heads)
            else:
                heapq.heapreplace(heads, (following, rest))
        if earliest is not None:
            rest = line(earliest.user)
            heapq.heappush(heads, (next(rest), rest))


def _line(
    board: Board, user: str, own: Iterable[tuple[Waiter, Subqueue]], starting: bool
) -> Iterator[Turn]:
    """One user's turns. If they are `starting`, each counts as running for those behind it."""
    standing, fair = board.standing, board.fair
    claims = _claims(board) if standing.guarantees(user) else None
    burden = standing.burden(user, board.now) if fair else 0
    per_gpu = standing.burden_of_gpu(user) if fair else 0
    hold_after, room = board.config.hold_after if fair else math.inf, None
    gpus, started, leads = 0, 0.0, True
    for waiter, subqueue in own:
        need, tier, size = subqueue.need, _ORDINARY, subqueue.need.size
        oldest = leads and waiter.rank != CLAIMING
        if late := (oldest or starting) and board.now >= waiter.since + hold_after:
            room = _room_for_late(board, user) if room is None else room
            late = started < room
        if late:
            tier = Tier.OVERDUE
        elif (
            claims is not None
            and need.gpus
            and standing.is_guaranteed(user, gpus + need.gpus, claims)
        ):
            tier = Tier.GUARANTEED
        cost = 0 if late else size * (burden + started * per_gpu)
        yield Turn(waiter.rank, tier, cost, waiter, subqueue, oldest)
        leads = leads and not oldest
        if starting and waiter.rank != CLAIMING:
            gpus, started = gpus + need.gpus, started + size


def _claims(board: Board) -> Promises:
    """What claimants are about to hold of guarantees."""
    claimants = board.queue.claimants.values()
    return [(quota, one.need) for one in claimants for quota in board.standing.guarantees(one.user)]


def _room_for_late(board: Board, user: str) -> float:
    """How much more of a user's work may go before all of its priority, for its long wait."""
    late = board.standing.late.get(user, NOTHING)
    return LATE_SHARE * of_cluster(board.placer.fleet.ever).size - late.size
