"""When waiters would start if every job used its whole time limit, and no more came."""

import heapq
import math
from collections.abc import Iterable, Iterator
from dataclasses import replace

from covey_services.device_scheduler.placement.placer import Placer
from covey_services.device_scheduler.placement.policies import POLICIES
from covey_services.device_scheduler.queue.board import Board
from covey_services.device_scheduler.queue.grants import Grant, Grants
from covey_services.device_scheduler.queue.order import Turn
from covey_services.device_scheduler.queue.preemption import Preemption
from covey_services.device_scheduler.queue.standing import Standing
from covey_services.device_scheduler.queue.walk import Walk

_MOMENTS_TRIED = 16


def starts(board: Board, turns: Iterable[Turn]) -> Iterator[float]:
    """Each starts in its turn. It ends at the first that waits on work with no limit."""
    fleet = board.placer.fleet.idle()
    placer, grants = Placer(fleet, POLICIES["best-fit"](), {}), Grants(fleet)
    standing, time = Standing({}, board.standing.quotas), board.now
    ends: list[tuple[float, str]] = []

    def hold(grant: Grant) -> None:
        grants.add(grant)
        standing.hold(grant, 1)
        if grant.end < math.inf:
            heapq.heappush(ends, (grant.end, grant.allocation))

    for grant in board.grants.all.values():
        hold(grant)
    for turn in turns:
        user, shape, need = turn.subqueue.user, turn.subqueue.shape, turn.subqueue.need
        while standing.excess(user, need) or not (slots := placer.place(shape)):
            if not ends:
                return
            end, name = heapq.heappop(ends)
            standing.hold(grants.remove(name), -1)
            fleet.age(time := max(time, end))
        yield time
        hold(Grant(turn.waiter.allocation, None, user, shape, slots, need, time))


def preemption(board: Board, turn: Turn) -> float | None:
    """When the first in the queue can pre-empt enough, as their minimum runs end."""
    for _ in range(_MOMENTS_TRIED):
        if Preemption(walk := Walk(board)).victims(turn):
            return board.now
        if walk.wake == math.inf:
            break
        board = replace(board, now=walk.wake)
    return None
