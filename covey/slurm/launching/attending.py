"""What srun does while its tasks run: signals, a task's early end, and the exit code."""

import asyncio
import errno
import signal
from collections import defaultdict

from covey.cli.terminal.input_relay import InputRelay
from covey.client.beside import Group, describe_exit
from covey.client.concurrency import Work, run_together
from covey.client.link import Link
from covey.slurm import signals
from covey.slurm.launching import streams
from covey.slurm.main import say
from covey.slurm.notation import read_count
from covey.slurm.options import Given
from covey_schemas.indices import write_indices
from covey_schemas.processes import Exit

_STOPPING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_PASSED_ON = (signal.SIGUSR1, signal.SIGUSR2, signal.SIGQUIT, signal.SIGALRM)
_NOT_STARTED = {127: errno.ENOENT, 126: errno.EACCES}


class Attendant:
    """Ctrl-C, SIGTERM or SIGHUP stops the tasks, and a second Ctrl-C kills them."""

    def __init__(self, link: Link, given: Given) -> None:
        self._link, self._pty = link, "pty" in given
        self._kills = given.read("kill-on-bad-exit", lambda text: read_count(text or "1"))
        self._wait = given.read("wait", read_count)
        self._signals: asyncio.Queue[int] = asyncio.Queue()
        self._stop = asyncio.Event()
        self.was_interrupted = False

    def listen(self) -> None:
        """From now on, signals are for the tasks."""
        for number in (*_STOPPING, *_PASSED_ON, *map(signals.wrapped, signals.RELAYED)):
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
                asyncio.get_running_loop().add_signal_handler(number, self._hear, number)

    def _hear(self, number: int) -> None:
        if number not in _STOPPING:
            self._signals.put_nowait(signals.meaning(number)[0])
            return
        if self.was_interrupted and number == signal.SIGINT:
            self._signals.put_nowait(signal.SIGKILL)
        self.was_interrupted = True
        self._stop.set()

    async def attend(self, group: Group, outputs: streams.Outputs, readers: list[int]) -> int:
        """Until all have ended. Returns the highest exit code."""
        first = group.members[0]
        feeding: Work = (
            InputRelay(self._link, pty=True).serve(first.host.node, first.id)
            if self._pty
            else streams.feed(group, readers)
        )
        duties = self._pass_signals(group), self._stop_when_asked(group), self._watch_ends(group)
        await run_together([outputs.carry(group)], [feeding, *duties])
        failed = defaultdict[tuple[str, str], list[int]](list)
        for task, end in sorted(group.exits.items()):
            if _exit_code(end):
                failed[group.members[task].host.node, _describe(end)].append(task)
        for (node, how), tasks in failed.items():
            say(f"error: {node}: task{'s' * (len(tasks) > 1)} {write_indices(tasks)}: {how}")
        return max(map(_exit_code, group.exits.values()))

    async def _pass_signals(self, group: Group) -> None:
        while True:
            await group.signal(int(await self._signals.get()))

    async def _stop_when_asked(self, group: Group) -> None:
        await self._stop.wait()
        await group.stop()

    async def _watch_ends(self, group: Group) -> None:
        def is_fatal(end: Exit) -> bool:
            return end.cause == "lost" or bool(self._kills and _exit_code(end))

        await group.until(bool)
        try:
            async with asyncio.timeout(self._wait or None):
                await group.until(lambda exits: any(map(is_fatal, exits.values())))
        except TimeoutError:
            say(f"First task exited {self._wait}s ago")
            await group.signal(int(signal.SIGKILL))
        self._stop.set()


def _exit_code(end: Exit) -> int:
    if end.cause == "start_failed":
        return _NOT_STARTED.get(end.exit_code or 0, 1)
    return 1 if end.exit_code is None else end.exit_code


def _describe(end: Exit) -> str:
    if end.cause != "stopped" and (why := describe_exit(end)):
        return why
    if end.signal and end.exit_code:
        return signal.strsignal(end.exit_code - 128) or end.signal
    return f"Exited with exit code {_exit_code(end)}"
