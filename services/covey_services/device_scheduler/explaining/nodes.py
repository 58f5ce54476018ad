"""What keeps a request off each node, and who holds what it needs."""

from collections.abc import Callable
from functools import cache, lru_cache

from covey_schemas.allocations import Shortfall
from covey_schemas.capabilities import ENGINE_TITLES
from covey_schemas.resources import GPU
from covey_schemas.units import format_duration, plural
from covey_services.device_scheduler.explaining.needs import Amount, too_little
from covey_services.device_scheduler.explaining.reasons import kept_for
from covey_services.device_scheduler.placement import shapes
from covey_services.device_scheduler.placement.fleet import Fleet, Machine
from covey_services.device_scheduler.placement.placer import usable
from covey_services.device_scheduler.placement.shapes import Free, Shape, SlotGroup, SlotSize
from covey_services.device_scheduler.queue.grants import Grant, Grants
from covey_services.device_scheduler.queue.reservation import Reserved

_GROUPS_SHOWN = 10
_NODES_SHOWN = 4
_CLOSED = {
    "lost": "lost",
    "draining": "draining; `covey resume` ends that",
    "settling": "still stopping processes from before it was lost",
}


def shortfalls(
    shape: Shape, fleet: Fleet, reserved: Reserved, title: Callable[[str], str]
) -> list[Shortfall]:
    """Nodes grouped by what keeps the request off them."""
    fleet.now()
    alike_nodes: dict[str, list[str]] = {}
    for machine in sorted(_concerned(shape, fleet), key=lambda machine: machine.name):
        problems = [_problem(machine, group, reserved, title) for group in shape.groups]
        alike_nodes.setdefault("; ".join(dict.fromkeys(problems)), []).append(machine.name)
    ordered = sorted(alike_nodes.items(), key=lambda entry: -len(entry[1]))
    if rest := [name for _, names in ordered[_GROUPS_SHOWN:] for name in names]:
        ordered[_GROUPS_SHOWN:] = [("various other shortfalls", rest)]
    return [Shortfall(names[:_NODES_SHOWN], len(names), problem) for problem, names in ordered]


def _concerned(shape: Shape, fleet: Fleet) -> list[Machine]:
    """Lost nodes, and for GPU work those without GPUs, count only if there are no others."""
    machines = list(fleet.machines.values())
    if all(group.size.gpus or group.size.shares for group in shape.groups):
        with_gpus = [m for m in machines if any(d.type == GPU for d in m.report.devices)]
        machines = with_gpus or machines
    return [machine for machine in machines if machine.closed != "lost"] or machines


@lru_cache(maxsize=1024)
def _lacking(free: Free, size: SlotSize, copies: int) -> list[Amount]:
    """Most nodes are like many others."""
    return list(too_little(free, size, copies))


def _problem(
    machine: Machine, group: SlotGroup, reserved: Reserved, title: Callable[[str], str]
) -> str:
    size, copies = group.size, group.per_node or 1
    if lacking := machine.lacks(group):
        if engine := ENGINE_TITLES.get(lacking[0]):
            return f"the image needs {engine}, which it lacks"
        return f"its covey lacks the capability {lacking[0]}; upgrade it"
    if group.avoiding and machine.name in group.avoid and not machine.closed:
        return "avoided for now, since its command has failed here"
    if machine.closes - group.lasts <= machine.time:
        left = format_duration(max(0, machine.ends - machine.time))
        return f"ends in {left}, which is too soon for its time limit and grace"
    if not machine.admits(group._replace(avoiding=False) if group.avoiding else group):
        return "not the runtime, node or rack that was asked for"
    if amounts := _lacking(machine.total, size, copies):
        withheld = f" ({len(machine.withheld)} withheld)" if machine.withheld else ""
        parts = (f"needs {a.wanted}, has {a.had} in all: {a.short} short" for a in amounts)
        return f"too small: {'; '.join(parts)}{withheld}"
    if machine.closed:
        return _CLOSED[machine.closed] + (f" ({machine.note})" if machine.note else "")
    if amounts := _lacking(machine.free, size, copies):
        parts = (f"needs {a.wanted}, {a.had} free: {a.short} short" for a in amounts)
        return f"busy: {'; '.join(parts)}"
    free = reserved.spare(machine, machine.free)
    if shapes.room(free, size) < copies and (name := kept_for(machine, reserved.reservations)):
        return f"has room, which is held for {title(name)}"
    fits = group.per_node or min(shapes.room(free, size), group.copies)
    return f"has room for {fits} of the {plural(group.copies, 'process')}"


def holders(shape: Shape, fleet: Fleet, grants: Grants) -> list[Grant]:
    """Those that hold some of what the request lacks, on a node where it could run."""

    @cache
    def lacked(total: Free, free: Free, group: SlotGroup) -> frozenset[str]:
        most = usable(group, shapes.room(total, group.size))
        return frozenset(one.flag for one in (too_little(free, group.size, most) if most else ()))

    found: dict[str, Grant] = {}
    for machine in fleet.machines.values():
        for group in shape.groups:
            is_open = not machine.closed and machine.admits(group)
            if flags := is_open and lacked(machine.total, machine.free, group):
                for name in machine.holders:
                    if _takes((grant := grants.all[name]).shape, flags):
                        found[name] = grant
    return list(found.values())


def _takes(shape: Shape, flags: frozenset[str]) -> bool:
    for group in shape.groups:
        size = group.size
        if "--cpus" in flags or ("--gpus" in flags and (size.gpus or size.shares)):
            return True
        if ("--memory" in flags and size.memory) or ("--device" in flags and size.others):
            return True
    return False
