"""Says why a request waits, in numbers, and what would help."""

from collections.abc import Iterator
from typing import NamedTuple

from covey_schemas.allocations import Shortfall
from covey_schemas.base import Reason
from covey_schemas.errors import Code
from covey_schemas.units import format_memory, plural
from covey_services.device_scheduler.fleet import Fleet, Machine
from covey_services.device_scheduler.needs import WHOLE, Ask, Demand, Free, Need, gpu_room, room
from covey_services.device_scheduler.placement import admitted, capacity
from covey_services.device_scheduler.reservation import Reservation

_GROUPS_SHOWN = 10
_NODES_SHOWN = 4
_CLOSED = {
    "lost": "lost",
    "draining": "draining; `covey resume` ends that",
    "settling": "still stopping processes from before it was lost",
}


class Amount(NamedTuple):
    """One resource of which a node has too little."""

    flag: str
    wanted: str
    had: str
    short: str
    quantity: float


def describe(ask: Ask) -> str:
    """All that a request needs, as a phrase."""
    return "; ".join(
        f"{plural(demand.copies, 'process')} with {_describe_need(demand.need)}"
        + (" each" if demand.copies > 1 else "")
        + (f", {demand.per_node} on each node" if demand.per_node else "")
        for demand in ask.demands
    )


def _describe_need(need: Need) -> str:
    parts = [_gpus(need, 1)] if need.gpus or need.shares else []
    parts += [plural(count, kind) for kind, count in need.others]
    parts.append(plural(need.cpus / WHOLE, "CPU"))
    if need.memory:
        parts.append(format_memory(need.memory))
    return " and ".join(filter(None, (", ".join(parts[:-1]), parts[-1])))


def _gpus(need: Need, copies: int) -> str:
    kind = f"{' or '.join(need.models)} GPU" if need.models else "GPU"
    memory = format_memory(need.gpu_memory)
    if need.gpus:
        return plural(need.gpus * copies, kind) + (f" of {memory}" if need.gpu_memory else "")
    sizes = [f"{need.fraction / WHOLE:.3g}"] * bool(need.fraction) + [memory] * bool(
        need.gpu_memory
    )
    return f"{copies} times " * (copies > 1) + f"{' and '.join(sizes)} of one {kind}"


def _short(free: Free, need: Need, copies: int) -> Iterator[Amount]:
    """Each resource of which `free` has too little for `copies` processes."""
    if (need.gpus or need.shares) and gpu_room(free.gpus, need) < copies:
        suitable = [gpu for gpu in free.gpus if need.takes(gpu)]
        flag = "--gpus"
        if free.gpus and not suitable:
            flag = "--gpu-model" if need.models else "--gpu-memory"
        if need.gpus:
            have: float = sum(gpu.free == WHOLE for gpu in suitable)
            had, lacking = f"{have:g}", need.gpus * copies - have
        else:
            have = max((gpu.free for gpu in suitable), default=0) / WHOLE
            had = f"{have:.3g} of one" if have else "0"
            wanted = min((need.takes(gpu) for gpu in suitable), default=need.fraction or WHOLE)
            lacking = max(
                wanted * copies - sum(gpu.free for gpu in suitable), wanted - have * WHOLE
            )
            lacking = max(lacking, 0) / WHOLE or wanted / WHOLE
        yield Amount(flag, _gpus(need, copies), had, f"{lacking:.3g}", have)
    for kind, count in need.others:
        if (have := dict(free.others).get(kind, 0)) < (total := count * copies):
            yield Amount("--device", plural(total, kind), f"{have:g}", f"{total - have:g}", have)
    if free.cpus < need.cpus * copies:
        cores, have = need.cpus * copies / WHOLE, free.cpus / WHOLE
        yield Amount("--cpus", plural(cores, "CPU"), f"{have:g}", f"{cores - have:g}", have)
    if free.memory < (total := need.memory * copies):
        had, short = format_memory(free.memory), format_memory(total - free.memory)
        yield Amount("--memory", f"{format_memory(total)} of memory", had, short, free.memory)


def busy(ask: Ask, head: str | None) -> Reason:
    """The short reason of a request that would fit an idle cluster."""
    cause = f"what is free is held for {head}" if head else "too little is free now"
    return Reason(Code.BUSY, f"it needs {describe(ask)}, and {cause}.")


def no_fit(ask: Ask, fleet: Fleet) -> tuple[str, str]:
    """Why no present nodes could ever hold a request, and the remedy."""
    present = [machine for machine in fleet.machines.values() if machine.closed != "lost"]
    if not present:
        return "the cluster has no node.", "Start one with `covey node`."
    for demand in ask.demands:
        fits = capacity(demand, admitted(demand, fleet.ever().fitting(demand.need)))
        if fits < demand.copies:
            return _too_small(demand, fits, present)
    problem = f"it needs {describe(ask)}. Each part fits the cluster, but not all at once."
    return problem, "Ask for less, or add a node."


def _too_small(demand: Demand, fits: int, present: list[Machine]) -> tuple[str, str]:
    need, copies = demand.need, demand.per_node or 1
    allowed = [machine for machine in present if machine.admits(demand)]
    if not allowed:
        if not any(machine.admits(demand._replace(strict=False)) for machine in present):
            known = ", ".join(sorted({machine.report.runtime or "default" for machine in present}))
            return f"no node has the runtime {demand.runtime}.", f"Use one of: {known}."
        places = ", ".join([*sorted(demand.nodes), *demand.racks])
        return (
            f"it must run in {places}, and no node is there.",
            "Drop --strict, or see `covey nodes`.",
        )
    for machine in allowed:
        if machine.closed == "draining" and room(machine.total, need) >= copies:
            problem = f"it needs {describe(Ask((demand,)))}, and {machine.name} is draining."
            return problem, f"Run `covey resume {machine.name}`, or add a node."
    if fits:
        problem = (
            f"it needs {describe(Ask((demand,)))}, and the whole cluster holds {fits} of them."
        )
        return problem, f"Use -n {fits}, ask for less for each, or add a node."
    sizes: dict[Free, list[Machine]] = {}
    for machine in allowed:
        sizes.setdefault(machine.total, []).append(machine)
    machine, amounts = min(
        ((alike[0], list(_short(total, need, copies))) for total, alike in sizes.items()),
        key=lambda pair: (len(pair[1]), -pair[1][0].quantity),
    )
    amount = amounts[0]
    who = "each process needs" if copies == 1 else f"{copies} processes on one node need"
    problem = f"{who} {amount.wanted}, and the largest node ({machine.name}) has {amount.had}."
    if machine.withheld and amount.flag in ("--gpus", "--device"):
        withheld = plural(len(machine.withheld), "device")
        return f"{problem} It withholds {withheld}.", "`covey devices` says why."
    have = int(amount.quantity)
    if amount.flag == "--gpus" and copies == 1 and have and need.gpus % have == 0:
        replicas = demand.copies * need.gpus // have
        part = need._replace(gpus=have)
        if sum(gpu_room(size.gpus, part) * len(alike) for size, alike in sizes.items()) >= replicas:
            return problem, f"Use --gpus {have} with -n {replicas}, or add a node."
    flag = "--per-node" if copies > 1 else amount.flag
    verb = "Change" if flag == "--gpu-model" else "Lower"
    return problem, f"{verb} {flag}, or add a node."


def shortfalls(ask: Ask, fleet: Fleet, held: tuple[str, Reservation] | None) -> list[Shortfall]:
    """Nodes grouped by what keeps the request off them. `held` is the head, if it is another."""
    fleet.now()
    groups: dict[str, list[str]] = {}
    for name, machine in sorted(fleet.machines.items()):
        problems = [_problem(machine, demand, held) for demand in ask.demands]
        groups.setdefault("; ".join(dict.fromkeys(problems)), []).append(name)
    ordered = sorted(groups.items(), key=lambda group: -len(group[1]))
    if rest := [name for _, names in ordered[_GROUPS_SHOWN:] for name in names]:
        ordered[_GROUPS_SHOWN:] = [("various other shortfalls", rest)]
    return [Shortfall(names[:_NODES_SHOWN], len(names), problem) for problem, names in ordered]


def _problem(machine: Machine, demand: Demand, held: tuple[str, Reservation] | None) -> str:
    need, copies = demand.need, demand.per_node or 1
    if machine.closed:
        return _CLOSED[machine.closed]
    if not machine.admits(demand):
        return "not the runtime, node or rack that was asked for"
    if amounts := list(_short(machine.total, need, copies)):
        withheld = f" ({len(machine.withheld)} withheld)" if machine.withheld else ""
        parts = (f"needs {a.wanted}, has {a.had} in all: {a.short} short" for a in amounts)
        return f"too small: {'; '.join(parts)}{withheld}"
    if amounts := list(_short(machine.free, need, copies)):
        return "busy: " + "; ".join(
            f"needs {a.wanted}, {a.had} free: {a.short} short" for a in amounts
        )
    free = machine.free if held is None else held[1].spare(machine, machine.free)
    if held is not None and room(free, need) < copies:
        return f"has room, which is held for {held[0]}"
    fits = demand.per_node or min(room(free, need), demand.copies)
    return f"has room for {fits} of the {plural(demand.copies, 'process')}"
