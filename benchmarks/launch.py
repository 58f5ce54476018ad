"""covey on the peers' launch workloads, as shipped: durable log, journal, output kept."""

import asyncio
import os
import random
import signal
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from peers.workloads import (
    BATCH,
    BATCHES,
    RANK_COMMAND,
    RANK_PYTHON,
    RANKS,
    RESTARTS,
    SLEEPER,
    SLOTS,
    TRUE,
    emit_launch,
    emit_rate,
    emit_times,
    sample,
)
from throwaway import cluster, covey_command

import covey

PEER = "covey"
SHARE = SLOTS / RANKS


async def run(client: covey.AsyncCluster, command: list[str], **options: object) -> None:
    outcome = await (await client.submit(command, **options)).wait()
    assert outcome.state == "succeeded", outcome


def restart_time(loop: asyncio.Runner, client: covey.AsyncCluster) -> float:
    """Kill one rank, and time until every rank of the first retry has printed its id."""
    with TemporaryDirectory() as folder:
        os.mkfifo(pipe := Path(folder, "ids"))
        script = f"import os; os.dup2(os.open({str(pipe)!r}, os.O_WRONLY), 1); {SLEEPER}"
        with open(os.open(pipe, os.O_RDWR)) as ids:
            options = {"replicas": RANKS, "cpus": SHARE, "retries": 1}
            job = loop.run(client.submit([RANK_PYTHON, "-c", script], **options))
            pids = [int(ids.readline()) for _ in range(RANKS)]
            time.sleep(random.uniform(0.3, 0.5))
            start = time.monotonic()
            os.kill(random.choice(pids), signal.SIGKILL)
            pids = [int(ids.readline()) for _ in range(RANKS)]
            elapsed = time.monotonic() - start
    loop.run(job.cancel())
    loop.run(job.wait())
    return elapsed


def main() -> None:
    with cluster("--cpus", SLOTS), asyncio.Runner() as loop:
        client = loop.run(covey.aconnect().__aenter__())
        emit_launch(PEER, lambda: loop.run(run(client, [TRUE])))
        array = sample(lambda: loop.run(run(client, [TRUE], array=f"1-{BATCH}")), BATCHES)
        emit_rate(PEER, "B.throughput", array)
        gang = sample(lambda: loop.run(run(client, RANK_COMMAND, replicas=RANKS, cpus=SHARE)), 20)
        emit_times(PEER, "C.gang", gang)
        whole = "run", "-n", RANKS, "--cpus", SHARE, "--", *RANK_COMMAND
        emit_times(PEER, "C.command", sample(lambda: covey_command(*whole), 10))
        emit_times(PEER, "C.restart", [restart_time(loop, client) for _ in range(RESTARTS)])
        loop.run(client.close())


if __name__ == "__main__":
    main()
