"""Random requests, releases and node changes, checked from the events alone."""

import random
from collections import Counter

import pytest

from covey_schemas.allocations import AllocationGranted, AllocationReleased
from covey_schemas.envelopes import Fact
from covey_schemas.nodes import NodeLeft

MODELS = {"small": 8192, "large": 24576}


def random_node(rng):
    gpus = [rng.choice(list(MODELS)) for _ in range(rng.choice([0, 1, 2, 4]))]
    return {
        "cpus": rng.choice([1, 2.5, 8]),
        "memory": rng.choice([1024, 4096]),
        "rack": rng.choice("rs"),
        "devices": [
            *(
                {"type": "gpu", "id": str(i), "model": m, "memory": MODELS[m]}
                for i, m in enumerate(gpus)
            ),
            *({"type": "fpga", "id": str(i)} for i in range(rng.choice([0, 0, 2]))),
        ],
    }


def random_request(rng):
    gpu = rng.choice(
        [{}, {"gpus": 1}, {"gpus": 2}, {"gpus": 0.3}, {"gpus": 0.5}, {"gpu_memory": 5000}]
    )
    if gpu and rng.random() < 0.3:
        gpu["gpu_models"] = [rng.choice(list(MODELS))]
    extra = rng.choice([{}, {}, {"memory": 700}, {"devices": {"fpga": 1}}])
    where = rng.choice(
        [{}, {}, {"racks": ["r"]}, {"racks": ["s"], "strict": True}, {"per_node": 2}]
    )
    return {
        "count": rng.choice([2, 4] if "per_node" in where else [1, 1, 1, 2, 5]),
        "resources": {"cpus": rng.choice([0.25, 1, 2]), **gpu, **extra},
        "priority": rng.choice([0, 0, 1]),
        "time_limit": rng.choice([None, 10, 1000]),
        **where,
    }


class Auditor:
    def __init__(self, story):
        self.story, self.read = story, 0
        self.nodes, self.requests, self.held, self.ever_granted = {}, {}, {}, set()
        self.closed = set()

    def check(self):
        for message in self.story.log[self.read :]:
            if isinstance(message, Fact) and isinstance(message.data, AllocationReleased):
                self.held.pop(message.data.allocation, None)
            elif isinstance(message, Fact) and isinstance(message.data, AllocationGranted):
                self.check_grant(message.data.allocation, message.data.slots)
        self.read = len(self.story.log)

    def check_grant(self, name, slots):
        request = self.requests[name]
        resources = request["resources"]
        assert name not in self.ever_granted and len(slots) == request["count"]
        self.held[name] = slots
        self.ever_granted.add(name)
        if "per_node" in request:
            assert set(Counter(slot.node for slot in slots).values()) == {2}
        for slot in slots:
            node = self.nodes[slot.node]
            assert slot.node not in self.closed
            assert not request.get("strict") or node["rack"] in request["racks"]
            gpus = [one for one in slot.devices if one.type == "gpu"]
            assert len(slot.devices) - len(gpus) == len(resources.get("devices", ()))
            if "gpu_memory" not in resources:
                assert sum(one.share for one in gpus) == resources.get("gpus", 0)
            else:
                assert gpus[0].share * node["devices"][int(gpus[0].id)]["memory"] == pytest.approx(
                    5000
                )
            for one in gpus:
                assert node["devices"][int(one.id)]["model"] in resources.get("gpu_models", MODELS)
        used = Counter()
        for holder, held in self.held.items():
            for slot in held:
                for kind in ("cpus", "memory"):
                    need = self.requests[holder]["resources"].get(kind, 0)
                    used[slot.node, kind] += need
                    assert used[slot.node, kind] <= self.nodes[slot.node][kind]
                for one in slot.devices:
                    used[slot.node, one.type, one.id] += one.share
                    assert used[slot.node, one.type, one.id] <= 1 + 1e-12

    def fits_idle(self, request):
        """Worked out apart from the scheduler, as the judge of what must start."""
        resources, total = request["resources"], 0
        for name, node in self.nodes.items():
            if name in self.closed or (request.get("strict") and node["rack"] != "s"):
                continue
            models = resources.get("gpu_models", MODELS)
            gpus = [one["memory"] for one in node["devices"] if one.get("model") in models]
            rooms = [
                node["cpus"] // resources["cpus"],
                node["memory"] // resources.get("memory", 1),
            ]
            if "devices" in resources:
                rooms.append(sum(one["type"] == "fpga" for one in node["devices"]))
            if "gpu_memory" in resources:
                rooms.append(sum(memory // 5000 for memory in gpus))
            if count := resources.get("gpus"):
                rooms.append(len(gpus) // count if count >= 1 else len(gpus) * int(1 / count))
            total += (2 if min(rooms) >= 2 else 0) if "per_node" in request else min(rooms)
        return total >= request["count"]


@pytest.mark.parametrize("seed", range(60))
def test_nothing_is_over_committed_and_all_that_fits_starts(story, seed):
    rng, audit = random.Random(seed), Auditor(story)
    lost, drained, withdrawn = set(), set(), set()
    for step in range(120):
        action, node = rng.random(), rng.choice("abcde")
        if action < 0.45:
            audit.requests[f"x{step}"] = request = random_request(rng)
            story.send("allocation.request", allocation=f"x{step}", **request)
        elif action < 0.7 and audit.requests:
            name = rng.choice(list(audit.held if audit.held and action < 0.65 else audit.requests))
            withdrawn.add(name)
            story.send("allocation.release", allocation=name)
        elif action < 0.85:
            if node not in audit.nodes or node in lost:
                audit.nodes[node] = random_node(rng)
            lost.discard(node)
            story.join(node, **audit.nodes[node])
        elif action < 0.89 and node in audit.nodes:
            lost.add(node)
            story.node_says(node, NodeLeft(node))
        elif action < 0.95 and node in audit.nodes:
            drained ^= {node}
            story.send("node.drain" if node in drained else "node.resume", node=node)
        elif action < 0.96:
            story.restart()
        story.wait(rng.choice([0.01, 5]))
        audit.closed = lost | drained
        audit.check()
    while audit.held:
        story.send("allocation.release", allocation=next(iter(audit.held)))
        audit.check()
    for name in audit.requests.keys() - withdrawn - audit.ever_granted:
        assert not audit.fits_idle(audit.requests[name]), name
