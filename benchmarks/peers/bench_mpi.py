"""Open MPI: gang start with mpiexec, and Bcast + Reduce with mpi4py."""

import os
import subprocess
import sys
from functools import partial

import numpy as np
from workloads import ARRAYS, RANK_COMMAND, RANKS, WORKER_COUNTS, emit_times, sample

MPIEXEC = ["mpiexec", "--oversubscribe", "--bind-to", "none", "--mca", "mpi_yield_when_idle", "1"]
TRANSPORTS = {
    "mpi4py-shm": [],
    "mpi4py-tcp": [
        "--mca",
        "pml",
        "ob1",
        "--mca",
        "btl",
        "tcp,self",
        "--mca",
        "btl_tcp_if_include",
        "lo",
    ],
}


def rank_main(peer: str) -> None:
    """Rank 0 is the root and contributes zeros; every other rank contributes input + 1."""
    from mpi4py import MPI

    world = MPI.COMM_WORLD
    is_root, workers = world.rank == 0, world.size - 1

    def iterate(array: np.ndarray, part: np.ndarray, total: np.ndarray | None) -> None:
        world.Bcast(array, root=0)
        if not is_root:
            np.add(array, 1, out=part)
        world.Reduce(part, total, op=MPI.SUM, root=0)

    for label, length, repeats in ARRAYS:
        array = np.full(length, is_root, np.float32)
        part = np.full(length, 0, np.float32)
        total = np.empty(length, np.float32) if is_root else None
        seconds = sample(partial(iterate, array, part, total), repeats, 5)
        if total is not None:
            assert (total == 2 * workers).all()
            emit_times(peer, f"D.{workers}w.{label}", seconds)


def mpiexec(ranks: int, *arguments: str) -> None:
    subprocess.run([*MPIEXEC, "-n", str(ranks), *arguments], check=True, stdin=subprocess.DEVNULL)


def main() -> None:
    os.environ.update(OMPI_ALLOW_RUN_AS_ROOT="1", OMPI_ALLOW_RUN_AS_ROOT_CONFIRM="1")
    emit_times("mpiexec", "C.gang", sample(lambda: mpiexec(RANKS, *RANK_COMMAND), 20))
    for peer, options in TRANSPORTS.items():
        for workers in WORKER_COUNTS:
            mpiexec(workers + 1, *options, sys.executable, __file__, peer)


if __name__ == "__main__":
    if sys.argv[1:]:
        rank_main(sys.argv[1])
    else:
        main()
