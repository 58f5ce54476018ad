"""The driver that runs a task as the node's own user, with a memory limit as its only fence."""

import math
import os
import resource
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from covey_node import procfs
from covey_node.keeper import cgroups
from covey_node.keeper.attachments import Pipe
from covey_node.keeper.driver import Helpers, Output, StartFailed, cannot
from covey_node.keeper.images import engines
from covey_node.keeper.oom_watch import OomWatch
from covey_node.keeper.sinks import Sinks
from covey_node.keeper.spawning import Spawner
from covey_node.keeper.starters import Starter, Starters
from covey_node.keeper.wiring import Wiring
from covey_node.keeper_protocol import Entry, Plan, Spawn
from covey_schemas import ulimits
from covey_schemas.capabilities import APPTAINER, for_image

_ROUND_SECONDS = 1.0
_KEPT_SECONDS = 10.0


def excess(pids: list[int], mebibytes: int) -> str | None:
    """By how much these processes are over a limit, if they are."""
    if sum(map(procfs.resident_bytes, pids)) > mebibytes << 20:
        used = math.ceil(sum(map(procfs.charged_bytes, pids)) / 2**20)
        if used > mebibytes:
            return f"it used {used} MiB, over its limit of {mebibytes} MiB"
    return None


class PlainTask:
    """Its limit of `memory` MiB is held by its cgroup, if it has one, and else by measuring."""

    def __init__(self, oom: OomWatch, memory: int = 0, group: cgroups.Group | None = None) -> None:
        self.attachment: Pipe | None = None
        self.measured = bool(memory) and group is None
        self._oom, self._memory, self._group = oom, memory, group
        self._started = time.monotonic()

    def may_have(self, pid: int) -> bool:
        return True

    def over_limit(self, pids: list[int]) -> str | None:
        return excess(pids, self._memory)

    def out_of_memory(self, code: int) -> str | None:
        counted = self._oom.explain(code, self._started)
        if code and self._group is not None and self._group.oom_kills():
            return f"the kernel killed it at its limit of {self._memory} MiB"
        return counted

    def kill(self) -> None:
        if self._group is not None:
            self._group.kill()

    def destroy(self) -> None:
        if self.attachment is not None:
            self.attachment.close()
        if self._group is not None:
            self._group.remove()


class PlainDriver:
    """A `Driver` for the node whose folder this is."""

    def __init__(self, folder: Path) -> None:
        self.fences: dict[str, str] = {}
        self._folder = folder
        self._sinks = Sinks(folder)
        self.output: Output = self._sinks
        self._limits = ulimits.own()
        self._spawner = Spawner(folder.name)
        self._starters = Starters(folder, self._sinks)
        self.helpers: Helpers | None = self._starters
        self._of_lane: dict[str | None, Starter] = {}
        self._round = math.inf
        self._cgroup = cgroups.claim()
        self._oom = OomWatch()

    @property
    def capabilities(self) -> Sequence[str]:
        return engines.offered(as_root=os.geteuid() == 0)

    def start(self, plan: Plan, request: Spawn, entry: Entry, follows: bool) -> PlainTask:
        if request.tenancy is not None:
            raise StartFailed(f"the keeper of node {self._folder.name} cannot change user.")
        self._oom.sample(time.monotonic())
        if follows:
            self._starters.ask(self._starter(plan), plan, request.env, entry, follows)
            return PlainTask(self._oom)
        env = request.env | plan.env
        attachment, group = self._spawn(plan, env, entry), None
        # podman's runtime makes a group of its own beside ours, since the user may.
        may_leave = plan.image is not None and for_image(plan.image) != APPTAINER
        if plan.memory and self._cgroup is not None and not may_leave:
            assert entry.pid is not None
            with suppress(OSError):
                group = cgroups.Group(self._cgroup, entry.id, plan.memory, entry.pid)
        task = PlainTask(self._oom, plan.memory or 0, group)
        task.attachment = attachment
        return task

    def recover(self, entry: Entry) -> PlainTask:
        """Its processes are all that is left of it, and the keeper finds those by their mark."""
        return PlainTask(self._oom)

    def tend(self, now: float, idle: bool) -> float:
        self._oom.sample(now)
        self._sinks.drop_spares()
        if idle:
            self._spawner.rest()
        if now >= self._round:
            self._make_round(now)
        return self._round

    def close(self) -> None:
        """Its starters end when the keeper does."""

    def _starter(self, plan: Plan) -> Starter:
        """The lane's own, or else an idle one, or else a new one."""
        starter = self._of_lane.get(plan.lane)
        if starter is None or not starter.is_usable:
            idle = (lane for lane, one in self._of_lane.items() if one.is_usable and one.is_idle)
            starter = self._of_lane.pop(next(idle, plan.lane), None)
        if starter is None or not starter.is_usable:
            self._spawner.rest()
            try:
                starter = self._starters.fork(self._restore_limits)
            except OSError as error:
                raise cannot("start", plan.command[0], self._folder.name, error.strerror) from None
            self._round = min(self._round, time.monotonic() + _ROUND_SECONDS)
        self._of_lane[plan.lane] = starter
        return starter

    def _restore_limits(self) -> None:
        resource.setrlimit(resource.RLIMIT_NOFILE, self._limits[resource.RLIMIT_NOFILE])

    def _make_round(self, now: float) -> None:
        for lane, starter in list(self._of_lane.items()):
            if starter.is_usable and not starter.is_idle:
                starter.wake()
            elif not starter.is_usable or now > starter.last_asked + _KEPT_SECONDS:
                self._of_lane.pop(lane).kill()
        self._round = now + _ROUND_SECONDS if self._of_lane else math.inf

    def _spawn(self, plan: Plan, env: dict[bytes, bytes], entry: Entry) -> Pipe | None:
        """Start the process, fill in `entry`, and return the other end of an attached input."""
        wiring = Wiring()

        def outputs(terminal: int | None) -> list[int]:
            try:
                return self._sinks.open(plan, entry, terminal, wiring.lent)
            except OSError as error:
                place = plan.output or f"{self._folder}/output"
                raise cannot("write output to", place, self._folder.name, error.strerror) from None

        try:
            pid = self._spawner.spawn(plan, env, entry.mark, lambda: wiring.connect(plan, outputs))
        except Exception:
            wiring.undo()
            raise
        entry.pid, entry.born = pid, procfs.ticks()
        wiring.take_back()
        return wiring.attachment
