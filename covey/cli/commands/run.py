"""The commands that start a job."""

import asyncio
import os
from contextlib import suppress

import msgspec

from covey.cli.connecting import connected
from covey.cli.job_options import with_job_options
from covey.cli.terminal.descriptors import STDOUT
from covey.cli.terminal.summaries import describe_end, describe_wait, remark_on_places
from covey.cli.terminal.text import remark
from covey.client.cluster import AsyncCluster
from covey.client.output import why_waiting
from covey.client.submission import is_array
from covey_schemas.errors import CoveyError, UsageError
from covey_schemas.jobs import SubmitJob

_VERDICT_SECONDS = 2


@with_job_options
def run(spec: SubmitJob) -> None:
    """Run a job, show its output, and exit with its code.

    Starts a local cluster if there is none. Ctrl-C cancels the job.
    """
    from covey.cli.autostart import ensure_up
    from covey.cli.terminal.attachment import Attachment
    from covey.cli.terminal.input_relay import has_input

    if spec.attach is None and not is_array(spec) and has_input():
        spec = msgspec.structs.replace(spec, attach="pipe")
    ensure_up()
    raise SystemExit(connected(lambda cluster: Attachment(cluster, spec).run()))


@with_job_options
def submit(spec: SubmitJob) -> None:
    """Queue a job, and print its id."""
    if spec.attach:
        raise UsageError("--pty needs someone at the terminal. Use `covey run --pty`.")

    async def body(cluster: AsyncCluster) -> None:
        job = await cluster.submit_spec(spec)
        try:
            os.write(STDOUT, f"{job.id}\n".encode())
        except OSError as error:
            raise CoveyError(
                f"job {job.id} is submitted, but its id cannot be printed: {error.strerror}."
            ) from None
        # The job is accepted, so no trouble from here on may look like a failure to submit.
        with suppress(TimeoutError, CoveyError):
            async with asyncio.timeout(_VERDICT_SECONDS):
                await remark_on_places(cluster, spec)
                watch = await job.watch()
                view = await watch.until(lambda view: view.phase != "submitted")
            if reason := why_waiting(view):
                remark(describe_wait(job.id, reason))
            elif view.state == "cancelled":
                remark(describe_end(view))

    connected(body)
