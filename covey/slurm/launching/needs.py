"""What some options ask for, and what that comes to on each of so many nodes."""

import math
import re
from dataclasses import dataclass
from typing import NamedTuple

from covey.slurm.notation import read_count, read_positive, read_size
from covey.slurm.options import Given
from covey_schemas.base import is_name
from covey_schemas.errors import UsageError
from covey_schemas.resources import GPU


class Gres(NamedTuple):
    """So many devices, of any model if none is named."""

    amount: int = 0
    model: str | None = None


class Share(NamedTuple):
    """What a job holds on each of its nodes, and how many tasks each has."""

    tasks: list[int]
    cpus: float
    memory: int | None
    gpus: int


@dataclass(frozen=True)
class Needs:
    """A count is 0 if it was not asked for. A `memory` of 0 is all that a node has."""

    nodes: range | None
    tasks: int
    tasks_per_node: int
    tasks_per_gpu: int
    cpus_per_task: int
    cpus_per_gpu: int
    least_cpus: int
    overcommit: bool
    gpus: int
    gpus_per_node: int
    gpus_per_task: int
    model: str | None
    devices: dict[str, int]
    memory: int | None
    memory_per_cpu: int
    memory_per_gpu: int

    @property
    def counts_tasks(self) -> bool:
        return bool(self.tasks or self.tasks_per_node or self.tasks_per_gpu)

    def node_counts(self, at_least: int, at_most: int) -> range:
        """The numbers of nodes to try. `at_least` is for when none is asked for."""
        least = math.ceil((self.tasks or 1) / self.tasks_per_node) if self.tasks_per_node else 1
        if self.gpus_per_node:
            gpus = max(self.gpus, self.gpus_per_task * self.tasks)
            least = max(least, math.ceil(gpus / self.gpus_per_node))
        counts = self.nodes or range(least := max(least, at_least), least + 1)
        if not self.nodes and not self.tasks_per_node:
            counts = range(least, max(least, min(self.tasks or self.gpus, at_most)) + 1)
        most = min(counts[-1], self.tasks or counts[-1])
        return range(min(max(counts[0], least), most), most + 1)

    def share(self, nodes: int) -> Share:
        """Every node holds what the busiest needs."""
        gpus = max(self.gpus_per_node, math.ceil(self.gpus / nodes))
        total = self.tasks or self.tasks_per_node * nodes
        total = total or self.tasks_per_gpu * (self.gpus or (gpus or 1) * nodes)
        total = total or (self.gpus // self.gpus_per_task if self.gpus_per_task else 0)
        tasks = spread(max(total, nodes), nodes, self.tasks_per_node)
        gpus = max(gpus, self.gpus_per_task * tasks[0])
        if self.tasks_per_gpu:
            gpus = max(gpus, math.ceil(tasks[0] / self.tasks_per_gpu))
        for_tasks = (self.cpus_per_task or 1) * (1 if self.overcommit else tasks[0])
        cpus = max(for_tasks, self.cpus_per_gpu * gpus, self.least_cpus)
        by_part = self.memory_per_cpu * cpus + self.memory_per_gpu * gpus
        return Share(tasks, cpus, by_part or self.memory, gpus)


def spread(tasks: int, nodes: int, each: int = 0) -> list[int]:
    """Tasks on each node: `each` while that leaves one for the rest, or else evenly."""
    if not each or tasks > each * nodes:
        return [tasks // nodes + (node < tasks % nodes) for node in range(nodes)]
    return [max(1, min(each, tasks - nodes + 1 - node * (each - 1))) for node in range(nodes)]


def read_needs(given: Given) -> Needs:
    """Raises UsageError."""
    gres = given.read("gres", _read_gres) or {}
    of_nodes = given.read("gpus-per-node", _read_gpus) or gres.get(GPU, Gres())
    of_job, of_tasks = (given.read(n, _read_gpus) or Gres() for n in ("gpus", "gpus-per-task"))
    memory = _memory_option(given)
    size = given.read(memory or "mem", read_size)

    def number(name: str) -> int:
        return given.read(name, read_positive) or 0

    needs = Needs(
        nodes=given.read("nodes", _read_nodes),
        tasks=number("ntasks"),
        tasks_per_node=number("ntasks-per-node"),
        tasks_per_gpu=number("ntasks-per-gpu"),
        cpus_per_task=number("cpus-per-task"),
        cpus_per_gpu=number("cpus-per-gpu"),
        least_cpus=number("mincpus"),
        overcommit="overcommit" in given,
        gpus=of_job.amount,
        gpus_per_node=of_nodes.amount,
        gpus_per_task=of_tasks.amount,
        model=of_nodes.model or of_job.model or of_tasks.model,
        devices={kind: one.amount for kind, one in gres.items() if kind != GPU and one.amount},
        memory=size if memory == "mem" or not size else None,
        memory_per_cpu=size if size and memory == "mem-per-cpu" else 0,
        memory_per_gpu=size if size and memory == "mem-per-gpu" else 0,
    )
    if needs.nodes and 0 < needs.tasks_per_node * needs.nodes[-1] < needs.tasks:
        raise given.refusal(
            "ntasks",
            f"{needs.nodes[-1]} nodes with --ntasks-per-node={needs.tasks_per_node} hold fewer.",
        )
    return needs


def _memory_option(given: Given) -> str | None:
    """The one that counts. It overrides those of a lower level, but none of its own."""
    rivals = "mem", "mem-per-cpu", "mem-per-gpu"
    if name := given.latest(*rivals):
        for other in given:
            if other.name in rivals and other.name != name and other.level == given[name].level:
                raise given.refusal(
                    name, f"this and --{other.name} are mutually exclusive. Keep one."
                )
    return name


def _read_nodes(text: str) -> range:
    least, dash, most = text.partition("-")
    if not (counts := range(read_positive(least), read_positive(most if dash else least) + 1)):
        raise UsageError("the range falls. Write the least number first.")
    return counts


def _read_gpus(text: str) -> Gres:
    if "," in text:
        raise UsageError("a job has GPUs of one model. Name one.")
    model, _, amount = text.removeprefix("gpu:").rpartition(":")
    return Gres(read_count(amount), model or None)


def _read_gres(text: str) -> dict[str, Gres]:
    found: dict[str, Gres] = {}
    for item in [] if text.lower() in ("", "none") else text.split(","):
        kind, *rest = re.sub("^gres[:/]", "", item).replace("=", ":").split(":")
        if kind.lower() != GPU and rest and re.fullmatch("(?i)[0-9.]+[kmgtp]i?b?", rest[-1]):
            why = "is a size, and covey counts only whole devices. Remove it, or write a count."
            raise UsageError(f"{item:.40} {why}")
        amount = read_count(rest.pop()) if rest and (rest[-1].isdecimal() or rest[1:]) else 1
        if not is_name(kind := kind.lower()) or rest[1:] or kind in found:
            raise UsageError("write each resource once, as in gpu:2 or gpu:a100:2.")
        if rest and kind != GPU:
            raise UsageError(f"only GPUs have models. Write {kind}:{amount}.")
        found[kind] = Gres(amount, rest[0] if rest else None)
    return found
