"""One run: a cluster, a workload and faults, all drawn from one seed."""

import random
import traceback
from collections import Counter
from unittest.mock import patch

from covey_schemas import limits
from covey_schemas.base import SERVICES
from covey_schemas.nodes import Dataset, Device, NodeJoined
from tests.simulation.auditor import Auditor
from tests.simulation.broker import Broker
from tests.simulation.callers import DATASET, Callers
from tests.simulation.clock import Clock, Violation, require
from tests.simulation.machines import Machine
from tests.simulation.nemesis import Nemesis
from tests.simulation.services import Instance
from tests.simulation.story import Story
from tests.simulation.system_calls import simulated

_WORK_SECONDS = 12
_FAULT_SECONDS = 25
_PATIENCE_SECONDS = 900
_MOST_STEPS = 200_000
_CALM_SECONDS = 4
_PORTS = (20000, 20009)
_ENDS = (*[None] * 9, 16, 24, 72)
"""In the last, work with no time limit fits at first, and may have to be stopped."""
_SMALL_MESSAGES = 32_000
"""A broker's limit that extreme commands reach cheaply, and the bystanders' never do."""


class Failure(AssertionError):
    """A seed's story, and then what went wrong."""

    def __init__(self, seed, problem, story):
        self.seed, self.problem = seed, problem
        rerun = f"Run it alone with: python -m tests.simulation {seed}"
        super().__init__(f"{story}\n\nSeed {seed}: {problem}\n{rerun}")


class World:
    def __init__(self, seed):
        self.random = pick = random.Random(seed)
        self.clock = Clock()
        self.story = Story(self.clock)
        self.tally = Counter()
        self.snapshot_rate = pick.choice((0, 0.05, 0.15))
        self.foreign_port = pick.randint(*_PORTS)
        self._most_skew = pick.choice((0, 1, 20))
        self._stalls = pick.choice((0, 0.02, 0.1))
        self.message_bytes = pick.choice((limits.MESSAGE_BYTES, _SMALL_MESSAGES))
        self.verified = pick.random() < 0.4
        """Whether the cluster has many users, and the broker proves who sent each call."""
        self.broken = set()
        """The machines that have at some time been unable to find programs."""
        self.broker = Broker(self)
        self.auditor = Auditor(self)
        names, end = "abc"[: pick.choice((2, 2, 3))], pick.choice(_ENDS)
        self.machines = [
            Machine(self, _offer(name), end if name == "b" else None) for name in names
        ]
        self.instances = [Instance(self, group) for group in self._layout()]
        self.callers = Callers(self, _WORK_SECONDS)
        self.nemesis = Nemesis(self, _FAULT_SECONDS)
        self._calm_at = self._unrest = None
        self._at_rest = False

    def latency(self):
        draw = self.random.random()
        return self.random.random() if draw < self._stalls else draw * 0.01

    def hop(self):
        return self.latency() / 4

    def skew(self):
        return self.random.uniform(-self._most_skew, self._most_skew)

    def run(self):
        self.clock.after(_FAULT_SECONDS, self._look_for_rest)
        for _ in range(_MOST_STEPS):
            self.clock.step()
            if self._at_rest:
                self.auditor.check_accounts()
                return
        raise Violation(f"no rest after {_MOST_STEPS:,} steps: {self._unrest}")

    def shut_down(self):
        for machine in self.machines:
            machine.run(machine.kill_runtime, 0)

    def _layout(self):
        """All services in one process, or split, and perhaps with a standby for some."""
        names = self.random.sample(list(SERVICES), len(SERVICES))
        size = self.random.choice((4, 4, 2, 1))
        groups = [names[first : first + size] for first in range(0, len(names), size)]
        return groups + self.random.sample(groups, self.random.choice((0, 1)))

    def _look_for_rest(self):
        """At rest means that nothing is open, and that the log has stopped growing."""
        self._unrest = self.auditor.unrest()
        length = None if self._unrest else len(self.broker.log)
        self._at_rest = length is not None and length == self._calm_at
        self._calm_at = length
        require(self.clock.now < _PATIENCE_SECONDS, f"long after the last fault, {self._unrest}")
        if not self.callers.unanswered:
            self.callers.tidy_up(self.auditor.fold.cores)
        self.clock.after(_CALM_SECONDS, self._look_for_rest)


def _offer(name):
    return NodeJoined(
        name,
        cpus=4,
        memory=1024,
        devices=[Device("gpu", "0"), Device("gpu", "1")],
        datasets={DATASET: Dataset("/data", [name, "replicated"])},
        ports=_PORTS,
    )


def simulate(seeds):
    """Yield each seed's world once it is at rest, or its Failure."""
    with simulated():
        for seed in seeds:
            world = outcome = World(seed)
            try:
                with patch.object(limits, "MESSAGE_BYTES", world.message_bytes):
                    world.run()
            except Violation as violation:
                outcome = Failure(seed, str(violation), world.story)
            except Exception as error:
                problem = f"{error!r} was raised\n{traceback.format_exc()}"
                outcome = Failure(seed, problem, world.story)
            world.shut_down()
            yield outcome
