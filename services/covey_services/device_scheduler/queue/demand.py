"""Which nodes waiting work would use if they were there. It is tried with the real placer."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from copy import copy
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from covey_schemas import capabilities
from covey_schemas.errors import Code
from covey_schemas.nodes import Device, NodeJoined
from covey_schemas.resources import GPU, Slot
from covey_schemas.supply import Offer
from covey_services.device_scheduler.placement.fleet import Fleet
from covey_services.device_scheduler.placement.placer import Placer, usable
from covey_services.device_scheduler.placement.policies import POLICIES
from covey_services.device_scheduler.placement.shapes import Shape, room
from covey_services.device_scheduler.queue import amounts, order
from covey_services.device_scheduler.queue.board import Board
from covey_services.device_scheduler.queue.grants import Grant, Grants
from covey_services.device_scheduler.queue.order import Turn
from covey_services.device_scheduler.queue.reservation import Reserved, reserve
from covey_services.device_scheduler.queue.standing import Standing
from covey_services.device_scheduler.queue.waiting import CLAIMING, Subqueue
from covey_services.device_scheduler.queue.walk import MOST_RESERVATIONS, Walk

MOST_TURNS = 10_000
_ANY_MEMORY = 2**40
_UNNAMED = "~"


class Outcome(NamedTuple):
    """The nodes that a waiter would get. With none, a `quota` stops it, or else they lack."""

    nodes: frozenset[str] = frozenset()
    quota: bool = False


class _Pool:
    """Nodes of one offer that are on their way, or else that could be started."""

    def __init__(self, offer: Offer, names: list[str], coming: bool) -> None:
        self.offer, self.names, self.coming = offer, names, coming


class Trial:
    """Serves waiters in their turn on a copy of the fleet, which it adds to as little as it can."""

    def __init__(self, board: Board, offers: list[Offer]) -> None:
        self._board, self._fleet = board, board.placer.fleet.idle()
        self._fleet.age(board.now)
        self._placer = Placer(self._fleet, POLICIES["best-fit"](), {})
        self._grants, self._standing = Grants(self._fleet), Standing({}, board.standing.quotas)
        for grant in board.grants.all.values():
            self._hold(grant)
        self._walk = Walk(replace(board, standing=self._standing))
        self._pools: list[_Pool] = []
        known = set(self._fleet.machines)
        for index, offer in enumerate(offers):
            coming = sorted(set(offer.nodes) - known)
            known.update(coming)
            self._pools.append(_Pool(offer, coming, True))
            new = [f"{_UNNAMED}{index}-{number}" for number in range(offer.room)]
            self._pools.append(_Pool(offer, new, False))
        self._failed: dict[Subqueue, Outcome] = {}
        self._kept = 0
        self.added: dict[str, Offer] = {}
        self.needed: set[str] = set()

    def starts(self) -> Counter[str]:
        """How many nodes of each kind must be started, for those served so far."""
        return Counter(offer.kind for name, offer in self.added.items() if is_new(name))

    def serve_all(self, more: Mapping[str, int]) -> Iterator[tuple[str, Outcome]]:
        """Each waiter's outcome. An array's stand for so many `more`, which queue last."""
        repeated: list[Turn] = []
        for turn in islice(self._turns(), MOST_TURNS):
            name = turn.waiter.allocation
            repeated += [turn] * min(more.get(name, 0), MOST_TURNS - len(repeated))
            yield name, self._serve(turn)
        for turn in repeated:
            self._serve(turn)

    def _turns(self) -> Iterator[Turn]:
        yield from order.everyone(self._board)
        misfits = (
            one for one in self._board.queue.subqueues.values() if one.verdict == Code.NO_FIT
        )
        turns = (order.last(waiter, one) for one in misfits for waiter in one.waiters[:MOST_TURNS])
        yield from sorted(turns, key=lambda turn: turn.waiter)

    def _serve(self, turn: Turn) -> Outcome:
        subqueue, walk = turn.subqueue, self._walk
        if known := self._failed.get(subqueue):
            return known
        is_queued = not subqueue.verdict
        excess = walk.excess(turn) if is_queued else None
        if not excess and turn.rank != CLAIMING:
            taken: dict[str, _Pool] = {}
            slots = self._place(subqueue.shape, walk.reserved(turn), taken)
            sized = copy(subqueue)
            if slots:
                sized.need = amounts.granted(subqueue.shape, slots)
                excess = walk.excess(turn._replace(subqueue=sized))
            used = frozenset(slot.node for slot in slots or () if not excess)
            self._keep(taken, used)
            if slots and used:
                name, now = f"{_UNNAMED}{len(self._grants.all)}", self._board.now
                self._hold(Grant(name, None, sized.user, sized.shape, slots, sized.need, now))
                return Outcome(used)
        if is_queued:
            walk.pass_over(turn, excess)
            if not excess:
                self._keep_reserved(turn)
        self._failed[subqueue] = Outcome(quota=bool(excess))
        return self._failed[subqueue]

    def _hold(self, grant: Grant) -> None:
        self._grants.add(grant)
        self._standing.hold(grant, 1)

    def _place(
        self, shape: Shape, reserved: Reserved, taken: dict[str, _Pool]
    ) -> list[Slot] | None:
        """Add one node at a time until the shape fits, and note each in `taken`."""

        def attempt() -> list[Slot] | None:
            restriction = reserved if reserved.reservations else None
            return self._placer.place(shape, restriction) if self._placer.has_room(shape) else None

        if slots := attempt():
            return slots
        now, is_for_gpus = self._board.now, any(g.size.gpus or g.size.shares for g in shape.groups)
        counts = {p: nodes_for(shape, p.offer, now, p.names[-1]) for p in self._pools if p.names}

        def cost(pool: _Pool) -> tuple[float, ...]:
            offer = pool.offer
            wasted = offer.gpus * (not is_for_gpus)
            return not pool.coming, wasted, bool(offer.problem), counts[pool], offer.gpus

        for pool in sorted(counts, key=cost):
            for _ in range(min(counts[pool], len(pool.names))):
                taken[name := pool.names.pop()] = pool
                _add(self._fleet, name, pool.offer, now)
                if slots := attempt():
                    return slots
        return None

    def _keep(self, taken: dict[str, _Pool], used: frozenset[str]) -> None:
        self.needed |= used
        for name, pool in taken.items():
            if name in used:
                self.added[name] = pool.offer
            else:
                self._fleet.describe(self._fleet.machines[name].report, "lost")
                self._fleet.remove(name)
                pool.names.append(name)

    def _keep_reserved(self, turn: Turn) -> None:
        """Were the idle part of a gang's nodes ended, the gang would never get them all."""
        if self._kept < MOST_RESERVATIONS:
            self._kept += 1
            kept = reserve(self._board, turn, Reserved(()))
            machines = self._board.placer.fleet.machines.values()
            self.needed.update(machine.name for machine in machines if kept.on(machine))


def is_new(name: str) -> bool:
    """Whether a trial's node has yet to be started."""
    return name.startswith(_UNNAMED)


def nodes_for(shape: Shape, offer: Offer, now: float, name: str = _UNNAMED) -> int:
    """The most nodes of a kind that a shape could use. 0 if none of its slots fits one."""
    fleet = Fleet()
    fleet.age(now)
    _add(fleet, name, offer, now)
    machine = fleet.machines[name]
    fits = ((g, usable(g, room(machine.total, g.size))) for g in shape.groups if machine.admits(g))
    return sum(math.ceil(group.copies / count) for group, count in fits if count)


def _add(fleet: Fleet, name: str, offer: Offer, now: float) -> None:
    devices = [Device(GPU, str(n), offer.gpu_model, offer.gpu_memory) for n in range(offer.gpus)]
    devices += [Device(kind, str(n)) for kind, count in offer.devices.items() for n in range(count)]
    report = NodeJoined(
        name,
        offer.cpus,
        _ANY_MEMORY if offer.memory is None else offer.memory,
        offer.rack,
        offer.runtime,
        devices,
        capabilities=list(capabilities.ALL) if offer.capabilities is None else offer.capabilities,
    )
    fleet.describe(report, None, math.inf if offer.life is None else now + offer.life)
