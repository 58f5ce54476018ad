"""salloc: holds nodes while a command, or a shell, runs here."""

import asyncio
import os
import signal
from contextlib import suppress

from covey.client.cluster import AsyncCluster
from covey.client.concurrency import run_together
from covey.slurm.launching import table
from covey.slurm.launching.allocation import Allocation, allocate
from covey.slurm.launching.submitting import Request
from covey.slurm.main import connected, say
from covey.slurm.options import Given
from covey.slurm.record import Record


def main(arguments: list[str]) -> int:
    values, words = table.SALLOC.parse(arguments)
    given = Given([*table.from_variables("SALLOC_", table.SALLOC), *values])
    if "help" in given:
        print(table.usage("salloc [OPTIONS] [COMMAND [ARGUMENT...]]", table.SALLOC))
        return 0
    remarks = table.judge(given)
    # By this name Lightning knows that it must start its processes itself.
    request = Request(given, Record("salloc", {}, words), "interactive")
    tell = (lambda _: None) if "quiet" in given else say

    async def body(cluster: AsyncCluster) -> int:
        async with allocate(cluster, given, request, remarks) as allocation:
            tell(f"Granted job allocation {allocation.view.job}")
            allocation.kept = "no-shell" in given
            if allocation.kept:
                return 0
            command = words or [os.environ.get("SHELL") or "/bin/sh"]
            code = await _run(cluster, allocation, command, given.text("chdir") or None)
            allocation.exit_code = code
            tell(f"Relinquishing job allocation {allocation.view.job}")
            return code

    return connected(body)


async def _run(
    cluster: AsyncCluster, allocation: Allocation, command: list[str], cwd: str | None
) -> int:
    child = await asyncio.create_subprocess_exec(*command, env=allocation.environment, cwd=cwd)
    loop = asyncio.get_running_loop()

    def pass_on(number: int) -> None:
        with suppress(ProcessLookupError):
            child.send_signal(number)

    async def report_the_end() -> None:
        view = await cluster.job(allocation.view.job).wait()
        say(f"Job allocation {view.job} has been revoked: {view.reason and view.reason.message}")

    for number in (signal.SIGTERM, signal.SIGHUP):
        loop.add_signal_handler(number, pass_on, number)
    # The terminal sends these to the command too.
    for number in (signal.SIGINT, signal.SIGQUIT):
        loop.add_signal_handler(number, lambda: None)
    await run_together([child.wait()], [report_the_end()])
    code = await child.wait()
    return 128 - code if code < 0 else code
