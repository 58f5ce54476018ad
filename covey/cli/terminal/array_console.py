"""An array on the terminal: its tasks' lines, with its progress below them."""

import asyncio
import math
import os
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import replace

from covey.cli.terminal import descriptors
from covey.cli.terminal.console import Console
from covey.cli.terminal.descriptors import STDERR
from covey.cli.terminal.prefixing import Prefixer, Write
from covey.cli.terminal.summaries import describe_counts
from covey.cli.terminal.tables import tasks_ended
from covey.client.link import Link
from covey.client.output import Output, Reader, ranks_that_write
from covey.client.task_output import TaskReader
from covey.client.watch import Watch
from covey_schemas.backoff import Backoff
from covey_schemas.jobs import ArrayView
from covey_schemas.units import format_duration

_CELLS = 20
_ERASE = b"\r\x1b[K"
_FIRST_LINE_SECONDS = 5.0
_LONGEST_SILENCE = 300.0


class ArrayConsole(Console):
    """Lines are prefixed by task and any rank. The bar is erased for each write, not to mix in."""

    def __init__(self, job: str, explainer: Link | None = None) -> None:
        super().__init__(job, 1, explainer)
        self._prefixer = self._tasks = Prefixer(1, self._shared, self._terminals, self._label)
        self._ranks = 1
        self._task: int | None = None
        self._bar = b""
        self._drawn = self._line_is_open = False

    async def show(self, reader: Reader | TaskReader) -> None:
        self._ranks = ranks_that_write(reader.watch.view)
        await super().show(reader)

    def _label(self, source: int) -> bytes:
        return b"%d.%d" % divmod(source, self._ranks) if self._ranks > 1 else b"%d" % source

    async def output(self, output: Output) -> None:
        # A task's last line may lack its newline, and must still come before the next task's.
        if output.task != self._task:
            self._task = output.task
            await self._write(self._tasks.release(math.inf))
        source = (output.task or 0) * self._ranks + output.rank
        await super().output(replace(output, task=None, rank=source))

    @asynccontextmanager
    async def progress(self, watch: Watch) -> AsyncIterator[None]:
        """Show how far the array has come. Without a terminal, that is a line now and then."""
        drawing = STDERR in self._terminals and os.environ.get("TERM") != "dumb"
        showing = asyncio.create_task(self._draw(watch) if drawing else self._tell(watch))
        try:
            yield
        finally:
            showing.cancel()
            # An error of the connection or the terminal also meets the body, which reports it.
            await asyncio.gather(showing, return_exceptions=True)
            self._bar = b""
            if self._drawn:
                with suppress(OSError):
                    await self._write([(STDERR, b"")])

    async def _draw(self, watch: Watch) -> None:
        first: tuple[float, int] | None = None
        while not watch.ended:
            await watch.poll()
            if watch.view.state == "running" and (array := watch.view.array):
                now, done = time.monotonic(), array.succeeded + array.failed
                first = first or (now, done)
                columns = os.get_terminal_size(STDERR).columns or 80
                text = _bar(array, now - first[0], done - first[1])
                self._bar = text[: columns - 1].encode()
                await self._write([(STDERR, b"")])

    async def _tell(self, watch: Watch) -> None:
        pauses = Backoff(_FIRST_LINE_SECONDS, _LONGEST_SILENCE)
        pause, told = pauses.next(), None
        while True:
            await asyncio.sleep(pause)
            await watch.poll()
            array = watch.view.array
            if watch.view.state == "running" and array and describe_counts(array) != told:
                told, pause = describe_counts(array), pauses.next()
                await self.remark(f"job {self._job}: {told}")

    async def _write(self, writes: list[Write]) -> None:
        async with self._writing:
            if not writes:
                return
            for descriptor, data in writes:
                if data and descriptor in self._terminals:
                    self._line_is_open = not data.endswith(b"\n")
            erase = [(STDERR, _ERASE)] * self._drawn
            self._drawn = bool(self._bar) and not self._line_is_open
            await descriptors.write([*erase, *writes, *[(STDERR, self._bar)] * self._drawn])


def _bar(array: ArrayView, seconds: float, done_meanwhile: int) -> str:
    done = tasks_ended(array)
    text = f"[{'#' * (_CELLS * done // array.total):.<{_CELLS}}] {describe_counts(array)}"
    if done_meanwhile and seconds >= 1:
        left = math.ceil((array.total - done) * seconds / done_meanwhile)
        text += f", about {format_duration(left)} left"
    return text
