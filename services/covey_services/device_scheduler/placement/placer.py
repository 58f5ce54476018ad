"""Finds slots for all of a request, or for none of it."""

from collections.abc import Callable, Iterator
from itertools import accumulate
from operator import attrgetter

from covey_schemas.resources import Slot
from covey_services.device_scheduler.placement import gangs
from covey_services.device_scheduler.placement.assignment import assign
from covey_services.device_scheduler.placement.choosers import Choosers
from covey_services.device_scheduler.placement.fleet import Fleet, Machine, NodeGroup
from covey_services.device_scheduler.placement.policies import Policy
from covey_services.device_scheduler.placement.shapes import Free, Shape, SlotGroup, SlotSize, room

Rooms = dict[NodeGroup, int]
"""How many processes each machine of a group can take."""

Restriction = Callable[[NodeGroup], Iterator[tuple[Free, dict[str, Machine]]]]
"""Gives the part of a group that may be used, for each set of its machines."""

_ENDS = attrgetter("ends")
_TRIAL = "~trial"


def sizes_by_slot(shape: Shape) -> list[SlotSize]:
    """The size of each slot of a grant."""
    sizes = []
    for group in shape.groups:
        sizes += [group.size] * group.copies
    return sizes


def usable(group: SlotGroup, count: int) -> int:
    """How many of a group's slots go on a node with room for `count`."""
    if group.per_node:
        return group.per_node if count >= group.per_node else 0
    return min(count, group.copies)


def admitted(group: SlotGroup, rooms: Rooms) -> Rooms:
    """The part of `rooms` on the nodes that admit a group of slots."""
    if group.is_bound:
        return _split(rooms, lambda machine: 0 if machine.admits(group) else None)[0]
    if group.runtime is not None or group.capabilities or any(map(_ENDS, rooms)):
        return {nodes: count for nodes, count in rooms.items() if nodes.first.admits(group)}
    return rooms


def capacity(group: SlotGroup, rooms: Rooms) -> int:
    """How many of a group's slots fit, counting no further than it needs."""
    total = 0
    for nodes, count in rooms.items():
        total += usable(group, count) * len(nodes.machines)
        if total >= group.copies:
            break
    return total


class Placer:
    """Places requests on a fleet. It changes nothing."""

    def __init__(self, fleet: Fleet, policy: Policy, choosers: Choosers) -> None:
        self.fleet = fleet
        self.policy = policy
        self.choosers = choosers

    def could_ever(self, shape: Shape) -> bool:
        """Whether the request would fit if nothing else ran."""
        fleet = self.fleet
        for group in shape.groups:
            rooms = admitted(group, fleet.ever.fitting(group.size))
            if capacity(group, rooms) < group.copies:
                return False
        if len(shape.groups) == 1:
            return True
        return Placer(fleet.idle(), self.policy, {}).place(shape) is not None

    def has_room(self, shape: Shape) -> bool:
        """A quick test that passes whenever `place` could succeed."""
        node_groups = self.fleet.now()
        return all(capacity(d, node_groups.fitting(d.size)) >= d.copies for d in shape.groups)

    def place(self, shape: Shape, restriction: Restriction | None = None) -> list[Slot] | None:
        """Slots in the order of the groups, or None. Raises Rejected if a chooser fails."""
        if len(shape.groups) == 1:
            return self._place(shape.groups[0], shape.topology, restriction)
        placed: dict[int, list[Slot]] = {}
        try:
            for index, group in sorted(enumerate(shape.groups), key=lambda d: _hardest_first(d[1])):
                if (slots := self._place(group, shape.topology, restriction)) is None:
                    return None
                placed[index] = slots
                self.fleet.hold(_TRIAL, [group.size] * len(slots), slots, 1)
        finally:
            for index, slots in placed.items():
                self.fleet.hold(_TRIAL, [shape.groups[index].size] * len(slots), slots, -1)
        return [slot for index in sorted(placed) for slot in placed[index]]

    def _place(
        self, group: SlotGroup, topology: str, restriction: Restriction | None
    ) -> list[Slot] | None:
        size = group.size
        rooms = admitted(group, self.fleet.now().fitting(size))
        if restriction is not None:
            rooms = {
                nodes
                if (free, machines) == (nodes.free, nodes.machines)
                else NodeGroup(free, machines, nodes.ends): n
                for nodes in rooms
                for free, machines in restriction(nodes)
                if (n := room(free, size))
            }
        if capacity(group, rooms) < group.copies:
            return None
        if self.fleet.ending and not (group.nodes or group.racks or group.avoid):
            lasting = {nodes: n for nodes, n in rooms.items() if not nodes.ends}
            rooms = lasting if capacity(group, lasting) >= group.copies else rooms
        slots: list[Slot] = []
        tiers = self._tiers(group, rooms)
        if group.even and not group.per_node:
            group = _evened(group, tiers)
        for tier in tiers:
            for candidate in self._candidates(group, tier, group.copies - len(slots)):
                slots += assign(candidate, size, topology, self.choosers)
            if len(slots) == group.copies:
                break
        return slots

    def _tiers(self, group: SlotGroup, rooms: Rooms) -> list[Rooms]:
        """Named nodes, named racks, the default runtime, other runtimes, nodes to avoid."""
        mixed = group.runtime is None and len(self.fleet.runtimes) > 1
        if not (group.nodes or group.racks or group.avoid):
            if not mixed:
                return [rooms]
            default = {o: count for o, count in rooms.items() if not o.first.report.runtime}
            return [default, {o: count for o, count in rooms.items() if o not in default}]

        def tier(machine: Machine) -> int:
            if machine.name in group.avoid:
                return 4
            if machine.name in group.nodes:
                return 0
            if machine.in_racks(group.racks):
                return 1
            return 3 if mixed and machine.report.runtime else 2

        return _split(rooms, tier)

    def _candidates(self, group: SlotGroup, rooms: Rooms, count: int) -> list[gangs.Candidate]:
        """Room for as many of `count` processes as one tier holds."""
        whole = rooms if count == 1 else [o for o, n in rooms.items() if usable(group, n) >= count]
        if whole:
            nodes, hint = self.policy.choose(group.size, count, whole)
            machine = min(nodes.machines.values(), key=lambda machine: machine.order)
            return [gangs.Candidate(count, machine, nodes.free, hint)]
        candidates = [
            gangs.Candidate(fits, machine, nodes.free)
            for nodes, most in rooms.items()
            if (fits := usable(group, most))
            for machine in nodes.machines.values()
        ]
        if sum(candidate.room for candidate in candidates) > count:
            candidates = gangs.fewest(candidates, count)
        return sorted(candidates, key=lambda candidate: candidate.machine.order)


def _evened(group: SlotGroup, tiers: list[Rooms]) -> SlotGroup:
    """The group with equally many slots on each node, if the tiers that it needs allow that."""
    held = accumulate(capacity(group, tier) for tier in tiers)
    tiers = tiers[: next(n for n, total in enumerate(held, 1) if total >= group.copies)]
    most = min(group.copies, max(count for tier in tiers for count in tier.values()))
    splits = (group._replace(per_node=n) for n in range(most, 0, -1) if not group.copies % n)
    fitting = (one for one in splits if sum(capacity(one, tier) for tier in tiers) >= one.copies)
    # The most slots in the better tiers, and then the fewest nodes.
    return max(fitting, key=lambda one: [capacity(one, tier) for tier in tiers[:-1]], default=group)


def _hardest_first(group: SlotGroup) -> tuple[object, ...]:
    size = group.size
    devices = -size.gpus, not size.shares, -len(size.others)
    return not group.strict, devices, -size.cpus, -size.memory


def _split(rooms: Rooms, tier_of: Callable[[Machine], int | None]) -> list[Rooms]:
    """Sort machines into tiers, splitting their groups. Those of tier None are dropped."""
    tiers: list[Rooms] = [{} for _ in range(5)]
    for nodes, count in rooms.items():
        parts: dict[int, dict[str, Machine]] = {}
        for name, machine in nodes.machines.items():
            if (tier := tier_of(machine)) is not None:
                parts.setdefault(tier, {})[name] = machine
        for tier, machines in parts.items():
            whole = len(machines) == len(nodes.machines)
            tiers[tier][nodes if whole else NodeGroup(nodes.free, machines, nodes.ends)] = count
    return tiers
