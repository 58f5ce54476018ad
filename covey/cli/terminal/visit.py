"""One `covey exec`: the command's output and input, and what signals do to it."""

import asyncio
import os
import signal
from contextlib import aclosing, suppress
from dataclasses import replace
from errno import EIO

from covey.cli.terminal.console import Console
from covey.cli.terminal.input_relay import InputRelay, window
from covey.cli.terminal.text import remark
from covey.client.beside import Beside, Group, GroupOptions, describe_exit, exit_code
from covey.client.cluster import AsyncCluster, AsyncJob
from covey.client.concurrency import run_together
from covey.client.output import Output
from covey_schemas.errors import CoveyError

_LEAVING_SECONDS = 2


class Visit:
    """Ctrl-C, SIGTERM or SIGHUP stops the command, and a second signal stops waiting for it."""

    def __init__(
        self, cluster: AsyncCluster, job: AsyncJob, process: Beside, options: GroupOptions
    ) -> None:
        self._link, self._job, self._process, self._options = cluster.link, job, process, options
        self._console = Console(job.id, ranks=1)
        self._signals: asyncio.Queue[int] = asyncio.Queue()
        self._group: Group | None = None
        self._started = asyncio.Event()

    async def run(self) -> int:
        """Returns the code to exit with."""
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
                asyncio.get_running_loop().add_signal_handler(
                    number, self._signals.put_nowait, number
                )
        staying = asyncio.create_task(self._stay())
        signalled = asyncio.create_task(self._signals.get())
        await asyncio.wait([staying, signalled], return_when=asyncio.FIRST_COMPLETED)
        if not signalled.done():
            return staying.result()
        stopping = asyncio.create_task(self._stop())
        again = asyncio.create_task(self._signals.get())
        # A start that was sent has its answer soon, and can then be stopped.
        patience = None if self._group else _LEAVING_SECONDS
        await asyncio.wait([staying, again], timeout=patience, return_when=asyncio.FIRST_COMPLETED)
        if not staying.done() and self._group:
            remark(f"left. The command ends with job {self._job.id} at the latest.")
        for task in (staying, stopping, again):
            task.cancel()
        await asyncio.gather(staying, stopping, again, return_exceptions=True)
        return 128 + signalled.result()

    async def _stop(self) -> None:
        await self._started.wait()
        assert self._group is not None
        await self._group.stop()

    async def _stay(self) -> int:
        process, options = self._process, self._options
        if pty := process.attach == "pty":
            process = replace(process, window=window())
            if kind := os.environ.get("TERM"):
                options = options | {"env": {"TERM": kind, **(options.get("env") or {})}}
        group = self._group = await self._job.start([process], **options)
        self._started.set()
        (member,) = group.members
        relay = InputRelay(self._link, pty) if process.attach else None
        try:
            extra = [relay.serve(member.host.node, member.id)] if relay else []
            await run_together([self._show(group)], extra)
        except (OSError, CoveyError) as error:
            await group.__aexit__()
            if isinstance(error, CoveyError | BrokenPipeError):
                raise
            if error.errno == EIO:
                return 128 + signal.SIGHUP
            raise CoveyError(f"cannot write the output: {error.strerror}.") from None
        if why := describe_exit(group.exits[0]):
            with suppress(OSError):
                await self._console.remark(why)
        return exit_code(group.exits[0])

    async def _show(self, group: Group) -> None:
        async with aclosing(group.output()) as pieces:
            async for piece in pieces:
                await self._console.output(Output(1, 0, piece.stream, piece.data))
