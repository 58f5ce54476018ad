"""torchrun gang start and restart, and broadcast + reduce with torch.distributed on gloo."""

import os
import random
import signal
import subprocess
import sys
import time
from functools import partial

from workloads import (
    ARRAYS,
    RANK_COMMAND,
    RANK_PYTHON,
    RANKS,
    RESTARTS,
    SLEEPER,
    WORKER_COUNTS,
    emit_times,
    sample,
)


def torchrun(ranks: int, *arguments: str) -> list[str]:
    options = ["--standalone", "--local-addr=127.0.0.1", f"--nproc-per-node={ranks}"]
    return ["torchrun", *options, *arguments]


def restart_times() -> list[float]:
    """Kill one rank, and time until every rank of the next gang has printed its id."""
    command = torchrun(
        RANKS, f"--max-restarts={RESTARTS}", "--no-python", RANK_PYTHON, "-c", SLEEPER
    )
    seconds = []
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as runner:
        assert runner.stdout is not None
        try:
            pids = [int(runner.stdout.readline()) for _ in range(RANKS)]
            for _ in range(RESTARTS):
                time.sleep(random.uniform(0.3, 0.5))  # Avoid locking onto the monitor's period.
                start = time.monotonic()
                os.kill(random.choice(pids), signal.SIGKILL)
                pids = [int(runner.stdout.readline()) for _ in range(RANKS)]
                seconds.append(time.monotonic() - start)
        finally:
            runner.terminate()
    return seconds


def rank_main() -> None:
    """Rank 0 is the root and contributes zeros; every other rank contributes input + 1."""
    import torch
    import torch.distributed as dist

    dist.init_process_group("gloo")
    is_root, workers = dist.get_rank() == 0, dist.get_world_size() - 1

    def iterate(array: torch.Tensor, part: torch.Tensor) -> None:
        dist.broadcast(array, src=0)
        if is_root:
            part.zero_()
        else:
            torch.add(array, 1, out=part)
        dist.reduce(part, dst=0)

    for label, length, repeats in ARRAYS:
        array, part = torch.full((length,), float(is_root)), torch.zeros(length)
        seconds = sample(partial(iterate, array, part), repeats, 5)
        if is_root:
            assert bool((part == 2 * workers).all())
            emit_times("gloo", f"D.{workers}w.{label}", seconds)
    dist.destroy_process_group()


def main() -> None:
    os.environ.update(OMP_NUM_THREADS="1", GLOO_SOCKET_IFNAME="lo")
    gang = torchrun(RANKS, "--no-python", *RANK_COMMAND)
    emit_times("torchrun", "C.gang", sample(lambda: subprocess.run(gang, check=True), 10))
    emit_times("torchrun", "C.restart", restart_times())
    for workers in WORKER_COUNTS:
        subprocess.run(torchrun(workers + 1, __file__, "rank"), check=True)


if __name__ == "__main__":
    if sys.argv[1:]:
        rank_main()
    else:
        main()
