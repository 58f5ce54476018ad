"""The time of one round: broadcast a float32 array, add 1 in each mapper, sum at the updater.

    python benchmarks/imru_round.py [--workers 2 4] [--transports auto tcp]

It starts a throw-away cluster, and prints one line of JSON for each figure. A round is timed at
the updater, from one call of `update` to the next, in real jobs that take their usual checkpoints.
"""

import argparse
import json
import math
import operator
import os
import statistics
import subprocess
import sys
import tempfile
import time

import numpy as np

import covey
from covey import imru

# Label, number of float32 elements, timed rounds.
ARRAYS = (("1KiB", 256, 1000), ("4MiB", 1 << 20, 100), ("64MiB", 1 << 24, 20))
WARMUP = 5
MEMORY_ROUNDS = 10_000
PEERS = {"auto": "covey-shm", "tcp": "covey-tcp"}
SMALL = covey.Resources(cpus=0.1)


class AddOne:
    def __init__(self, partition: imru.Partition) -> None:
        pass

    def map(self, array: np.ndarray) -> np.ndarray:
        return array + 1


class Stopwatch:
    """Gives the seconds of each round after the warm-up, and its memory before and after them."""

    def __init__(self, length: int, rounds: int, workers: int, timed: bool = True) -> None:
        self.length, self.rounds, self.workers, self.timed = length, rounds, workers, timed
        self.done, self.seconds, self.memory = 0, [], []

    def initialize(self) -> imru.Again:
        self.array, self.last = np.ones(self.length, np.float32), time.monotonic()
        return imru.Again(self.array)

    def update(self, total: np.ndarray) -> imru.Again | imru.Done:
        now, self.done = time.monotonic(), self.done + 1
        if self.timed and self.done > WARMUP:
            self.seconds.append(now - self.last)
        self.last = now
        if not self.timed and self.done in (self.rounds // 10, WARMUP + self.rounds):
            with open("/proc/self/statm") as pages:
                self.memory.append(int(pages.read().split()[1]) * os.sysconf("SC_PAGESIZE") / 2**20)
        if self.done < WARMUP + self.rounds:
            return imru.Again(self.array)
        assert total.shape == (self.length,) and (total == 2 * self.workers).all()
        return imru.Done((self.seconds, self.memory))


def measure(watch: Stopwatch, transport: str) -> tuple[list[float], list[float]]:
    [result] = imru.Job(
        name="round",
        dataset=range(watch.workers),
        map=AddOne,
        reduce=operator.add,
        update=watch,
        transport=transport,
        mapper_resources=SMALL,
        update_resources=SMALL,
        retries=0,
    ).run(progress=False)
    return result


def emit(peer: str, workload: str, value: float, unit: str) -> None:
    figure = {"peer": peer, "workload": workload, "value": round(value, 3), "unit": unit}
    print(json.dumps(figure), flush=True)


def run_all(transport: str, worker_counts: list[int]) -> None:
    peer = PEERS[transport]
    for workers in worker_counts:
        for label, length, rounds in ARRAYS:
            seconds, _ = measure(Stopwatch(length, rounds, workers), transport)
            p95 = sorted(seconds)[math.ceil(0.95 * len(seconds)) - 1]
            emit(peer, f"D.{workers}w.{label}.median", statistics.median(seconds) * 1e3, "ms")
            emit(peer, f"D.{workers}w.{label}.p95", p95 * 1e3, "ms")
    workers = worker_counts[-1]
    _, (early, late) = measure(Stopwatch(256, MEMORY_ROUNDS, workers, timed=False), transport)
    emit(peer, f"D.{workers}w.updater_rss.round_{MEMORY_ROUNDS // 10}", early, "MiB")
    emit(peer, f"D.{workers}w.updater_rss.round_{MEMORY_ROUNDS}", late, "MiB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--workers", type=int, nargs="+", default=[4])
    parser.add_argument("--transports", choices=PEERS, nargs="+", default=list(PEERS))
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        for name in [name for name in os.environ if name.startswith("COVEY_")]:
            del os.environ[name]
        os.environ.update(COVEY_HOME=home, OMP_NUM_THREADS="1")
        command = [sys.executable, "-m", "covey"]
        try:
            subprocess.run([*command, "up"], check=True, stdout=sys.stderr)
            for transport in arguments.transports:
                run_all(transport, arguments.workers)
        finally:
            subprocess.run([*command, "down"], stdout=sys.stderr)


if __name__ == "__main__":
    main()
