"""One live process tree: who is in it, how it is stopped, and how it ended."""

import math
import signal
import time
from collections.abc import Collection
from dataclasses import replace
from functools import cache

from covey_node import procfs
from covey_node.keeper.driver import StartFailed, Task
from covey_node.keeper.images import machinery
from covey_node.keeper.recipients import Recipients
from covey_node.keeper.time_limits import TimeLimit
from covey_node.keeper_protocol import End, Entry, Plan, Spawn

_LINGER_SECONDS = 2.0
"""How long what outlives the main process is left to finish by itself."""
_LOOK_SECONDS = 0.5
_LOOKS_WITH_HANDLER, _LOOKS_WITHOUT = 2, 10
"""How often a filter is seen with nothing to feed it, before it gets the signal."""
_KILL_AGAIN_SECONDS = 0.1
_KILLS_UNTIL_STUCK = 50
_KILL_STUCK_SECONDS = 1.0
_PAUSING = (signal.SIGSTOP, signal.SIGCONT)
_FOR_ALL = (signal.SIGKILL, *_PAUSING)
"""No program can pass these on."""
_ENGINE_SECONDS = 10.0
"""How long a container engine has to tidy up after its program is killed."""


class Tree:
    """The main process and its descendants. The keeper keeps `orphans` up to date."""

    def __init__(self, entry: Entry, task: Task, origin: tuple[Plan, Spawn] | None = None) -> None:
        self.entry, self.task = entry, task
        self.origin = origin
        """What this keeper started it from."""
        self.guests: dict[Tree, None] = {}
        """The trees beside it. It is not gone until they are."""
        self.orphans: set[int] = set()
        """Members whose parent is outside the tree, other than the main process."""
        self.end: End | None = None
        """Set when the main process has ended, which the rest may outlive."""
        self.limit = TimeLimit(0)
        self.signals = 0
        """How many it has had of those that were asked for."""
        self.inherited = False
        """An earlier keeper started it, so no signal tells of its end."""
        self._stop_at = self._look_at = self._half_time = self._kill_at = math.inf
        self._filters: dict[tuple[int, int], int] = {}
        self.signalled: set[tuple[int, int]] = set()
        """The pid and birth of each process that has had the stop signal."""
        self._kills = 0
        self._first_kill = math.inf
        self._cause = "exit"
        self._message: str | None = None

    @property
    def stopping(self) -> bool:
        return self._kill_at != math.inf

    @property
    def due(self) -> float:
        """When to `go_on`."""
        return (
            min(self._look_at, self._half_time, self._kill_at) if self.stopping else self._stop_at
        )

    @property
    def stuck(self) -> bool:
        """Whether some seconds of SIGKILL have not ended it."""
        return self._kills > _KILLS_UNTIL_STUCK

    def members(self) -> list[procfs.Process]:
        return procfs.family(self._roots())

    def blame(self, cause: str, message: str | None = None) -> None:
        """Say why the main process is about to end. The first reason stands."""
        if self.end is None and self._cause == "exit":
            self._cause, self._message = cause, message

    def stop(self, now: float) -> None:
        """Send the stop signal to the program, once, and start the grace."""
        if self.stopping:
            return
        self._half_time, self._kill_at = now + self.entry.grace / 2, now + self.entry.grace
        if self._all_at_once:
            self._ask_to_stop(self.members())
        elif self.end is None and self.entry.pid:
            self._stop_programs(self._recipients(), [self.entry.pid], now)
        else:
            self.stop_leftovers(now)

    def signal(self, number: int) -> None:
        """Signal the program. A shell without a trap is spared, or the job would end with it."""
        members = self.members()
        if not (self.entry.signal_all or number in _FOR_ALL):
            tree = replace(self._recipients(), number=number)
            chosen = tree.first(self._roots()[:1] if self.end is None else self.orphans)[0]
            shells = {process.parent for process in chosen}
            members = [one for one in chosen if one.pid not in shells or tree.catches(one)]
        elif number not in _PAUSING:
            spared = machinery.spared(members)
            members = [one for one in members if one not in spared]
        for process in members:
            procfs.send(process, number)

    def began(self, failure: StartFailed | None, is_over: bool) -> None:
        """A helper has started it, or has failed to. It may have been stopped meanwhile."""
        if failure is None:
            if is_over:
                # It had no signal, so its own end stands.
                self._cause, self._message = "exit", None
            elif self.stopping:
                self._ask_to_stop(self.members())
        elif self._cause == "exit":
            self.end = End(failure.exit_code, time.time(), "start_failed", None, str(failure))
        else:
            self.end = End(None, time.time(), self._cause, None, self._message)

    def stop_leftovers(self, now: float) -> None:
        """The main process has ended. Stop the next members, once those before them have too."""
        if not self.stopping:
            self._stop_at = min(self._stop_at, now + min(_LINGER_SECONDS, self.entry.grace))
            if self.inherited:
                self.stop(now)
            return
        orphans = [process for process in map(procfs.inspect, self.orphans) if process]
        if self._all_at_once:
            self._ask_to_stop(orphans)
        elif not any((process.pid, process.born) in self.signalled for process in orphans):
            self._stop_programs(self._recipients(), self.orphans, now)

    def go_on(self, now: float) -> None:
        """Take the step that is `due`."""
        if not self.stopping:
            self.stop(now)
        elif now >= self._kill_at:
            self.kill(now)
        elif now >= self._look_at:
            self._look_at_filters(now)
        else:
            self._half_time, tree = math.inf, self._recipients()
            left = [one for one in tree.members if one.pid in self.orphans and tree.catches(one)]
            self._stop_programs(tree, [process.pid for process in left], now)

    def _stop_programs(self, tree: Recipients, roots: Collection[int], now: float) -> None:
        orphans = [one for one in tree.members if one.pid in roots and one.pid in self.orphans]
        spared = list(filter(tree.reads_a_pipe, orphans))
        programs, filters = tree.first(set(roots) - {process.pid for process in spared})
        self._ask_to_stop(programs)
        if spared := spared + filters:
            for process in spared:
                self._filters.setdefault((process.pid, process.born), 0)
            self._look_at = min(self._look_at, now + _LOOK_SECONDS)

    def _look_at_filters(self, now: float) -> None:
        """A filter ends with its input. One with a handler may be the program, so it waits less."""
        tree, self._look_at = self._recipients(), math.inf
        for process in tree.members:
            if (key := (process.pid, process.born)) in self._filters and key not in self.signalled:
                self._look_at = now + _LOOK_SECONDS
                self._filters[key] += not tree.is_fed(process)
                patience = _LOOKS_WITH_HANDLER if tree.catches(process) else _LOOKS_WITHOUT
                if self._filters[key] >= patience:
                    self._ask_to_stop(tree.first([process.pid])[0])

    def kill(self, now: float) -> None:
        """Send SIGKILL, and plan to again, for members that were being forked meanwhile."""
        self._look_at = self._half_time = math.inf
        self._first_kill, members = min(self._first_kill, now), self.members()
        if now < self._first_kill + _ENGINE_SECONDS and machinery.kill_inside(members):
            self._kill_at = now + _KILL_AGAIN_SECONDS
            return
        self._kills += 1
        self._kill_at = now + (_KILL_STUCK_SECONDS if self.stuck else _KILL_AGAIN_SECONDS)
        self.task.kill()
        for process in members:
            self.signalled.add((process.pid, process.born))
            procfs.send(process, signal.SIGKILL)

    def enforce_memory(self, now: float) -> None:
        """Measure the tree, and kill it if it is over its limit."""
        if excess := self.task.over_limit([process.pid for process in self.members()]):
            self.blame("oom", excess)
            self.kill(now)

    def main_ended(self, code: int, when: float) -> None:
        """Record the end. `code` is the exit code, or minus the number of the fatal signal."""
        if evidence := self.task.out_of_memory(code):
            self.blame("oom", evidence)
        name = _signal_name(-code) if code < 0 else None
        exit_code = 128 - code if code < 0 else code
        self.end = End(exit_code, when, self._cause, name, self._message, self.limit.warned)

    @property
    def _all_at_once(self) -> bool:
        return self.entry.signal_all or self.inherited

    def _roots(self) -> list[int]:
        main = [self.entry.pid] if self.end is None and self.entry.pid else []
        return [*main, *self.orphans]

    def _recipients(self) -> Recipients:
        stdin = self.task.attachment.name if self.task.attachment else ""
        return Recipients(self.members(), cache(procfs.traits), self.entry.stop_signal, stdin)

    def _ask_to_stop(self, processes: list[procfs.Process]) -> None:
        spared = machinery.spared(self.members())
        for process in processes:
            if (process.pid, process.born) not in self.signalled and process not in spared:
                self.signalled.add((process.pid, process.born))
                # A suspended process acts on the signal only once it runs.
                procfs.send(process, self.entry.stop_signal, signal.SIGCONT)


def _signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"SIGRTMIN{number - signal.SIGRTMIN:+}"
