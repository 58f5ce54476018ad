"""The nodes as placement sees them, grouped by what they have free.

All of it derives from the scheduler's state. Nodes in one group are interchangeable, so the cost of
a placement follows the number of groups that fit, not the number of nodes.
"""

import itertools
import math
from collections import Counter, OrderedDict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import TypeVar

from msgspec import structs

from covey_schemas.lifetimes import SPARE_SECONDS
from covey_schemas.nodes import Device, NodeJoined
from covey_schemas.resources import GPU, Slot
from covey_schemas.units import mebibytes
from covey_services.device_scheduler.placement import cards, shapes
from covey_services.device_scheduler.placement.shapes import WHOLE, Free, Gpu, SlotGroup, SlotSize

Key = TypeVar("Key")

_MOST_SIZES = 2048


class Machine:
    """One node and what is held on it."""

    def __init__(self, report: NodeJoined, order: int) -> None:
        self.name = report.node
        self.order = order
        self.report = report
        self.closed: str | None = None
        """`lost`, `draining` or `settling`, if it can be given nothing now."""
        self.note: str | None = None
        """The reason that was given for a drain."""
        self.ends = self.closes = math.inf
        """When it ends, on the steady clock, and by when its work must."""
        self.time = 0.0
        """The time now, if it ends."""
        self.withheld: dict[tuple[str, str], str] = {}
        self.usable: list[tuple[Device, Gpu]] = []
        """Each device that may be assigned, and how it looks when whole."""
        self.total = self.free = Free(0, 0)
        self.cpus_used = self.memory_used = 0
        self.used: dict[tuple[str, str], int] = {}
        self.holders: dict[str, int] = {}
        """How many slots each allocation has here."""

    @property
    def is_out(self) -> bool:
        """Whether it would get no work even if nothing ran."""
        return self.closed in ("lost", "draining")

    def is_as_before(self, report: NodeJoined, closed: str | None, ends: float) -> bool:
        """Whether news of a node that stays in use is only of what runs there."""
        steady = not (self.is_out or self.withheld) and closed in (None, "settling")
        same = structs.replace(report, processes=self.report.processes) == self.report
        return steady and same and ends == self.ends

    def copy(self) -> "Machine":
        """One on which to try things out."""
        machine = Machine.__new__(Machine)
        machine.__dict__ = vars(self) | {"used": dict(self.used), "holders": dict(self.holders)}
        return machine

    def describe(self, report: NodeJoined, withheld: dict[tuple[str, str], str]) -> None:
        """Take a new report."""
        self.report, self.withheld = report, withheld
        self.usable = [
            (device, _whole(device))
            for device in {(device.type, device.id): device for device in report.devices}.values()
            if (device.type, device.id) not in withheld
        ]
        self.total = self._left(0, 0, {})

    def take(self, size: SlotSize, slot: Slot, sign: int) -> None:
        """Count a slot as used, or with a `sign` of -1 as given back."""
        self.cpus_used += sign * size.cpus
        self.memory_used += sign * size.memory
        for device in slot.devices:
            _add(self.used, (device.type, device.id), sign * round(device.share * WHOLE))

    def left(self) -> Free:
        """What is not used."""
        return self._left(self.cpus_used, self.memory_used, self.used)

    def _left(self, cpus: int, memory: int, used: dict[tuple[str, str], int]) -> Free:
        gpus = []
        others: dict[str, int] = {}
        for device, whole in self.usable:
            taken = used.get((device.type, device.id), 0)
            if device.type != GPU:
                others[device.type] = others.get(device.type, 0) + (not taken)
            elif taken < WHOLE:
                gpus.append(
                    Gpu(WHOLE - taken, whole.model, whole.memory, whole.mig) if taken else whole
                )
        return Free(
            max(0, shapes.units(self.report.cpus) - cpus),
            max(0, mebibytes(self.report.memory) - memory),
            tuple(sorted(gpus)),
            tuple(sorted(others.items())),
        )

    def in_racks(self, racks: Iterable[str]) -> bool:
        """Whether its rack is one of these. A final `*` matches any ending."""
        own = self.report.rack or ""
        return any(own.startswith(rack[:-1]) if rack[-1:] == "*" else own == rack for rack in racks)

    def lacks(self, group: SlotGroup) -> list[str]:
        """The capabilities that some slots need, and that this node's release does not have."""
        return [name for name in group.capabilities if name not in self.report.capabilities]

    def admits(self, group: SlotGroup) -> bool:
        """Whether the slots' runtime, capabilities, length and locations allow this node."""
        if self.closes - group.lasts <= self.time:
            return False
        if group.avoiding and self.name in group.avoid:
            return False
        if group.capabilities and self.lacks(group):
            return False
        if group.runtime is not None and group.runtime != (self.report.runtime or "default"):
            return False
        return not group.strict or self.name in group.nodes or self.in_racks(group.racks)


@dataclass(eq=False, slots=True)
class NodeGroup:
    """Machines with the same size, runtime, end and capabilities, that each have `free` to give."""

    free: Free
    machines: dict[str, Machine]
    ends: bool = False

    @property
    def first(self) -> Machine:
        """Any one of its machines."""
        return next(iter(self.machines.values()))


class NodeGroups:
    """Machines in groups, with a memory of which groups each size of slot fits."""

    def __init__(self) -> None:
        self._groups: dict[object, NodeGroup] = {}
        self._keys: dict[str, object] = {}
        self._created: list[NodeGroup] = []
        self._fitting: dict[SlotSize, tuple[int, dict[NodeGroup, int]]] = {}
        self._fitters: dict[NodeGroup, list[dict[NodeGroup, int]]] = {}

    def file(self, machine: Machine, free: Free | None) -> None:
        """Move a machine to the group of `free`, or out of all."""
        report = machine.report
        key = free and (free, machine.total, report.runtime, machine.ends, *report.capabilities)
        if (before := self._keys.get(machine.name)) == key:
            return
        if before is not None:
            nodes = self._groups[before]
            del nodes.machines[machine.name]
            if not nodes.machines:
                del self._groups[before]
                for fitting in self._fitters.pop(nodes, ()):
                    del fitting[nodes]
        self._keys[machine.name] = key
        if free is not None:
            if (joined := self._groups.get(key)) is None:
                if len(self._created) > 8 * len(self._groups) + 4096:
                    self._forget()
                joined = self._groups[key] = NodeGroup(free, {}, machine.ends < math.inf)
                self._created.append(joined)
            joined.machines[machine.name] = machine

    def _forget(self) -> None:
        self._created, self._fitting, self._fitters = list(self._groups.values()), {}, {}

    def fitting(self, size: SlotSize) -> dict[NodeGroup, int]:
        """The groups with room for `size`, and how many times it fits each of their machines."""
        if size not in self._fitting and len(self._fitting) >= _MOST_SIZES:
            self._forget()
        seen, fitting = self._fitting.get(size) or (0, {})
        for nodes in self._created[seen:]:
            if nodes.machines and (count := shapes.room(nodes.free, size)):
                fitting[nodes] = count
                self._fitters.setdefault(nodes, []).append(fitting)
        self._fitting[size] = len(self._created), fitting
        return fitting


class Fleet:
    """Every machine. `now` groups them by what is free, and `ever` as if nothing ran."""

    def __init__(self) -> None:
        self.machines: dict[str, Machine] = {}
        self._orders = itertools.count()
        self._now = NodeGroups()
        self.ever = NodeGroups()
        """Lost and draining nodes are left out."""
        self._stale: dict[str, Machine] = {}
        self._changes: OrderedDict[str, int] = OrderedDict()
        """The number of each node's latest change, in order."""
        self._change = 0
        self._reporters: dict[str, dict[str, None]] = {}
        self._owners: dict[str, str] = {}
        self.runtimes: Counter[str | None] = Counter()
        self.ending: dict[str, Machine] = {}
        """The present nodes that know when they will end."""
        self.time = 0.0

    def age(self, now: float) -> None:
        """Set the time by which it is judged what those have left."""
        self.time = now
        for machine in self.ending.values():
            machine.time = now

    def telling(self, groups: tuple[SlotGroup, ...]) -> tuple[SlotGroup, ...]:
        """A key that is equal for slots which fit alike here. Mostly their length is no part."""
        return groups if self.ending else tuple([group._replace(lasts=0) for group in groups])

    def now(self) -> NodeGroups:
        """The nodes by what is free."""
        # Regrouping waits until it is needed, which in a replay is never.
        if self._stale:
            stale, self._stale = self._stale, {}
            for machine in stale.values():
                machine.free = machine.left()
                self._file(machine, None if machine.closed else machine.free)
        return self._now

    def _file(self, machine: Machine, free: Free | None) -> None:
        self._now.file(machine, free)
        self._changes[machine.name] = self._change = self._change + 1
        self._changes.move_to_end(machine.name)

    def changes_since(self, seen: int) -> tuple[list[str], int]:
        """The nodes that have changed or gone since change `seen`, and the latest's number."""
        self.now()
        latest = itertools.takewhile(lambda one: one[1] > seen, reversed(self._changes.items()))
        return [name for name, _ in latest], self._change

    def copy(self) -> "Fleet":
        """The same nodes and holdings, with none still settling, to try placements on."""
        self.now()
        fleet = Fleet()
        fleet.time, fleet.runtimes, fleet._owners = self.time, self.runtimes, dict(self._owners)
        fleet._reporters = self._reporters
        for name, machine in self.machines.items():
            machine = fleet.machines[name] = machine.copy()
            machine.closed = machine.closed if machine.is_out else None
            fleet._now.file(machine, None if machine.closed else machine.free)
        fleet.ending = {name: fleet.machines[name] for name in self.ending}
        return fleet

    def idle(self) -> "Fleet":
        """The same nodes, with nothing held and none still settling."""
        idle = Fleet()
        idle.age(self.time)
        for machine in self.machines.values():
            closed = None if machine.closed == "settling" else machine.closed
            idle.describe(machine.report, closed, machine.ends)
        return idle

    def describe(self, report: NodeJoined, closed: str | None, ends: float = math.inf) -> bool:
        """Take a node's latest report and standing. Whether that can change what could ever fit."""
        machine = self.machines.get(report.node)
        if machine is not None and machine.is_as_before(report, closed, ends):
            machine.report, machine.closed = report, closed
            self._stale[machine.name] = machine
            return False
        if machine is None:
            machine = self.machines[report.node] = Machine(report, next(self._orders))
        else:
            self.runtimes -= Counter([machine.report.runtime])
        self.runtimes[report.runtime] += 1
        machine.report, machine.closed = report, closed
        machine.ends, machine.closes, machine.time = ends, ends - SPARE_SECONDS, self.time
        self.ending.pop(machine.name, None)
        if ends < math.inf:
            self.ending[machine.name] = machine
        self._refresh(machine)
        return True

    def draining(self, slots: Iterable[Slot]) -> set[str]:
        """The drained nodes among those of the slots."""
        return {slot.node for slot in slots if self.machines[slot.node].closed == "draining"}

    def remove(self, name: str) -> None:
        """Forget a lost node that holds nothing."""
        machine = self.machines.pop(name)
        self.runtimes -= Counter([machine.report.runtime])
        self._stale.pop(name, None)
        self._file(machine, None)
        self._owners = {uuid: owner for uuid, owner in self._owners.items() if owner != name}
        for reporters in self._reporters.values():
            reporters.pop(name, None)

    def _refresh(self, machine: Machine) -> None:
        withheld = {}
        rivals: dict[str, None] = {}
        for device in machine.report.devices:
            reason = device.withheld
            if device.uuid is not None:
                owner = self._owner(device.uuid, machine)
                rivals |= self._reporters[device.uuid]
                if owner != machine.name:
                    reason = f"node {owner} on the same machine offers it"
            if reason:
                withheld[device.type, device.id] = reason
        machine.describe(machine.report, withheld)
        self._stale[machine.name] = machine
        self.ever.file(machine, None if machine.is_out else machine.total)
        if machine.closed == "lost" and not machine.holders:
            for name in rivals:
                if self.machines[name].closed != "lost":
                    self._refresh(self.machines[name])

    def _owner(self, uuid: str, claimant: Machine) -> str:
        """The first node to report a device keeps it while it is there, or holds anything."""
        self._reporters.setdefault(uuid, {})[claimant.name] = None
        owner = self.machines[self._owners.setdefault(uuid, claimant.name)]
        reports = owner.closed != "lost" and any(d.uuid == uuid for d in owner.report.devices)
        if not (reports or owner.holders):
            self._owners[uuid] = claimant.name
        return self._owners[uuid]

    def hold(
        self, allocation: str, sizes: Iterable[SlotSize], slots: list[Slot], sign: int
    ) -> None:
        """Take these slots, or with a `sign` of -1 give them back."""
        for size, slot in zip(sizes, slots, strict=True):
            if (machine := self.machines.get(slot.node)) is None:
                continue
            machine.take(size, slot, sign)
            _add(machine.holders, allocation, sign)
            self._stale[slot.node] = machine
            if machine.closed == "lost" and not machine.holders:
                self._refresh(machine)


@lru_cache(maxsize=4096)
def _whole(device: Device) -> Gpu:
    memory, mig = cards.nominal_memory(device), cards.is_mig_instance(device)
    return Gpu(WHOLE, device.model or "", memory, mig)


def _add(counts: dict[Key, int], key: Key, amount: int) -> None:
    if total := counts.get(key, 0) + amount:
        counts[key] = total
    else:
        counts.pop(key, None)
