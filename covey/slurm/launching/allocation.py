"""A job that only holds nodes, for as long as salloc or a lone srun needs them."""

import asyncio
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import AsyncGenerator
from contextlib import aclosing, asynccontextmanager, suppress
from dataclasses import dataclass

from covey.client.cluster import AsyncCluster, AsyncJob
from covey.client.output import why_waiting
from covey.client.watch import Watch
from covey.slurm.launching import variables
from covey.slurm.launching.bookings import Bookings
from covey.slurm.launching.submitting import Request
from covey.slurm.main import say
from covey.slurm.notation import read_count
from covey.slurm.options import Given
from covey_schemas.errors import CoveyError
from covey_schemas.jobs import JobView
from covey_schemas.output import WriteInput

_STOPPING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


@dataclass
class Allocation:
    """Set `exit_code` to end the job with it. Otherwise it is cancelled, unless it is `kept`."""

    view: JobView
    environment: dict[str, str]
    """For commands that are to use it."""
    exit_code: int | None = None
    kept: bool = False


@asynccontextmanager
async def allocate(
    cluster: AsyncCluster, given: Given, request: Request, remarks: list[str]
) -> AsyncGenerator[Allocation, None]:
    """Wait for the nodes. A stopping signal meanwhile withdraws the job."""
    patience = given.read("immediate", lambda text: read_count(text or "1"))
    tell = (lambda _: None) if "quiet" in given else say
    submission = await request.prepare(cluster, attach="pipe")
    for remark in remarks + submission.remarks:
        tell(remark)
    job = await submission.submit(cluster)
    with (
        _shepherd(job) as shepherd,
        tempfile.TemporaryDirectory(prefix=f"slurm-{job.id}-") as folder,
    ):
        allocation, relay = None, None
        try:
            watch = await job.watch()
            view = await _granted(watch, patience, "quiet" in given)
            own = {
                name: value for name, value in os.environ.items() if not name.startswith("SLURM")
            }
            own |= submission.variables | variables.with_commands(own.get("PATH"))
            own |= variables.of_place(job.id, hosts_of(view)) | {variables.FOLDER: folder}
            own |= variables.for_mpi(own, [one.address or one.node for one in view.processes])
            relay = asyncio.create_task(_relay(job, Bookings(folder), ready := asyncio.Event()))
            relay.add_done_callback(lambda _: ready.set())
            await ready.wait()
            yield (allocation := Allocation(view, own))
        finally:
            if relay:
                relay.cancel()
            await _release(job, allocation)
            assert shepherd.stdin is not None
            shepherd.stdin.write(b"\n")


def hosts_of(view: JobView) -> list[str]:
    """The names of a running job's nodes, in their order."""
    places = {one.node: one.address or one.node for one in view.processes}
    return variables.host_names(list(places), list(places.values()))


def _shepherd(job: AsyncJob) -> "subprocess.Popen[bytes]":
    """Cancels the job if this process is killed."""
    cancel = [sys.executable, "-E", "-P", "-m", "covey.slurm", "scancel", job.id]
    return subprocess.Popen(
        ["/bin/sh", "-c", 'read -r line || exec "$@"', "sh", *cancel],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )


async def _granted(watch: Watch, patience: int | None, quiet: bool) -> JobView:
    job, loop = watch.view.job, asyncio.get_running_loop()

    async def wait() -> JobView:
        view = await watch.until(lambda view: view.state == "running" or why_waiting(view))
        if (reason := why_waiting(view)) and not quiet:
            say(f"job {job} queued and waiting for resources: {reason.message}")
        view = await watch.until(lambda view: view.state == "running")
        if reason and not quiet and not watch.ended:
            say(f"job {job} has been allocated resources")
        return view

    waiting = asyncio.create_task(wait())
    for number in _STOPPING:
        loop.add_signal_handler(number, waiting.cancel)
    try:
        view = await asyncio.wait_for(waiting, patience)
    except TimeoutError:
        raise CoveyError("Unable to allocate resources: Requested nodes are busy") from None
    except asyncio.CancelledError:
        raise CoveyError(f"Job allocation {job} has been revoked") from None
    finally:
        for number in _STOPPING:
            loop.remove_signal_handler(number)
    if watch.ended:
        why = view.reason.message if view.reason else view.state
        raise CoveyError(f"Job allocation {job} has been revoked: {why}")
    return view


async def _relay(job: AsyncJob, bookings: Bookings, ready: asyncio.Event) -> None:
    async with aclosing(job.logs(rank=0, follow=True)) as output:
        async for piece in output:
            ready.set()
            for number in piece.data.split() if piece.stream == "stdout" else ():
                bookings.signal(int(number))


async def _release(job: AsyncJob, allocation: Allocation | None) -> None:
    if allocation is None or (allocation.exit_code is None and not allocation.kept):
        await job.cancel()
    elif not allocation.kept:
        first, code = allocation.view.processes[0], b"%d\n" % (allocation.exit_code or 0)
        try:
            await job.link.insist(WriteInput(first.node, first.id, 0, code, eof=True))
        except CoveyError:
            await job.cancel()
        # Whoever asks next finds that it has ended.
        with suppress(TimeoutError):
            await job.wait(5)
