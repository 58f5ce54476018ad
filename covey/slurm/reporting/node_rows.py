"""covey's nodes as Slurm's, and the partitions that their runtimes make."""

import asyncio
import math
import re
from collections import Counter
from typing import NamedTuple

from covey.client.cluster import AsyncCluster
from covey.slurm.record import EVERY_NODE
from covey.slurm.reporting.wording import NULL, natural
from covey_schemas.allocations import CapacityView, DeviceView
from covey_schemas.nodes import NodeView
from covey_schemas.resources import GPU

STATES = {
    "down*": "down*",
    "draining": "drng",
    "drained": "drain",
    "mixed": "mix",
    "allocated": "alloc",
    "idle": "idle",
}
"""With their short names, in sinfo's order."""


class Node(NamedTuple):
    """`held` is None for one that the scheduler does not know yet."""

    view: NodeView
    held: CapacityView | None
    devices: list[DeviceView]

    @property
    def name(self) -> str:
        return self.view.name

    @property
    def partition(self) -> str:
        return self.view.runtime or "default"

    @property
    def cpus(self) -> int:
        return math.ceil(self.view.cpus)

    @property
    def cpus_used(self) -> int:
        return math.ceil(self.held.cpus_used) if self.held else 0

    @property
    def memory_used(self) -> int:
        return self.held.memory_used if self.held else 0

    @property
    def free_memory(self) -> int | None:
        return max(0, self.view.memory - self.view.usage.memory) if self.view.usage else None

    @property
    def cpu_load(self) -> float | None:
        return self.view.usage.cpus if self.view.usage else None

    @property
    def is_open(self) -> bool:
        return self.view.state == "ready" and (self.held is None or self.held.state == "ready")

    @property
    def load(self) -> str:
        """Its state if it were open."""
        return (
            "idle" if not self.cpus_used else "mixed" if self.cpus_used < self.cpus else "allocated"
        )

    @property
    def state(self) -> str:
        if self.view.state == "lost":
            return "down*"
        return self.load if self.is_open else "draining" if self.cpus_used else "drained"

    @property
    def reason(self) -> str:
        return self.view.reason or ("Not responding" if self.view.state == "lost" else "none")

    @property
    def features(self) -> str:
        """Each of them serves for sbatch's -C."""
        models = (_model(one.type, one.model) for one in self.view.devices)
        words = dict.fromkeys(filter(None, (self.view.rack, self.view.runtime, *models)))
        return ",".join(words) or NULL

    @property
    def gres(self) -> str:
        counts = Counter(_kind(one.type, one.model) for one in self.view.devices)
        return ",".join(f"{kind}:{count}" for kind, count in counts.items()) or NULL

    @property
    def gres_used(self) -> str:
        used: dict[str, list[str]] = {}
        for one in self.devices:
            used.setdefault(_kind(one.type, one.model), []).extend([one.id] * bool(one.holders))
        listed = (f"{kind}:{len(ids)}(IDX:{','.join(ids) or 'N/A'})" for kind, ids in used.items())
        return ",".join(listed) or f"{GPU}:0"

    def gpus(self, used: bool = False) -> int:
        return sum(one.type == GPU and (bool(one.holders) or not used) for one in self.devices)


def _model(kind: str, model: str | None) -> str:
    return re.sub(r"[\s,:]+", "_", model.lower()) if model and kind == GPU else ""


def _kind(kind: str, model: str | None) -> str:
    return ":".join(filter(None, (kind, _model(kind, model))))


async def fetch_nodes(cluster: AsyncCluster) -> list[Node]:
    views, ledger = await asyncio.gather(cluster.nodes(), cluster.devices())
    held, devices = {one.node: one for one in ledger.nodes}, dict[str, list[DeviceView]]()
    for one in ledger.devices:
        devices.setdefault(one.node, []).append(one)
    views.sort(key=lambda view: natural(view.name))
    return [Node(view, held.get(view.name), devices.get(view.name, [])) for view in views]


def partitions(nodes: list[Node]) -> dict[str, list[Node]]:
    """The one with every node, and then the others by name."""
    found = {EVERY_NODE: nodes}
    for name in sorted({node.partition for node in nodes} - {EVERY_NODE}):
        found[name] = [node for node in nodes if node.partition == name]
    return found
