"""From the death of a node to the next collective of the ranks that are left.

Two nodes have two ranks each, and all of one node's processes are killed at once. covey and
torchrun both have their default time-outs.
"""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

import psutil
from peers.workloads import emit_times
from throwaway import COVEY, cluster, covey_command

ROUNDS = 2
RANK = """
import time, torch, torch.distributed as dist
dist.init_process_group("gloo")
dist.all_reduce(size := torch.ones(1))
if dist.get_rank() == 0:
    print("size", int(size), flush=True)
while True:
    dist.barrier()
    time.sleep(0.05)
"""
PROGRAM = [sys.executable, "-c", RANK]


def kill_tree(pid: int) -> None:
    with suppress(psutil.NoSuchProcess):
        doomed = [root := psutil.Process(pid), *root.children(recursive=True)]
        for process in doomed:
            with suppress(psutil.NoSuchProcess):
                process.kill()


@contextmanager
def running(*command: str, **options: object) -> Iterator[subprocess.Popen]:
    quiet = {"stdin": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, text=True, **quiet, **options) as process:
        try:
            yield process
        finally:
            kill_tree(process.pid)


def time_loss(output: Iterator[str], victim: int) -> float:
    assert any(line.endswith("size 4\n") for line in output)
    began = time.monotonic()
    kill_tree(victim)
    assert any(line.endswith("size 2\n") for line in output)
    return time.monotonic() - began


def with_covey() -> float:
    with cluster("--cpus", 2), running(COVEY, "node", "--name", "b", "--cpus", "2") as node:
        while "\nb " not in covey_command("nodes"):
            pass
        with running(COVEY, "run", "-n", "2:4", "--", *PROGRAM, stdout=subprocess.PIPE) as run:
            return time_loss(run.stdout, node.pid)


def with_torchrun(port: int) -> float:
    options = "--nnodes=1:2 --nproc-per-node=2 --max-restarts=3 --local-addr=127.0.0.1"
    options += f" --rdzv-backend=c10d --rdzv-endpoint=127.0.0.1:{port} --rdzv-id=x --no-python"
    read, write = os.pipe()
    with ExitStack() as stack, open(read) as output:
        agents = [
            stack.enter_context(
                running(
                    "torchrun",
                    f"--rdzv-conf=is_host={is_host}",
                    *options.split(),
                    *PROGRAM,
                    stdout=write,
                )
            )
            for is_host in (1, 0)
        ]
        os.close(write)
        return time_loss(output, agents[1].pid)


def main() -> None:
    os.environ.update(OMP_NUM_THREADS="1", GLOO_SOCKET_IFNAME="lo")
    # In a store that outlives a restart, torchrun's new ranks can read the old ones' addresses.
    os.environ["TORCH_DISABLE_SHARE_RDZV_TCP_STORE"] = "1"
    rounds = [(with_covey(), with_torchrun(29400 + turn)) for turn in range(ROUNDS)]
    for peer, seconds in zip(("covey", "torchrun"), zip(*rounds, strict=True), strict=True):
        emit_times(peer, "C.shrink", seconds)


if __name__ == "__main__":
    main()
