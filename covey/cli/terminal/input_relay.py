"""Carries this process's standard input, and its terminal's size, to a process on a node."""

import asyncio
import os
import signal
import stat
import termios
import tty
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from covey.cli.terminal import descriptors
from covey.cli.terminal.console import Console
from covey.cli.terminal.descriptors import STDIN
from covey.client.concurrency import run_together
from covey.client.link import Link
from covey.client.output import ranks_that_write
from covey.client.watch import Watch
from covey_schemas.errors import Code, CoveyError, Rejected
from covey_schemas.jobs import JobView, ProcessView
from covey_schemas.output import WriteInput

_READ_BYTES = 1 << 18
_DETACH_KEYS = b"\x10\x11"
"""Ctrl-P Ctrl-Q, as in Docker."""


def has_input() -> bool:
    """Whether stdin could yield anything. /dev/null cannot, nor what `nohup` leaves there."""
    try:
        return not os.path.samestat(os.fstat(STDIN), os.stat(os.devnull))
    except OSError:
        return False


def window(ranks: int = 1) -> tuple[int, int] | None:
    """The rows and columns that stdin's terminal has for a process, beside its lines' prefix."""
    with suppress(termios.error):
        rows, columns = termios.tcgetwinsize(STDIN)
        if min(size := (rows, columns - len(f"[{ranks - 1}] ") * (ranks > 1))) > 0:
            return size
    return None


class InputRelay:
    """Reads the next block only when the process has taken the last, so memory is bounded.

    With `detach`, it takes up a process that others may have written to, and keys can end that.
    """

    def __init__(self, link: Link, pty: bool, detach: Callable[[], None] | None = None) -> None:
        self._link, self._detach = link, detach
        self._last_key = b""
        self._typed = os.isatty(STDIN)
        self._terminal = pty and self._typed
        is_file = stat.S_ISREG(os.fstat(STDIN).st_mode)
        self._start = os.lseek(STDIN, 0, os.SEEK_CUR) if is_file else None
        self._reading: asyncio.Future[bytes] | None = None
        self._consumed = False

    async def follow(self, watch: Watch, console: Console) -> None:
        """Feed rank 0 of each attempt in turn, until the job ends."""
        while True:
            view = await watch.until(_running_first_rank)
            if watch.ended or not (process := _running_first_rank(view)):
                return
            await self._rewind(view, console)
            serving = self.serve(process.node, process.id, ranks_that_write(view))
            await run_together([_attempts_end(watch, view.attempt)], [serving])

    async def serve(self, node: str, process: str, ranks: int = 1) -> None:
        """Feed one process. With a terminal, this goes on until it is cancelled."""
        keeping = [self._keep_terminal(node, process, ranks)] if self._terminal else []
        await run_together([self._feed(node, process), *keeping])

    async def _rewind(self, view: JobView, console: Console) -> None:
        if self._start is not None:
            if self._reading:
                await self._reading
            self._reading = None
            os.lseek(STDIN, self._start, os.SEEK_SET)
        elif self._consumed and not self._typed:
            await console.remark(
                f"job {view.job}: attempt {view.attempt} gets only the input that was still "
                "unread. Input from a file (`< FILE`) is given again in full."
            )

    async def _feed(self, node: str, process: str) -> None:
        offset = 0
        while True:
            # A read cannot be taken back, so one that outlives an attempt serves the next.
            self._reading = self._reading or descriptors.read_input(_READ_BYTES, self._typed)
            try:
                data = await asyncio.shield(self._reading)
            except OSError as error:
                raise CoveyError(f"cannot read standard input: {error.strerror}.") from None
            self._reading = None
            self._consumed = self._consumed or bool(data)
            if self._detach is not None:
                if self._terminal and _DETACH_KEYS in self._last_key + data:
                    self._detach()
                    return
                self._last_key = data[-1:]
                if (offset := await self._write(WriteInput(node, process))) < 0:
                    return
            start, end = offset, offset + len(data)
            while True:
                query = WriteInput(node, process, offset, data[offset - start :], not data)
                if (offset := await self._write(query)) < 0 or not data:
                    return
                if offset >= end:
                    break

    async def _write(self, query: WriteInput) -> int:
        """The offset that the process has reached, or -1 if it takes no more."""
        try:
            written = await self._link.insist(query)
        except Rejected as error:
            if error.code not in (Code.NOT_FOUND, Code.ENDED):
                raise
            return -1
        return -1 if written.closed else max(written.offset, query.offset)

    async def _keep_terminal(self, node: str, process: str, ranks: int) -> None:
        """Hold the terminal raw while we are in the foreground, and pass on its size."""
        changed = asyncio.Event()
        loop = asyncio.get_running_loop()
        for number in (signal.SIGWINCH, signal.SIGCONT):
            loop.add_signal_handler(number, changed.set)
        # `fg` sends no signal to a job that is already running.
        while not _in_foreground():
            await asyncio.sleep(0.2)
        with suppress(termios.error), _restored_terminal():
            while True:
                changed.clear()
                if _in_foreground():
                    _make_raw(translate_newlines=ranks > 1)
                if size := window(ranks):
                    await self._write(WriteInput(node, process, window=size))
                await changed.wait()


async def _attempts_end(watch: Watch, attempt: int) -> None:
    await watch.until(lambda view: view.attempt > attempt)


def _running_first_rank(view: JobView) -> ProcessView | None:
    return next((p for p in view.processes if p.rank == 0 and p.state == "running"), None)


def _in_foreground() -> bool:
    try:
        return os.tcgetpgrp(STDIN) == os.getpgrp()
    except OSError:
        # It is not our controlling terminal, so job control does not apply.
        return True


@contextmanager
def _restored_terminal() -> Iterator[None]:
    saved = termios.tcgetattr(STDIN)
    try:
        yield
    finally:
        termios.tcsetattr(STDIN, termios.TCSANOW, saved)


def _make_raw(translate_newlines: bool) -> None:
    """Ranks without a terminal end their lines with a bare newline."""
    tty.setraw(STDIN, termios.TCSANOW)
    if translate_newlines:
        mode = termios.tcgetattr(STDIN)
        mode[tty.OFLAG] |= termios.OPOST
        termios.tcsetattr(STDIN, termios.TCSANOW, mode)
