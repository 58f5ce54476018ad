"""Ray on one node. Run it only under isolated.sh."""

import os
import subprocess
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

# Read on import: no usage reports, and loopback instead of looking for an outward address.
os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0")

import numpy as np
import ray
import workloads
from workloads import RANKS, SLOTS, TRUE, emit_rate, emit_times, sample

PEER = "ray"


def execute(command: list[str]) -> None:
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


task = ray.remote(num_cpus=1)(execute)


@ray.remote(num_cpus=SLOTS / RANKS)
class Rank:
    def step(self, array: np.ndarray) -> np.ndarray:
        return array + 1


def launch(count: int) -> None:
    ray.get([task.remote([TRUE]) for _ in range(count)])


def iterate(actors: list[Any], array: np.ndarray, total: np.ndarray) -> None:
    reference = ray.put(array)
    first, second, *rest = ray.get([actor.step.remote(reference) for actor in actors])
    np.add(first, second, out=total)
    for part in rest:
        total += part


def core() -> None:
    with ray.init(address="local", num_cpus=SLOTS, include_dashboard=False):
        emit_rate(PEER, "B.throughput", sample(lambda: launch(workloads.BATCH), workloads.BATCHES))
        workloads.emit_launch(PEER, lambda: launch(1))
        actors = []
        for workers in workloads.WORKER_COUNTS:
            actors += [Rank.remote() for _ in range(workers - len(actors))]
            for label, length, repeats in workloads.ARRAYS:
                array, total = np.ones(length, np.float32), np.empty(length, np.float32)
                seconds = sample(partial(iterate, actors, array, total), repeats, 5)
                assert (total == 2 * workers).all()
                emit_times(PEER, f"D.{workers}w.{label}", seconds)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        # Without this file Ray queries cloud metadata addresses, even with usage reports off.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}\n")
        os.environ.update(HOME=home, RAY_TMPDIR=home)
        core()
