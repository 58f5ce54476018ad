"""Which members of a tree are its program, and so get the stop signal first.

A program's own children are its to stop. A shell or an engine only stands for what it runs.
"""

import re
import signal
from collections.abc import Callable, Collection
from dataclasses import dataclass

from covey_node.keeper.images import machinery
from covey_node.procfs import Process, Traits

_SHELL = re.compile(r"((a|ba|da|k|mk|z|c|tc|bsd-c|fi)?sh|busybox)[-.\d]*( \(deleted\))?")


@dataclass
class Recipients:
    """One look at a tree. `stdin` is the job's own standard input."""

    members: list[Process]
    traits: Callable[[int], Traits]
    number: int
    stdin: str

    def first(self, roots: Collection[int]) -> tuple[list[Process], list[Process]]:
        """These processes and what the shells among them wait for, and the filters they feed."""
        chosen = [one for one in self.members if one.pid in roots]
        if program := machinery.program(self.members, engine := machinery.of(self.members)):
            chosen = [program if one == engine[0] else one for one in chosen]
        filters: list[Process] = []
        for process in chosen:
            if not self._is_shell(process):
                continue
            children = [one for one in self.members if one.parent == process.pid and not one.zombie]
            filters += filter(self.is_fed, children)
            commands = [child for child in children if child not in filters]
            foreground = [child for child in commands if not self._in_background(child)]
            # A trap can pass the signal to the background, but runs only after the foreground.
            chosen += foreground if foreground or self.catches(process) else commands
        return chosen, filters

    def is_fed(self, process: Process) -> bool:
        """Whether it reads what another member writes, so that its death would break that pipe."""
        stdin = self.traits(process.pid).stdin
        others = (self.traits(one.pid).outputs for one in self.members if one != process)
        return bool(stdin) and not stdin.startswith("/dev/") and any(stdin in to for to in others)

    def reads_a_pipe(self, process: Process) -> bool:
        """Whether it is fed, or may have the rest of its input yet to read."""
        stdin = self.traits(process.pid).stdin
        return (stdin.startswith("pipe:") and stdin != self.stdin) or self.is_fed(process)

    def _is_shell(self, process: Process) -> bool:
        return bool(_SHELL.fullmatch(self.traits(process.pid).program))

    def catches(self, process: Process) -> bool:
        return _has(self.traits(process.pid).caught, self.number)

    def _in_background(self, process: Process) -> bool:
        """A script's `&` makes a command ignore SIGINT and SIGQUIT. Bash always ignores SIGQUIT."""
        sign = signal.SIGINT if self._is_shell(process) else signal.SIGQUIT
        return _has(self.traits(process.pid).ignored, sign)


def _has(mask: int, number: int) -> bool:
    return bool(mask >> (number - 1) & 1)
