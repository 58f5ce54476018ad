"""scancel: cancels or signals jobs."""

import os
import signal

from covey.client.cluster import AsyncCluster, AsyncJob
from covey.client.finding import for_each
from covey.slurm import signals
from covey.slurm.main import connected, say
from covey.slurm.options import Given, Table
from covey.slurm.reporting import changing, formats, selecting
from covey.slurm.reporting.rows import LIVE, PENDING, Row, read_states
from covey.slurm.reporting.selecting import Chosen, Filters, JobId
from covey_schemas import senders
from covey_schemas.errors import UsageError
from covey_schemas.units import signal_number

OPTIONS = Table(
    "A,account= b,batch M,cluster,clusters= ctld f,full help H,hurry me n,jobname,name="
    " w,nodelist= p,partition= q,qos= Q,quiet s,signal= t,states,state= u,user= v,verbose wckey="
)


def main(arguments: list[str]) -> int:
    values, words = OPTIONS.parse(arguments, mixed=True)
    if "help" in (given := Given(values)):
        return formats.print_help("scancel [OPTIONS] [JOB[_TASK]...]", OPTIONS)
    asked, number = selecting.read_ids(words), given.read("signal", signal_number)
    number = None if number == signal.SIGKILL else number
    # An empty word is an unset variable, and must not leave the filters to choose alone.
    if not asked and (words or not given.latest("state", *Filters.OPTIONS)):
        raise UsageError("No job identification provided. Give ids, or a filter such as --me.")
    if steps := [one.text for one in asked if one.step not in (None, "batch")]:
        raise UsageError(f"{steps[0]} is a step, and covey keeps none. Signal its srun instead.")
    filters, states = Filters(given), given.read("state", read_states) or LIVE
    changing.outlive_own_job()

    async def body(cluster: AsyncCluster) -> int:
        await filters.prepare(cluster, own=not asked and not _is_admin(cluster))
        found = await selecting.look_up(cluster, asked)
        chosen = selecting.merged(found) if asked else await filters.jobs(cluster, False)
        by_job = {one.view.job: one for one in chosen}
        rows = [row for row in await selecting.rows_of(cluster, chosen, False) if row.state in LIVE]
        meant = [row for row in rows if row.state in states and filters.matches(row)]
        if number is None:
            spared = {
                row.view.job for row in rows if row.state not in states or not filters.matches(row)
            }
            return int(not await _cancel(cluster, meant, by_job, spared))
        running = [row for row in meant if row.state != PENDING]

        async def send(row: Row) -> bool:
            to_shell = "batch" in given or by_job[row.view.job].step == "batch"
            job = cluster.job(row.view.job)
            return await changing.attempt(_signal(job, row, number, to_shell, "full" in given))

        sent = all(await for_each(running, send))
        missed = [] if "quiet" in given else _missed(asked, found, rows)
        for one in missed:
            say(f"error: Kill job error on job id {one.text}: it does not run.")
        return int(not sent or bool(missed))

    return connected(body)


def _is_admin(cluster: AsyncCluster) -> bool:
    sender = senders.of_url(cluster.link.url)
    return sender.role == senders.Role.ADMIN if sender else os.getuid() == 0


def _missed(asked: list[JobId], found: list[Chosen | None], rows: list[Row]) -> list[JobId]:
    running = {
        (row.view.job, task) for row in rows if row.state != PENDING for task in (row.task, None)
    }
    return [
        job_id
        for job_id, one in zip(asked, found, strict=True)
        if not (one and any((one.view.job, task) in running for task in one.tasks or [None]))
    ]


async def _cancel(
    cluster: AsyncCluster, rows: list[Row], chosen: dict[str, Chosen], spared: set[str]
) -> bool:
    """An array is cancelled as a whole, unless some of its tasks are to stay."""
    rounds: tuple[dict[tuple[str, int | None], None], ...] = {}, {}
    for row in rows:
        job = row.view.job
        is_whole = chosen[job].tasks is None and job not in spared
        tasks = [None] if is_whole else [one.task for one in row.each_task()]
        has_started = row.view.state == "running" if is_whole else row.state != PENDING
        rounds[has_started].update(dict.fromkeys((job, task) for task in tasks))

    async def cancel(target: tuple[str, int | None]) -> bool:
        return await changing.attempt(cluster.job(target[0]).cancel(target[1]))

    # From the back of the queue, or each would make room for the next to start.
    done = [await for_each(list(targets)[::-1], cancel) for targets in rounds]
    return all(map(all, done))


async def _signal(job: AsyncJob, row: Row, number: int, to_shell: bool, to_all: bool) -> None:
    if not row.record.kind:
        await job.signal(number, task=row.task)
        return
    has_shell = row.record.kind == "sbatch"
    for shell in (False, True) if to_all and has_shell else (to_shell and has_shell,):
        await job.signal(signals.carrier(number, shell), task=row.task)
