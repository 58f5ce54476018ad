"""One `covey run` or `covey attach`: the job's output and input, and what signals do to it."""

import asyncio
import os
import signal
from contextlib import suppress
from errno import EIO

from covey.cli.terminal.array_console import ArrayConsole
from covey.cli.terminal.console import Console
from covey.cli.terminal.descriptors import STDIN
from covey.cli.terminal.input_relay import InputRelay, has_input
from covey.cli.terminal.summaries import describe_detach, describe_end, remark_on_places, summarize
from covey.cli.terminal.text import remark
from covey.client.cluster import AsyncCluster, AsyncJob
from covey.client.concurrency import Work, run_together
from covey.client.output import Reader, ranks_that_write
from covey.client.task_output import TaskReader
from covey.client.watch import Watch
from covey_schemas.errors import EXIT_COVEY, Code, CoveyError, Rejected, UsageError
from covey_schemas.jobs import SubmitJob


class Attachment:
    """Ctrl-C or SIGTERM cancels a job that it submits, and a second one stops waiting.

    SIGHUP detaches. So does each of them from a job that was there before.
    """

    def __init__(
        self, cluster: AsyncCluster, job: SubmitJob | AsyncJob, tail: int | None = None
    ) -> None:
        if tail is not None and tail < 0:
            raise UsageError(f"--tail: {tail} is not a number of lines. Give 0 or more.")
        self._cluster, self._tail = cluster, tail
        self._spec = job if isinstance(job, SubmitJob) else None
        self._job = job if isinstance(job, AsyncJob) else None
        self._interrupted = asyncio.Event()
        self._cancel_accepted = False
        self._leave: asyncio.Future[int] = asyncio.get_running_loop().create_future()

    async def run(self) -> int:
        """Submit the job if it is new, and stay with it. Returns the code to exit with."""
        loop = asyncio.get_running_loop()
        for number in (signal.SIGINT, signal.SIGTERM):
            loop.add_signal_handler(number, self._on_signal, number)
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
            loop.add_signal_handler(signal.SIGHUP, self._on_signal, signal.SIGHUP)
        staying = asyncio.create_task(self._stay())
        await asyncio.wait([staying, self._leave], return_when=asyncio.FIRST_COMPLETED)
        if staying.done():
            return staying.result()
        staying.cancel()
        await asyncio.wait([staying])
        remark(self._describe_leaving())
        return 128 + self._leave.result()

    def _on_signal(self, number: int) -> None:
        if self._spec and number != signal.SIGHUP and not self._interrupted.is_set():
            self._interrupted.set()
        elif not self._leave.done():
            self._leave.set_result(number)

    def _describe_leaving(self) -> str:
        if self._job is None:
            return "interrupted while submitting. `covey jobs` shows whether the job was accepted."
        if self._cancel_accepted:
            return (
                f"job {self._job.id} is still stopping. `covey wait {self._job.id}` waits for it."
            )
        return describe_detach(self._job.id)

    async def _stay(self) -> int:
        if self._spec is not None:
            self._job = await self._cluster.submit_spec(self._spec)
            await remark_on_places(self._cluster, self._spec)
        job = self._job
        assert job is not None
        try:
            watch = await job.watch()
            console = self._console(watch)
            await run_together([self._show(watch, console)], self._chores(job, watch, console))
            return await self._report(console, watch)
        except BrokenPipeError:
            # As in `yes | head`: the program itself would have ended here.
            if self._spec is not None:
                await job.cancel()
            return 128 + signal.SIGPIPE
        except CoveyError as error:
            raise CoveyError(f"{error}\n{describe_detach(job.id)}") from None
        except OSError as error:
            if error.errno == EIO:
                return 128 + signal.SIGHUP
            raise CoveyError(
                f"cannot write the output: {error.strerror}.\n{describe_detach(job.id)}"
            ) from None

    def _console(self, watch: Watch) -> Console:
        view = watch.view
        if view.array:
            return ArrayConsole(view.job, watch.link)
        ranks = ranks_that_write(view)
        # Until its data is found, a job does not know how many processes it has.
        near = self._spec.near if self._spec else view.spec.get("near")
        return Console(view.job, max(ranks, 2) if near else ranks, watch.link)

    def _chores(self, job: AsyncJob, watch: Watch, console: Console) -> list[Work]:
        if self._spec is None:
            return [self._resume_input(watch, console)]
        chores: list[Work] = [self._cancel_on_interrupt(job, console)]
        if attach := self._spec.attach:
            chores.append(InputRelay(watch.link, attach == "pty").follow(watch, console))
        return chores

    async def _resume_input(self, watch: Watch, console: Console) -> None:
        # The end of /dev/null would close the job's input for good.
        if not (attach := watch.view.spec.get("attach")) or watch.ended or not has_input():
            return
        if attach == "pty" and os.isatty(STDIN):
            await console.remark(f"job {watch.view.job} has the keys. Ctrl-P Ctrl-Q detaches.")
        relay = InputRelay(watch.link, attach == "pty", lambda: self._on_signal(signal.SIGINT))
        try:
            await relay.follow(watch, console)
        except Rejected as error:
            if error.code != Code.FORBIDDEN:
                raise
            await console.remark(f"input is not passed on: {error}")

    async def _show(self, watch: Watch, console: Console) -> None:
        if isinstance(console, ArrayConsole):
            async with console.progress(watch):
                await console.show(TaskReader(watch, tail=self._tail, follow=True))
        else:
            earlier = watch.view.earlier
            first = None if self._tail is not None else earlier[0].attempt if earlier else 1
            await console.show(
                Reader(watch, attempt=first, tail=self._tail, follow=True, onward=True)
            )

    async def _cancel_on_interrupt(self, job: AsyncJob, console: Console) -> None:
        await self._interrupted.wait()
        # The remark may be stuck behind output that nobody reads, so it must not go first.
        cancelling = asyncio.create_task(job.cancel())
        with suppress(OSError):
            if not (await asyncio.wait([cancelling], timeout=1))[0]:
                await console.remark("the cluster is slow to answer. Ctrl-C again detaches.")
        if not await cancelling:
            self._on_signal(signal.SIGINT)
            return
        self._cancel_accepted = True
        await console.remark(f"cancelling job {job.id}. Ctrl-C again stops waiting for it.")

    async def _report(self, console: Console, watch: Watch) -> int:
        view = watch.view
        if view.state != "succeeded" or view.array:
            # A single process's last lines are the ones just above.
            alone = ranks_that_write(view) == 1 and not view.array
            text = describe_end(view) if alone else await summarize(watch.link, view)
            with suppress(OSError):
                await console.remark(text)
        return EXIT_COVEY if view.exit_code is None else view.exit_code
