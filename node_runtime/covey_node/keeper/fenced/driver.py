"""The driver that hands each plan to the starter in its job's fence."""

import os
from collections.abc import Sequence
from pathlib import Path

from covey_node.keeper.driver import Helpers, Output, StartFailed, cannot
from covey_node.keeper.fenced.fences import Fences
from covey_node.keeper.fenced.tasks import FencedTask, InheritedTask
from covey_node.keeper.images import engines
from covey_node.keeper.oom_watch import OomWatch
from covey_node.keeper.sinks import Sinks
from covey_node.keeper.spawning import raise_open_files
from covey_node.keeper.starters import Starters
from covey_node.keeper_protocol import Entry, Plan, Spawn
from covey_schemas import capabilities, ulimits
from covey_schemas.errors import CoveyError


class FencedDriver:
    """A `Driver` for the root node whose folder this is."""

    def __init__(self, folder: Path) -> None:
        if os.geteuid() != 0:
            raise CoveyError("only root can run the jobs of many users. Start the node with sudo.")
        self._folder = folder
        self._sinks = Sinks(folder)
        self.output: Output = self._sinks
        starters = self._starters = Starters(folder, self._sinks)
        self.helpers: Helpers | None = starters
        self._fences = Fences(folder, starters, ulimits.own())
        self.fences = self._fences.ways
        raise_open_files()
        self._oom = OomWatch()
        self._inherited: set[str] | None = set()
        """The ids of a dead keeper's trees. None once they, and its fences, are gone."""

    @property
    def capabilities(self) -> Sequence[str]:
        return [capabilities.OWNERS, *engines.offered(as_root=False)]

    def start(self, plan: Plan, request: Spawn, entry: Entry, follows: bool) -> FencedTask:
        node = self._folder.name
        if request.tenancy is None:
            raise StartFailed(f"node {node} runs only processes that have an owner.")
        try:
            fence, starter = self._fences.enter(request.tenancy, plan.id)
        except OSError as error:
            raise cannot("make a fence for", plan.command[0], node, error.strerror) from None
        try:
            wiring = self._starters.ask(starter, plan, request.env, entry, follows)
        except Exception:
            self._fences.leave(fence, plan.id)
            raise
        return FencedTask(plan, wiring, fence, self._fences, self._oom)

    def recover(self, entry: Entry) -> InheritedTask:
        """The keeper finds its processes by their mark. The rest go with the fence, afterwards."""
        inherited = self._inherited
        assert inherited is not None
        inherited.add(entry.id)
        return InheritedTask(self._oom, entry.uid, lambda: inherited.discard(entry.id))

    def tend(self, now: float, idle: bool) -> float:
        self._oom.sample(now)
        self._sinks.drop_spares()
        if self._inherited is not None and not self._inherited:
            self._inherited = None
            self._fences.remove_inherited()
        if now >= self._fences.due:
            self._fences.tend(now)
        return self._fences.due

    def close(self) -> None:
        self._fences.close()
