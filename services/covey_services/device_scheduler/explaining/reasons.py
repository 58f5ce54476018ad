"""The short reasons that the scheduler's events carry."""

from collections.abc import Callable, Iterator

from covey_schemas.base import Reason
from covey_schemas.errors import Code
from covey_schemas.jobs import PREEMPTED, RESIZED
from covey_schemas.units import plural
from covey_services.device_scheduler.explaining.needs import (
    describe,
    some,
)
from covey_services.device_scheduler.placement.fleet import Fleet, Machine
from covey_services.device_scheduler.placement.placer import admitted
from covey_services.device_scheduler.placement.shapes import Shape
from covey_services.device_scheduler.queue.order import DEPTH, DEPTH_PER_USER, Turn
from covey_services.device_scheduler.queue.preemption import Ground
from covey_services.device_scheduler.queue.reservation import Reservation
from covey_services.device_scheduler.queue.resizing import Change
from covey_services.device_scheduler.queue.standing import Excess, Standing
from covey_services.device_scheduler.queue.waiting import Subqueue
from covey_services.device_scheduler.queue.walk import Walk

_UNITS = {"gpus": "GPU", "cpus": "CPU", "jobs": "running job"}
_GROUNDS: dict[Ground, str] = {
    "priority": "which has a higher priority",
    "guarantee": "which is within a guarantee",
    "fairness": "whose turn it is",
    "surplus": "which waits",
}


def busy(shape: Shape, head: str | None = None) -> Reason:
    """The short reason of a request that would fit an idle cluster."""
    cause = f"what is free is held for {head}" if head else "too little is free now"
    if avoided := {node for group in shape.groups if group.avoiding for node in group.avoid}:
        cause = f"waits for another node than {some(avoided)}, where its command has failed"
    return Reason(Code.BUSY, f"it needs {describe(shape)}, and {cause}.")


def done_avoiding(shape: Shape) -> Reason:
    """The short reason of a request that no longer waits for other nodes."""
    return Reason(Code.BUSY, f"it needs {describe(shape)}, and will now take any node.")


def of_turn(walk: Walk, turn: Turn, title: Callable[[str], str]) -> Reason:
    """Why a waiter that could start one day does not start now."""
    if excess := walk.excess(turn):
        return over_quota(excess)
    if walk.has_room(turn.subqueue):
        if walk.stops_short_of(turn.subqueue):
            return _not_tried(turn.subqueue.shape)
        for machine in _with_room(turn.subqueue.shape, walk.board.placer.fleet):
            if keeper := kept_for(machine, walk.reserved(turn).reservations):
                return busy(turn.subqueue.shape, title(keeper))
    return busy(turn.subqueue.shape)


def _not_tried(shape: Shape) -> Reason:
    tried = f"the first {DEPTH_PER_USER} different requests of each user, and {DEPTH:,} in all"
    return Reason(Code.BUSY, f"it needs {describe(shape)}, but the queue tries only {tried}.")


def _with_room(shape: Shape, fleet: Fleet) -> Iterator[Machine]:
    for group in shape.groups:
        for nodes in admitted(group, fleet.now().fitting(group.size)):
            yield from nodes.machines.values()


def kept_for(machine: Machine, reservations: list[Reservation]) -> str | None:
    """The first waiter for which part of a node is kept."""
    return next((one.turn.waiter.allocation for one in reservations if one.on(machine)), None)


def quota(excess: Excess) -> str:
    """Such as `the group vision's quota of 8 GPUs`."""
    scope, name = excess.quota.scope, excess.quota.name
    amount = plural(excess.limit, _UNITS[excess.field])
    return f"the quota of {amount} for {f'the {scope} {name}' if name else 'work of no user'}"


def over_quota(excess: Excess) -> Reason:
    needs = "" if excess.field == "jobs" else f", and it needs {excess.needed:g}"
    in_use = f"jobs that run and those ahead of it count for {excess.held:g}"
    return Reason(Code.QUOTA, f"it waits on {quota(excess)}: {in_use}{needs}.")


def beyond_quota(subqueue: Subqueue, standing: Standing) -> Reason:
    """The reason of a request that is larger than a whole quota."""
    excess = standing.beyond(subqueue.user, subqueue.need)
    assert excess is not None
    needs = plural(excess.needed, _UNITS[excess.field])
    problem = f"it needs {needs}, which is more than {quota(excess)}."
    return Reason(Code.QUOTA, f"{problem} Ask for less, or have an admin raise the quota.")


def preempted(claimant: str, user: str, ground: Ground) -> Reason:
    whose = f" of {user}" if user else ""
    return Reason(PREEMPTED, f"it was pre-empted for {claimant}{whose}, {_GROUNDS[ground]}")


def shrunk(slots: int, claimant: str, user: str, ground: Ground) -> Reason:
    whose = f" of {user}" if user else ""
    return Reason(
        RESIZED, f"it gave {plural(slots, 'slot')} to {claimant}{whose}, {_GROUNDS[ground]}"
    )


def resized(change: Change, fleet: Fleet) -> Reason:
    slots = change.grant.slots
    drained = fleet.draining(slots)
    why = {
        "room": "there is room",
        "quota": "a quota allows no more",
        "drain": f"{some(drained)} {'is' if len(drained) == 1 else 'are'} drained",
    }
    sizes = f"from {len(slots)} to {plural(change.size, 'process')}"
    return Reason(RESIZED, f"it goes {sizes}, since {why[change.ground]}")
