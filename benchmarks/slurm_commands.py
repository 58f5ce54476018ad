"""sbatch and squeue beside `covey submit` and `covey jobs`, in turns, as installed commands.

The jobs are held, so that none competes with the commands for a core. `cpu` is the command's own.
"""

import asyncio
import resource
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from peers.workloads import SLOTS, TRUE, emit, emit_times
from throwaway import COVEY, cluster, covey_command

import covey
from covey.client.finding import LIVE, for_each

TURNS, LONG_TURNS, WAITING = 20, 5, 10_000


def run(command: list[str]) -> tuple[float, float, int]:
    """Its seconds, its seconds of CPU, and how many lines it printed."""
    began, before = time.monotonic(), resource.getrusage(resource.RUSAGE_CHILDREN)
    printed = subprocess.check_output(command, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE)
    seconds, after = time.monotonic() - began, resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return seconds, cpu, printed.count(b"\n")


def compare(workload: str, turns: int, lines: int, commands: dict[str, list[str]]) -> None:
    samples = [list(map(run, commands.values())) for _ in range(turns + 1)][1:]
    for name, own in zip(commands, zip(*samples, strict=True), strict=True):
        seconds, cpu, printed = zip(*own, strict=True)
        assert set(printed) == {lines}, f"{name} printed {printed} lines"
        emit_times(name, workload, seconds)
        emit(name, f"{workload}.cpu", statistics.median(cpu) * 1e3, "ms")


async def fill_queue() -> None:
    """With jobs that have the command line of the first, which is sbatch's."""
    async with covey.aconnect() as client:
        views = await client.jobs(states=LIVE)

        async def submit(_: int) -> None:
            await client.submit(
                views[0].command,
                name="job.sh",
                replicas=1,
                per_node=1,
                solo=True,
                time_limit=300,
                hold=True,
            )

        await for_each(list(range(WAITING - len(views))), submit)


def main() -> None:
    with cluster("--cpus", SLOTS), tempfile.TemporaryDirectory() as folder:
        covey_command("slurm", "install", folder)
        (script := Path(folder, "job.sh")).write_text(f"#!/bin/sh\n#SBATCH --time=5\n{TRUE}\n")
        submitting = {
            "sbatch": [f"{folder}/sbatch", "--hold", str(script)],
            "covey submit": [COVEY, "submit", "--hold", "--time-limit", "5m", "--", TRUE],
        }
        listing = {"squeue": [f"{folder}/squeue"], "covey jobs": [COVEY, "jobs"]}
        compare("submit", TURNS, 1, submitting)
        compare("list", TURNS, 1 + len(submitting) * (TURNS + 1), listing)
        asyncio.run(fill_queue())
        compare(f"list_{WAITING}", LONG_TURNS, 1 + WAITING, listing)


if __name__ == "__main__":
    main()
