"""Lays a step's tasks out on a job's nodes, around what other steps hold."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from covey.slurm.launching.bookings import Held
from covey.slurm.launching.fitting import excluded_hosts, named_hosts
from covey.slurm.launching.needs import read_needs
from covey.slurm.notation import read_count
from covey.slurm.options import Given, Value
from covey_schemas.errors import UsageError
from covey_schemas.units import plural

_INHERITED = "ntasks ntasks-per-node cpus-per-task gpus-per-task gpu-bind ntasks-per-gpu"
_GPU_OPTIONS = ("gres", "gpus", "gpus-per-node", "gpus-per-task")
_BINDING = re.compile(r"(?:verbose,)?(?:(single|per_task):([1-9][0-9]{0,5})|none)")
_CANNOT = "Unable to create step"


class Host(NamedTuple):
    """What the job holds on one node."""

    node: str
    name: str
    cpus: int
    gpus: int


class Task(NamedTuple):
    """`gpus` are those that it sees, by their places among the job's. None is all."""

    host: int
    local: int
    gpus: list[int] | None


class Layout(NamedTuple):
    tasks: list[Task]
    held: list[Held]


@dataclass(frozen=True)
class Step:
    """It has `nodes` of the `allowed` hosts. With `gpus` None, it sees all and holds none."""

    tasks: int
    nodes: int
    allowed: list[int]
    most_per_node: int
    cpus_per_task: int
    gpus: int | None
    gpus_per_task: int
    binding: tuple[str | None, int]
    """`per_task` GPUs for each task, or a `single` GPU for so many tasks."""
    cyclic: bool
    overcommit: bool
    overlaps: bool
    threads: int = 1
    """For each task. Without --cpus-per-task, that is its part of what the job holds."""

    def lay_out(self, hosts: list[Host], others: list[Held]) -> Layout | None:
        """None if there is no room."""
        cpus, gpus = [host.cpus for host in hosts], [list(range(host.gpus)) for host in hosts]
        for part in () if self.overlaps else others:
            cpus[part.node] -= part.cpus
            gpus[part.node] = [gpu for gpu in gpus[part.node] if gpu not in part.gpus]
        rooms = {at: self._room(cpus[at], len(gpus[at])) for at in self.allowed}
        roomiest = sorted(rooms, key=lambda at: (-rooms[at], -cpus[at]))[: self.nodes]
        if not all(map(rooms.get, roomiest)) or sum(rooms[at] for at in roomiest) < self.tasks:
            return None
        turns = range(max(rooms.values()))
        dealt = (at for turn in turns for at in sorted(roomiest) if turn < rooms[at])
        order = [next(dealt) for _ in range(self.tasks)]
        held = {
            at: Held(at, min(cpus[at], count * self.cpus_per_task), self._taken(gpus[at], count))
            for at in sorted(roomiest)
            if (count := order.count(at))
        }
        tasks, counts = [], dict.fromkeys(held, 0)
        for at in order if self.cyclic else sorted(order):
            tasks.append(Task(at, counts[at], self._seen(hosts[at], held[at].gpus, counts[at])))
            counts[at] += 1
        return Layout(tasks, [] if self.overlaps else list(held.values()))

    def _room(self, cpus: int, gpus: int) -> int:
        if gpus < (self.gpus or 0) or cpus < 1:
            return 0
        by_cpus = self.tasks if self.overcommit else cpus // self.cpus_per_task
        by_gpus = gpus // self.gpus_per_task if self.gpus_per_task else self.tasks
        return min(self.tasks, self.most_per_node or self.tasks, by_cpus, by_gpus)

    def _taken(self, free: list[int], tasks: int) -> list[int]:
        return free[: max(self.gpus or 0, self.gpus_per_task * tasks)]

    def _seen(self, host: Host, taken: list[int], local: int) -> list[int] | None:
        (kind, count), gpus = self.binding, list(range(host.gpus)) if self.gpus is None else taken
        if not (kind and gpus):
            return None if self.gpus is None else taken
        first, count = (local * count, count) if kind == "per_task" else (local // count, 1)
        return [gpus[(first + at) % len(gpus)] for at in range(min(count, len(gpus)))]


def read_step(typed: Given, variables: Mapping[str, str], hosts: list[Host]) -> Step:
    """What srun's options ask for, over the job's variables. Raises UsageError if it cannot be."""
    inherited = Given(
        Value(name, variables[one], one)
        for name in (*_INHERITED.split(), "distribution", "overcommit")
        if (one := f"SLURM_{name.upper().replace('-', '_')}") in variables
        if not (name == "gpus-per-task" and typed.latest(*_GPU_OPTIONS))
    )
    own, jobs, given = read_needs(typed), read_needs(inherited), Given([*inherited, *typed])
    allowed, named = _allowed(typed, hosts)
    nodes = own.nodes[0] if own.nodes else len(allowed) if named else 0
    each = own.tasks_per_node or jobs.tasks_per_node
    is_derived = own.tasks_per_node or (nodes and (each or not own.nodes))
    tasks = own.tasks or (0 if is_derived else jobs.tasks) or (each or 1) * (nodes or len(allowed))
    if nodes > len(allowed):
        raise typed.refusal("nodes", f"the job has only {plural(len(allowed), 'node')} for it.")
    nodes = min(nodes or len(allowed), tasks)
    per_task = own.gpus_per_task or jobs.gpus_per_task
    asks = per_task or typed.latest(*_GPU_OPTIONS)
    step = Step(
        tasks=tasks,
        nodes=nodes,
        allowed=allowed,
        most_per_node=each if own.tasks_per_node or each * nodes >= tasks else 0,
        cpus_per_task=own.cpus_per_task or jobs.cpus_per_task or 1,
        gpus=max(own.gpus_per_node, math.ceil(own.gpus / nodes)) if asks else None,
        gpus_per_task=per_task,
        binding=_binding(given, per_task, own.tasks_per_gpu or jobs.tasks_per_gpu),
        cyclic=given.text("distribution").lower().startswith("cyclic"),
        overcommit=own.overcommit or jobs.overcommit,
        overlaps=bool(typed.latest("overlap", "external-launcher", "pty")),
    )
    for tried in (step, replace(step, cpus_per_task=own.cpus_per_task or 1)):
        if not tried.lay_out(hosts, []):
            continue
        if own.cpus_per_task or jobs.cpus_per_task:
            return replace(tried, threads=tried.cpus_per_task)
        sharing = max(math.ceil(tasks / nodes), math.ceil(jobs.tasks / len(hosts)))
        return replace(tried, threads=max(1, hosts[0].cpus // sharing))
    raise UsageError(f"{_CANNOT}: {_excess(tried, hosts)}")


def _allowed(typed: Given, hosts: list[Host]) -> tuple[list[int], bool]:
    """The hosts that it may use, and whether they were named."""
    places = {name: at for at, host in enumerate(hosts) for name in (host.node, host.name)}
    if strange := [name for name in named_hosts(typed) if name not in places]:
        have = ",".join(host.name for host in hosts)
        raise UsageError(f"{_CANNOT}: {strange[0]:.70} is not among the job's nodes, {have:.200}.")
    named = [places[name] for name in named_hosts(typed)]
    excluded = {places.get(name) for name in excluded_hosts(typed)}
    allowed = [at for at in dict.fromkeys(named) or range(len(hosts)) if at not in excluded]
    if (first := typed.read("relative", read_count)) is not None:
        needs = read_needs(typed)
        allowed = allowed[first:][: needs.nodes[0] if needs.nodes else needs.tasks or None]
    if not allowed:
        raise UsageError(f"{_CANNOT}: its options leave none of the job's {len(hosts)} nodes.")
    return allowed, bool(named)


def _binding(given: Given, per_task: int, per_gpu: int) -> tuple[str | None, int]:
    if asked := _BINDING.fullmatch(given.text("gpu-bind").lower()):
        return asked[1], int(asked[2] or 0)
    return ("per_task", per_task) if per_task else ("single", per_gpu) if per_gpu else (None, 0)


def _excess(step: Step, hosts: list[Host]) -> str:
    gpus = max(step.gpus or 0, step.gpus_per_task * math.ceil(step.tasks / step.nodes))
    if gpus > (have := hosts[0].gpus):
        return f"Invalid generic resource: it needs {gpus} GPUs on a node, and the job has {have}."
    return (
        f"More processors requested than permitted: {plural(step.tasks, 'task')} of "
        f"{plural(step.cpus_per_task, 'CPU')} on {plural(step.nodes, 'node')}, where the job has "
        f"{plural(hosts[0].cpus, 'CPU')} on each."
    )
