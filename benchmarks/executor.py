"""Calls of a trivial function through the executor, beside the standard library's process pool.

A pool that starts a Python for each call is the floor for `submit`, which does so too.
"""

import multiprocessing
import os
import statistics
from collections.abc import Callable
from concurrent.futures import Executor, ProcessPoolExecutor

from peers.workloads import SLOTS, emit, emit_times, sample
from throwaway import cluster

import covey

SUBMITS, CALLS, CHUNK = 50, 100_000, 6250
LARGE_BYTES = 100_000_000


def measure(peer: str, pool: Executor) -> None:
    def rate(workload: str, count: int, action: Callable[[], object]) -> None:
        emit(peer, workload, count / statistics.median(sample(action, 3, warmup=0)), "calls/s")

    def submit_many() -> list[int]:
        return [one.result() for one in [pool.submit(abs, n) for n in range(SUBMITS)]]

    large = os.urandom(LARGE_BYTES)
    emit_times(peer, "one", sample(lambda: pool.submit(abs, 1).result(), 15))
    rate("submit", SUBMITS, submit_many)
    rate("map", CALLS, lambda: list(pool.map(abs, range(CALLS), chunksize=CHUNK)))
    emit_times(peer, "100MB", sample(lambda: pool.submit(bytes, large).result(), 3, warmup=0))


def main() -> None:
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(SLOTS, spawn, max_tasks_per_child=1) as pool:
        measure("pool, a process for each task", pool)
    with ProcessPoolExecutor(SLOTS, spawn) as pool:
        measure("pool", pool)
    with cluster("--cpus", SLOTS), covey.connect() as client, client.executor() as executor:
        measure("covey", executor)


if __name__ == "__main__":
    main()
