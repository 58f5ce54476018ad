"""sbatch: queues a script."""

import os
import sys

from covey.client.cluster import AsyncCluster, AsyncJob
from covey.slurm.launching import script_copy, table
from covey.slurm.launching.files import read_open_mode
from covey.slurm.launching.script import MOST_BYTES, Script, read_script
from covey.slurm.launching.submitting import Request
from covey.slurm.main import connected, say
from covey.slurm.options import Given
from covey.slurm.record import Record
from covey_schemas.errors import UsageError


def main(arguments: list[str]) -> int:
    values, words = table.SBATCH.parse(arguments)
    if "help" in (typed := Given(values)):
        print(table.usage("sbatch [OPTIONS] [SCRIPT [ARGUMENT...]]", table.SBATCH))
        return 0
    script, name = _script(typed, words)
    given = Given([*script.directives, *table.from_variables("SBATCH_", table.SBATCH), *values])
    remarks = script.remarks + table.judge(given)
    files = {name: given.text(name) for name in ("output", "error", "input") if given.text(name)}
    if given.read("open-mode", read_open_mode):
        files["open-mode"] = "append"
    words = [os.path.abspath(words[0]), *words[1:]] if words else []
    request = Request(given, Record("sbatch", files, words), name)

    async def body(cluster: AsyncCluster) -> int:
        submission = await request.prepare(cluster, env=script_copy.pack(script.content))
        for remark in [] if "quiet" in given else remarks + submission.remarks:
            say(remark)
        if "test-only" in given:
            say(f"the job would hold {submission.summary}. Nothing was queued.")
            return 0
        job = await submission.submit(cluster)
        if "parsable" in given or "quiet" not in given:
            print(job.id if "parsable" in given else f"Submitted batch job {job.id}", flush=True)
        return await _wait(job) if "wait" in given else 0

    return connected(body)


def _script(typed: Given, words: list[str]) -> tuple[Script, str]:
    """With the job's default name."""
    if "wrap" in typed:
        if words:
            raise UsageError(f"--wrap takes the place of a script, so {words[0]!r:.60} is extra.")
        return Script(b"#!/bin/sh\n" + os.fsencode(typed.text("wrap")) + b"\n", [], []), "wrap"
    if not words:
        return read_script(sys.stdin.buffer.read(MOST_BYTES + 1), "stdin"), "sbatch"
    with open(words[0], "rb") as file:
        return read_script(file.read(MOST_BYTES + 1), words[0]), os.path.basename(words[0])


async def _wait(job: AsyncJob) -> int:
    """The script's code, the highest of an array's, or 1 where a signal or covey ended it."""
    view = await job.wait()
    if view.array and view.array.failed:
        failed = [task async for task in job.tasks(failed=True)]
        exited = (task for task in failed if task.cause in ("exit", None) and not task.message)
        return max((task.exit_code or 1 for task in exited), default=1)
    is_own = view.reason and view.reason.code == "exit" and view.failure and not view.failure.signal
    return view.exit_code or 0 if is_own or view.state == "succeeded" else 1
