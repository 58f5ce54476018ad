"""HyperQueue through its Python API: server and worker in one child process, client here."""

import contextlib
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator

from hyperqueue import Client, Job
from workloads import (
    BATCH,
    BATCHES,
    SLOTS,
    TRUE,
    emit_launch,
    emit_rate,
    sample,
)  # fmt: skip

PEER = "hyperqueue"
SERVE = f"""
import sys
from hyperqueue.cluster import LocalCluster, WorkerConfig
with LocalCluster(sys.argv[1], WorkerConfig(cores={SLOTS})) as cluster:
    print("ready", cluster.cluster.server_dir, flush=True)
    sys.stdin.read()
"""


@contextlib.contextmanager
def cluster() -> Iterator[Client]:
    with tempfile.TemporaryDirectory() as directory:
        command = [sys.executable, "-c", SERVE, directory]
        pipe = subprocess.PIPE
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as server:
            assert server.stdout is not None
            ready = next(line for line in server.stdout if line.startswith("ready "))
            yield Client(ready.removeprefix("ready ").strip())


def make_job(count: int) -> Job:
    """Build a job whose output is discarded."""
    job = Job()
    for _ in range(count):
        job.program([TRUE], stdout=None, stderr=None)
    return job


def run_polled(client: Client, job: Job, interval: float) -> None:
    """Submit, then poll `forget`, which the server refuses until the job has ended."""
    submitted = client.submit(job)
    while True:
        try:
            client.forget(submitted)
            return
        except Exception as error:  # The binding raises nothing more specific.
            if "Cannot forget" not in str(error):
                raise
            time.sleep(interval)


def run_waited(client: Client, job: Job) -> None:
    """Submit, then use the API's own wait, which raises if a task failed."""
    client.wait_for_jobs([client.submit(job)])


def main() -> None:
    os.environ["RUST_BACKTRACE"] = "0"  # A backtrace for each refused poll would dominate.
    with cluster() as client:
        one, batch = make_job(1), make_job(BATCH)
        run_waited(client, one)
        emit_launch(PEER, lambda: run_polled(client, one, 0.0005))
        run_waited(client, batch)
        emit_rate(PEER, "B.throughput", sample(lambda: run_polled(client, batch, 0.01), BATCHES, 0))


if __name__ == "__main__":
    main()
