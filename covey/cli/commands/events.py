"""The commands that write the log out: `events` and `export`."""

import asyncio
import signal
import sys
from contextlib import aclosing
from functools import partial
from pathlib import Path
from typing import Annotated, BinaryIO

from covey.cli.connecting import connected, settled_url
from covey.cli.parameters import AsJson, complete_job, file_argument, option, spelled, switch
from covey.cli.terminal.progress import progress
from covey.cli.terminal.text import remark
from covey.client.cluster import AsyncCluster
from covey.client.events import read_events
from covey.client.finding import find_job, is_number
from covey.client.link import Link
from covey.drafts import replacing
from covey.replay.export import with_offset
from covey.replay.sources import Progress, export_log
from covey.replay.tails import FailureReader
from covey_schemas.base import check, is_name
from covey_schemas.errors import Rejected, Unavailable, UsageError
from covey_schemas.units import plural, read_moment

_ANSWER_SECONDS = 2


def events(
    from_start: Annotated[bool, switch("--from-start", "Begin at the start.")] = False,
    since: Annotated[str | None, option("TIME", "Begin 2h ago, or at 2025-06-30T14:00.")] = None,
    after: Annotated[int | None, option("OFFSET", "Begin after this offset.", min=-1)] = None,
    until: Annotated[str | None, option("TIME", "End at this time.")] = None,
    job: Annotated[
        str | None, option("JOB", "Only this job's.", autocompletion=complete_job)
    ] = None,
    types: Annotated[
        list[str] | None,
        spelled("--type", metavar="TYPE", help="Only job.failed, or 'job.*'. Repeatable."),
    ] = None,
    follow: Annotated[bool, spelled("-f", "--follow", help="Wait for more.")] = False,
    as_json: AsJson = False,
) -> None:
    """Print events as JSON Lines. With --follow and no start or job, only new ones."""
    if from_start + (since is not None) + (after is not None) > 1:
        raise UsageError("--from-start, --since and --after each name a start. Give one.")
    for field, moment in (("since", since), ("until", until)):
        check(field, read_moment, moment)
    if job is not None and not is_number(job):
        job = connected(partial(_id_of, job))
    stream = read_events(
        settled_url(),
        from_start=from_start,
        since=None if since is None else read_moment(since),
        after=after,
        until=None if until is None else read_moment(until),
        job=job,
        types=types or (),
        follow=follow,
    )
    last = after

    async def show() -> None:
        nonlocal last
        async with aclosing(stream):
            async for event in stream:
                sys.stdout.buffer.write(with_offset(event.offset, event.json))
                last = event.offset
                if follow:
                    sys.stdout.buffer.flush()

    try:
        asyncio.run(show())
        if last == after and job is not None:
            remark(f"no event of job {job} matches")
    except KeyboardInterrupt:
        if last is not None:
            remark(f"stopped. Carry on with --after {last}.")
        raise SystemExit(128 + signal.SIGINT) from None


async def _id_of(word: str, cluster: AsyncCluster) -> str:
    """The log also has jobs that the services have forgotten, and is read while they are away."""
    try:
        async with asyncio.timeout(_ANSWER_SECONDS if is_name(word) else None):
            return await find_job(cluster.link, word)
    except (Rejected, Unavailable, TimeoutError):
        if not is_name(word):
            raise
        return word


def export(
    file: Annotated[Path, file_argument("FILE", "Where to write, or - for stdout.")],
    last_lines: Annotated[
        bool, switch("--last-lines", "Include the end of failed jobs' output, which is private.")
    ] = False,
) -> None:
    """Write the whole log to a file, which `covey replay` reads with no broker."""
    url = settled_url()

    async def write(out: BinaryIO, update: Progress) -> tuple[int, FailureReader | None]:
        if not last_lines:
            return await export_log(url, out, update), None
        failures = FailureReader(link := Link(None))
        try:
            return await export_log(url, out, update, failures), failures
        finally:
            await link.close()

    with replacing(file) as out, progress("exporting") as update:
        count, failures = asyncio.run(write(out, update))
    remark(f"wrote {count:,} messages to {file}")
    if failures is not None:
        remark(_describe_output(failures))


def _describe_output(reader: FailureReader) -> str:
    told = f"it has the last lines of {reader.found:,} of {plural(reader.failures, 'failure')}."
    if reader.found == reader.failures:
        return told
    return f"{told} The rest are pruned, on nodes that do not answer, or not yours to read."
