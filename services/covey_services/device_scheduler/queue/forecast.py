"""When waiters would start if every job used its whole time limit, and no more came."""

import heapq
import math
from collections.abc import Iterable, Iterator
from dataclasses import replace

from covey_services.device_scheduler.placement.placer import Placer, sizes_by_slot
from covey_services.device_scheduler.placement.policies import POLICIES
from covey_services.device_scheduler.queue.board import Board
from covey_services.device_scheduler.queue.grants import Grant
from covey_services.device_scheduler.queue.order import Turn
from covey_services.device_scheduler.queue.preemption import Preemption
from covey_services.device_scheduler.queue.walk import Walk

_MOMENTS_TRIED = 16


def starts(board: Board, turns: Iterable[Turn]) -> Iterator[float]:
    """Each starts in its turn. It ends at the first that waits on work with no limit."""
    fleet, standing, time = board.placer.fleet.copy(), board.standing.copy(), board.now
    placer, grants = Placer(fleet, POLICIES["best-fit"](), {}), board.grants.all.values()
    ends = [(end, one.allocation, one) for one in grants if (end := one.end) < math.inf]
    heapq.heapify(ends)

    def hold(grant: Grant, sign: int) -> None:
        fleet.hold(grant.allocation, sizes_by_slot(grant.shape), grant.slots, sign)
        standing.hold(grant, sign)

    for turn in turns:
        user, shape, need = turn.subqueue.user, turn.subqueue.shape, turn.subqueue.need
        while standing.excess(user, need) or not (slots := placer.place(shape)):
            if not ends:
                return
            end, _, ended = heapq.heappop(ends)
            hold(ended, -1)
            fleet.age(time := max(time, end))
        yield time
        hold(grant := Grant(turn.waiter.allocation, None, user, shape, slots, need, time), 1)
        if grant.end < math.inf:
            heapq.heappush(ends, (grant.end, grant.allocation, grant))


def preemption(board: Board, turn: Turn) -> float | None:
    """When the first in the queue can pre-empt enough, as their minimum runs end."""
    for _ in range(_MOMENTS_TRIED):
        if Preemption(walk := Walk(board)).victims(turn):
            return board.now
        if walk.wake == math.inf:
            break
        board = replace(board, now=walk.wake)
    return None
