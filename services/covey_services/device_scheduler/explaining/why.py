"""The answer to `covey why`."""

import math
from itertools import islice, takewhile

from msgspec import structs

from covey_schemas.allocations import Explanation
from covey_schemas.base import Reason
from covey_schemas.errors import Code
from covey_schemas.units import format_duration
from covey_services.device_scheduler.explaining import misfits, needs, nodes, reasons
from covey_services.device_scheduler.history import AllocationHistory, entry
from covey_services.device_scheduler.placement.shapes import shape_of
from covey_services.device_scheduler.queue import forecast, order
from covey_services.device_scheduler.queue.board import Board
from covey_services.device_scheduler.queue.grants import Grant
from covey_services.device_scheduler.queue.order import Place, Turn
from covey_services.device_scheduler.queue.reservation import Reserved
from covey_services.device_scheduler.queue.resizing import Resizing
from covey_services.device_scheduler.queue.standing import Excess
from covey_services.device_scheduler.queue.waiting import CLAIMING, Subqueue, Tier
from covey_services.device_scheduler.queue.walk import Walk
from covey_services.device_scheduler.state import Allocation

_NAMED = 5
_FORECAST_DEPTH = 500


def explain(board: Board, allocation: Allocation, history: AllocationHistory) -> Explanation:
    """The queue must have been judged."""
    found = _explain(board, allocation, history)
    if gang := board.grants.elastic.get(allocation.request.allocation):
        return structs.replace(found, size=_size(board, gang))
    if more := allocation.request.more:
        size = f"It waits for its least size, and takes up to {more} more if they are free."
        return structs.replace(found, size=size)
    return found


def reason_alone(board: Board, waiter: Allocation, history: AllocationHistory) -> Reason | None:
    """The `reason` of `explain`, without the parts that look at every node."""
    name = waiter.request.allocation
    if waiter.slots is not None:
        return None
    subqueue = board.queue.subqueues[entry(waiter, history.shapes[name])[0]]
    if subqueue.verdict == Code.NO_FIT or board.standing.beyond(subqueue.user, subqueue.need):
        return _explain(board, waiter, history).reason
    walk, place = _walk_to(board, name, subqueue)
    return reasons.of_turn(walk, place.turn, history.title)


def _explain(board: Board, allocation: Allocation, history: AllocationHistory) -> Explanation:
    name, fleet = allocation.request.allocation, board.placer.fleet
    shape = history.shapes[name]
    need = needs.describe(shape)
    if allocation.slots is not None:
        return Explanation(name, None, need)
    subqueue = board.queue.subqueues[entry(allocation, shape)[0]]
    if subqueue.verdict == Code.NO_FIT:
        problem, remedy = misfits.no_fit(shape_of(allocation.request), fleet)
        groups = nodes.shortfalls(shape, fleet, Reserved(()), history.title)
        return Explanation(name, Reason(Code.NO_FIT, problem), need, groups, remedy=remedy)
    if beyond := board.standing.beyond(subqueue.user, subqueue.need):
        reason = reasons.beyond_quota(subqueue, board.standing)
        return Explanation(name, reason, need, quota=reasons.quota(beyond))
    found = _queued(board, name, subqueue, history)
    if (until := allocation.avoiding_until) is not None:
        remedy = f"In {format_duration(max(0, until - board.now))} it will take any node."
        return structs.replace(found, remedy=remedy)
    return found


def _size(board: Board, gang: Grant) -> str:
    has = f"It has {len(gang.slots)} of {gang.least} to {gang.most} processes"
    if gang.resizing or gang.preempted:
        return f"{has}, and is stopping."
    if drained := board.placer.fleet.draining(gang.slots):
        stays = f"It stays on {needs.some(drained)} in spite of the drain"
        return f"{has}. {stays}, since it cannot have {gang.least} elsewhere."
    if len(gang.slots) == gang.most:
        return f"{has}."
    resizing, step = Resizing(board), gang.shape.groups[-1].per_node or 1
    if len(slots := resizing.successor(gang) or []) > len(gang.slots):
        pause = format_duration(max(0, resizing.ripe(gang) - board.now))
        return f"{has}, and grows to {len(slots)} in {pause}, after its pause between changes."
    if excess := resizing.excess(gang, gang.slots + gang.slots[-step:], promised=True):
        return f"{has}, and {reasons.quota(excess)} allows no more."
    return f"{has}, and grows when there is room that is not held for a waiting job."


def _walk_to(board: Board, name: str, subqueue: Subqueue) -> tuple[Walk, Place]:
    """A walk that has come to a waiter's turn, and that waiter's place."""
    walk = Walk(board)
    for turn in takewhile(lambda turn: turn.waiter.allocation != name, order.turns(board)):
        walk.pass_over(turn, walk.excess(turn))
        if turn.subqueue is subqueue:
            break
    return walk, order.place_of(board, subqueue.user, name)


def _queued(board: Board, name: str, subqueue: Subqueue, history: AllocationHistory) -> Explanation:
    walk, (own, ahead, before) = _walk_to(board, name, subqueue)
    excess, fleet, known = walk.excess(own), board.placer.fleet, history.state.allocations
    if excess:
        groups, holders = [], _under(excess, board)
    else:
        groups = nodes.shortfalls(subqueue.shape, fleet, walk.reserved(own), history.title)
        holders = nodes.holders(subqueue.shape, fleet, board.grants)
    leading = islice(order.everyone(board), min(ahead, _NAMED))
    first = {known[turn.waiter.allocation].subject: turn.subqueue.user for turn in leading}
    holding = {grant.job or grant.allocation: grant.user for grant in holders}
    named = dict(islice(holding.items(), _NAMED))
    starts_in = None if own.rank == CLAIMING else _starts_in(board, ahead + 1)
    remedy = _remedy(walk, own, excess, not ahead, starts_in)
    ripe = None if ahead or excess or own.rank == CLAIMING else forecast.preemption(board, own)
    if ripe is not None and (starts_in is None or ripe - board.now < starts_in):
        starts_in = ripe - board.now
        remedy = f"Jobs can be pre-empted for it in {format_duration(starts_in)}."
    return Explanation(
        name,
        reasons.of_turn(walk, own, history.title),
        needs.describe(subqueue.shape),
        groups,
        list(first),
        ahead,
        remedy,
        list(named),
        len(holding),
        ahead + 1,
        _rule(board, own, before),
        {subject: user for subject, user in (first | named).items() if user},
        reasons.quota(excess) if excess else None,
        starts_in,
        None if excess else _bound(board, own),
    )


def _under(excess: Excess, board: Board) -> list[Grant]:
    """The grants that count against a quota."""
    users = set(excess.quota.members) if excess.quota.scope == "group" else {excess.quota.name}
    theirs = (grant for grant in board.grants.all.values() if grant.user in users)
    return [grant for grant in theirs if getattr(grant.amounts, excess.field)]


def _starts_in(board: Board, place: int) -> float | None:
    if place > _FORECAST_DEPTH or all(g.end == math.inf for g in board.grants.all.values()):
        return None
    starts = list(forecast.starts(board, islice(order.everyone(board), place)))
    return starts[-1] - board.now if len(starts) == place else None


def _rule(board: Board, own: Turn, before: Turn | None) -> str:
    """What puts a waiter behind the one `before` it, or else first."""
    user, limit = own.subqueue.user, format_duration(board.config.hold_after)
    if own.rank == CLAIMING:
        if any(one.places for one in board.grants.leaving.values()):
            return "Jobs are shrinking, or being pre-empted, for it."
        return "Jobs are being pre-empted for it."
    if before is None:
        if own.tier is Tier.OVERDUE:
            return f"It has waited over {limit}, so it is first of its priority."
        if own.tier is Tier.GUARANTEED:
            return "It is within a guarantee, so it is first of its priority."
        if sum(len(one.waiters) for one in board.queue.subqueues.values()) == 1:
            return "No other job waits."
    elif before.rank == CLAIMING:
        return "Jobs for which others are being pre-empted go first."
    elif before.rank < own.rank:
        return f"A higher priority goes first, and its own is {own.waiter.priority}."
    elif before.subqueue.user != user and before.tier < own.tier:
        if before.tier is Tier.OVERDUE:
            return f"Jobs that have waited over {limit} go first."
        return "Jobs within a guarantee go first."
    if not board.fair or len(board.queue.of_user) == 1 or own.tier is Tier.OVERDUE:
        return "Of equal priority, the oldest job goes first."
    if before is not None and before.subqueue.user == user:
        return "Each user's jobs go in their order."
    turns = [own, before] if before else [own]
    uses = " and ".join(_use(board, turn.subqueue.user) for turn in turns)
    sizes = " and ".join(f"{turn.subqueue.need.size:.3g}" for turn in turns)
    return f"The least size times recent use goes first. In GPU-hours, {uses}. Size: {sizes}."


def _use(board: Board, user: str) -> str:
    share = board.standing.quotas_of(user)[0].share
    hours = board.standing.burden(user, board.now) * (share or 1) / 3600
    return f"{user or 'no user'} has {hours:,.{1 if hours >= 1 else 3}f}" + (
        f" with a share of {share:g}" if share else ""
    )


def _bound(board: Board, own: Turn) -> str:
    if not board.fair:
        return "Once it is first, nothing that starts after it can delay it."
    left = own.waiter.since + board.config.hold_after - board.now
    if own.tier is Tier.OVERDUE or own.rank == CLAIMING:
        return "Its nodes are held for it, against all younger jobs of its priority."
    when = [f"in {format_duration(left)}"] * (left > 0)
    if not own.oldest:
        when.append("once its user's older jobs have started")
    if left <= 0 and own.oldest:
        when.append("once its user's other overdue jobs hold under a quarter of the cluster")
    return f"It is overdue {', and '.join(when)}. Then no younger job of its priority can delay it."


def _remedy(walk: Walk, own: Turn, excess: Excess | None, first: bool, start: float | None) -> str:
    if own.rank == CLAIMING:
        return "It starts once those jobs have stopped, within their grace."
    if excess:
        if set(walk.board.ancestors(own.subqueue.kind.parent)) & set(_under(excess, walk.board)):
            return (
                "The job that submitted it counts against that quota too. If that waits for it, "
                "cancel one of them, or have an admin raise the quota."
            )
        return "Wait for jobs under that quota to end, or have an admin raise it."
    if first:
        held = "It is first in the queue, and takes the first room that fits."
        return (
            held
            if start is None
            else f"{held} Time limits free enough within {format_duration(start)}."
        )
    advice = "Wait, or submit it again with a higher --priority"
    kept = (
        [one.start for one in walk.reserved(own).reservations]
        if walk.has_room(own.subqueue) and not walk.stops_short_of(own.subqueue)
        else []
    )
    if kept and walk.board.now < min(kept) and max(kept) < math.inf:
        limit = format_duration(min(kept) - walk.board.now)
        return f"{advice}, or with a --time-limit and --grace under {limit} in all."
    return f"{advice}."
