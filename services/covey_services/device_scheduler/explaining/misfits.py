"""Why no present nodes could ever hold a request."""

import math

from covey_schemas.capabilities import ENGINE_TITLES
from covey_schemas.lifetimes import SPARE_SECONDS
from covey_schemas.units import format_duration, plural
from covey_schemas.validation import nearest
from covey_services.device_scheduler.explaining.needs import (
    ONE_INSTANCE,
    describe,
    describe_gpus,
    only_with_mig,
    some,
    too_little,
)
from covey_services.device_scheduler.placement import shapes
from covey_services.device_scheduler.placement.fleet import Fleet, Machine, NodeGroup
from covey_services.device_scheduler.placement.placer import admitted, capacity, usable
from covey_services.device_scheduler.placement.shapes import Free, Shape, SlotGroup


def no_fit(shape: Shape, fleet: Fleet) -> tuple[str, str]:
    """Why no present nodes could ever hold a request, and the remedy."""
    present = [machine for machine in fleet.machines.values() if machine.closed != "lost"]
    if not present:
        return "the cluster has no node.", "Start one with `covey node`."
    for group in shape.groups:
        fitting = fleet.ever.fitting(group.size)
        if capacity(group, admitted(group, fitting)) >= group.copies:
            continue
        brief = group._replace(lasts=-math.inf)
        rooms = admitted(brief, fitting)
        if (fits := capacity(brief, rooms)) >= group.copies:
            return _ending(group, rooms)
        curable = _closed(brief, fits, fleet) or _outdated(brief, fleet)
        return curable or _too_small(brief, fits, present)
    problem = f"it needs {describe(shape)}. Each part fits the cluster, but not all at once."
    return problem, "Ask for less, or add a node."


def _ending(group: SlotGroup, rooms: dict[NodeGroup, int]) -> tuple[str, str]:
    """The problem and remedy when the slots would fit, but for nodes that end too soon."""
    names = {name for nodes in rooms if not nodes.first.admits(group) for name in nodes.machines}
    span, verb = format_duration(group.lasts + SPARE_SECONDS), "end" + "s" * (len(names) == 1)
    problem = f"it needs nodes for {span}, and {some(names)} {verb} sooner."
    return problem, "Give a shorter --time-limit or --grace, or add a node."


def _closed(group: SlotGroup, fits: int, fleet: Fleet) -> tuple[str, str] | None:
    """The problem and remedy if the slots would fit with the lost and draining nodes."""
    rooms = {
        machine: usable(group, shapes.room(machine.total, group.size))
        for machine in fleet.machines.values()
        if machine.closed in ("lost", "draining") and machine.admits(group)
    }
    if fits + sum(rooms.values()) < group.copies:
        return None
    machine = max(rooms, key=lambda machine: (rooms[machine] > 0, machine.closed == "draining"))
    problem = f"it needs {describe(Shape((group,)))}, and {machine.name} is {machine.closed}"
    problem += f" ({machine.note})." if machine.note else "."
    is_drained = machine.closed == "draining" and not machine.report.leaving
    cure = f"Run `covey resume {machine.name}`" if is_drained else "Start it again"
    return problem, f"{cure}, or add a node."


def _outdated(group: SlotGroup, fleet: Fleet) -> tuple[str, str] | None:
    """The problem and remedy if a node is ruled out only by its release or its engines."""
    plain = group._replace(capabilities=())
    for machine in fleet.machines.values():
        fits = machine.admits(plain) and shapes.room(machine.total, plain.size)
        if fits and machine.closed != "lost" and (lacking := machine.lacks(group)):
            if engine := ENGINE_TITLES.get(lacking[0]):
                problem = f"its image needs {engine}, which {machine.name} lacks."
                remedy = "Put it on that node's PATH, and then stop and start the node."
                of_root = "podman does not run root's jobs. Otherwise: " * ("podman" in engine)
                return problem, of_root + remedy
            problem = f"the covey on {machine.name} lacks the capability {lacking[0]}."
            return problem, "Upgrade it there, and run `covey restart`."
    return None


def _too_small(group: SlotGroup, fits: int, present: list[Machine]) -> tuple[str, str]:
    size, copies = group.size, group.per_node or 1
    allowed = [machine for machine in present if machine.admits(group)]
    if not allowed:
        if not any(machine.admits(group._replace(strict=False)) for machine in present):
            known = some({machine.report.runtime or "default" for machine in present})
            return f"no node has the runtime {group.runtime}.", f"Use one of: {known}."
        problem = f"it must run in {some({*group.nodes, *group.racks})}, and no node is there."
        return problem, "Drop --strict, or see `covey nodes`."
    drained = (machine for machine in allowed if machine.closed == "draining")
    fits += sum(usable(group, shapes.room(machine.total, size)) for machine in drained)
    if fits:
        where = "the nodes that --strict allows hold" if group.strict else "the whole cluster holds"
        problem = f"it needs {describe(Shape((group,)))}, and {where} {fits} of them."
        return problem, f"Use -n {fits}, ask for less for each, or add a node."
    for machine in allowed:
        if only_with_mig(machine.total, size, copies):
            problem = (
                f"each process needs {describe_gpus(size, 1)}, {machine.name} has that many only as"
            )
            remedy = "Use --gpus 1 with a larger -n, or add a node with whole cards."
            return f"{problem} MIG instances, and {ONE_INSTANCE}.", remedy
    by_total: dict[Free, list[Machine]] = {}
    with_gpus = [one for one in allowed if one.total.gpus or one.withheld]
    for machine in ((size.gpus or size.shares) and with_gpus) or allowed:
        by_total.setdefault(machine.total, []).append(machine)
    machine, amounts = min(
        ((alike[0], list(too_little(total, size, copies))) for total, alike in by_total.items()),
        key=lambda pair: (len(pair[1]), -pair[1][0].quantity),
    )
    amount = amounts[0]
    who = "each process needs" if copies == 1 else f"{copies} processes on one node need"
    problem = f"{who} {amount.wanted}, and the largest node ({machine.name}) has {amount.had}."
    if machine.withheld and amount.flag in ("--gpus", "--device"):
        withheld = plural(len(machine.withheld), "device")
        return f"{problem} It withholds {withheld}.", "`covey devices` says why."
    have = int(amount.quantity)
    if amount.flag == "--gpus" and copies == 1 and have and size.gpus % have == 0:
        replicas = group.copies * size.gpus // have
        part = size._replace(gpus=have)
        if sum(shapes.gpu_room(machine.total.gpus, part) for machine in allowed) >= replicas:
            return problem, f"Use --gpus {have} with -n {replicas}, or add a node."
    if amount.flag == "--gpu-model":
        models = {gpu.model for total in by_total for gpu in total.gpus if gpu.model}
        return problem, f"Change --gpu-model, or add a node. Models: {some(models) or 'none'}."
    if amount.flag == "--gpu-memory" and not have:
        return problem, "Use --gpus instead, or give the GPUs' memory in a device file."
    kinds = {kind for one in allowed for kind, _ in one.total.others}
    if unknown := [kind for kind, _ in size.others if kind not in kinds]:
        return f"no node has a device of type {unknown[0]}.", nearest(unknown[0], kinds)
    flag = "--per-node" if copies > 1 and amount.flag != "--gpu-memory" else amount.flag
    return problem, f"Lower {flag}, or add a node."
