"""All of a node's trees: starting each id once, reaping, and telling when a tree is gone."""

import math
import os
import time
import traceback
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from covey_node import procfs
from covey_node.journal import Journal, lost
from covey_node.keeper import guests
from covey_node.keeper.driver import Driver, Exited, News, Returned, StartFailed
from covey_node.keeper.lanes import BRIEF_SECONDS, PATIENCE_SECONDS, Lanes, Queued
from covey_node.keeper.output_guard import OutputGuard
from covey_node.keeper.progress import Progress
from covey_node.keeper.time_limits import TimeLimit
from covey_node.keeper.trees import Tree
from covey_node.keeper_protocol import Amend, End, Entry, Look, Plan, Spawn, Spells, sendable

_LANE_NEWS_SECONDS = 0.25
_MEASURE_SECONDS = 0.2
_IDLE_SECONDS = 2.0
_MEASURING_SHARE = 0.05
_DISK_FULL = "disk_full"


class Forest:
    """Runs in a subreaper, so every orphan of a tree becomes a child of this process.

    A tree is therefore gone exactly when none of this process's children belongs to it.
    """

    def __init__(self, folder: Path, driver: Driver, on_end: Callable[[Tree], None]) -> None:
        self.journal = Journal(folder)
        self.trees: dict[str, Tree] = {}
        self.news: dict[str, Entry] = {}
        self._news_due = math.inf
        self.closing = False
        self._node = folder.name
        self._on_end = on_end
        self._driver, self._helpers = driver, driver.helpers
        self._guard = OutputGuard(folder)
        self.progress = Progress(folder, driver.output)
        self._mains: dict[int, Tree] = {}
        self._orphans: dict[int, Tree | None] = {}
        self._ending: dict[Tree, None] = {}
        """In a fixed order, so that a simulation can be repeated."""
        self._lanes = Lanes()
        self._timed: dict[Tree, TimeLimit] = {}
        self._next_round = 0.0
        self._due = 0.0
        """No deadline is earlier. Whatever may set an earlier one puts this back to 0."""
        self._inherit()

    def start(self, request: Spawn) -> None:
        now = time.monotonic()
        self._due = 0
        for plan in request.plans:
            if (entry := self.journal.entries.get(plan.id)) is not None:
                self._tell(entry)
            elif plan.id in self._lanes:
                continue
            elif plan.lane is None or self.closing:
                self._start(plan, request, now)
            else:
                self._lanes.add(plan.lane, plan, request)
        self._take_turns(now)

    def give_back(self) -> None:
        """End all that waits in a lane as not started, so that it can run elsewhere."""
        self._give_back(self._lanes.take())

    @property
    def news_due(self) -> float:
        """When the runtime must have the news."""
        return self._news_due if self._lanes.well_stocked or not self.news else 0

    def take_news(self) -> list[Entry]:
        """The entries that have changed since the last call."""
        news = list(self.news.values())
        self.news.clear()
        self._news_due = math.inf
        self._lanes.take_stock()
        return news

    def _tell(self, entry: Entry) -> None:
        self.news[entry.id] = entry
        # A message for each of many tiny tasks would cost more than the tasks.
        goes_on = entry.lane is not None and self._lanes.left(entry.lane)
        due = time.monotonic() + _LANE_NEWS_SECONDS if goes_on else 0
        self._news_due = min(self._news_due, due)

    def _take_turns(self, now: float) -> None:
        while (queued := self._lanes.next_turn()) is not None:
            self._start(*queued, now)

    def _give_back(self, queued: list[Queued]) -> None:
        end = _not_started()
        for plan, request in queued:
            self._record(Entry(plan.id, request.job, request.cause, user=request.owner), end)

    def stop(
        self, ids: list[str], job: str | None, unstarted: set[str], why: str | None = None
    ) -> None:
        self._give_back(self._lanes.take(ids))
        # One that has already ended by itself must not be reported as stopped.
        self.reap()
        self._find_orphans()
        self._recall(ids)
        for process in ids:
            if tree := self.trees.get(process):
                self._stop(tree, "lost" if why else "stopped", why)
            elif entry := self.journal.entries.get(process):
                self._tell(entry)
            elif process in unstarted:
                self._record(Entry(process, job), _not_started())
            else:
                self._record(Entry(process, job), lost(f"node {self._node} has no record of it"))

    def amend(self, request: Amend) -> None:
        if (tree := self.trees.get(request.id)) is None:
            return
        if request.time_limit is not None:
            tree.limit.change(request.time_limit, time.monotonic())
            self._timed[tree], self._due = tree.limit, 0
        # An earlier keeper may have sent them.
        if (missed := request.sent - tree.signals) > 0 and not tree.inherited:
            tree.signals = request.sent
            self._find_orphans()
            for number in request.signals[-missed:]:
                tree.signal(number)

    def close(self, hasten: bool) -> None:
        self.closing = True
        self.give_back()
        self.reap()
        self._find_orphans()
        self._recall(self.trees)
        for tree in self.trees.values():
            self._stop(tree, "lost", f"node {self._node} shut down")
            if hasten:
                tree.kill(time.monotonic())

    def census(self) -> dict[str, list[int]]:
        self._find_orphans()
        return {name: [p.pid for p in tree.members()] for name, tree in self.trees.items()}

    def look(self, request: Look) -> Spells:
        self._find_orphans()
        answer, now = Spells({}, request.job, request.round), time.monotonic()
        for tree in filter(None, map(self.trees.get, request.ids)):
            if (spell := self.progress.spell(tree, now)) is not None:
                members = (member for one in (tree, *tree.guests) for member in one.members())
                answer.pids[tree.entry.id] = [member.pid for member in members]
                answer.spells[tree.entry.id], answer.user = spell, tree.entry.user
        return answer

    def reap(self) -> None:
        """Collect the children that have ended, and report the trees that are gone."""
        reaped = self._helpers is not None and self._hear(self._helpers.news())
        with suppress(ChildProcessError):
            while (child := os.waitpid(-1, os.WNOHANG)) != (0, 0):
                reaped = True
                self._child_reaped(*child)
        if reaped:
            self._find_orphans()
            self._settle()

    def hear_helpers(self) -> None:
        """Take in the starts and ends that the driver's helpers have to tell."""
        if self._helpers is not None and self._hear(self._helpers.news()):
            self._find_orphans()
            self._settle()

    def copy_output(self) -> None:
        """Keep what processes have written, and stop those whose output cannot be kept."""
        for process, failure in self._driver.output.copy().items():
            self._stop(self.trees[process], _DISK_FULL, sendable(failure))

    def tend(self) -> float:
        """Do what is due, and return the seconds until something next is."""
        now = time.monotonic()
        if self._helpers is not None and now >= self._helpers.due:
            self.hear_helpers()
        self._take_turns(now)
        if self.trees and now >= self._guard.due:
            self._guard_disk()
        if self.trees and now >= self._due:
            self._meet_deadlines(now)
        if now >= self.progress.due:
            self.progress.look_at_all(now)
        chores = min(self._driver.tend(now, idle=not self._lanes.waiting), self.progress.due)
        if self._helpers is not None:
            chores = min(chores, self._helpers.due)
        # A round may have freed a lane.
        if self._lanes.free:
            return 0
        return (min(self._due, self._guard.due, chores) if self.trees else chores) - now

    def _guard_disk(self) -> None:
        now = time.monotonic()
        if culprit := self._guard.look([tree.entry for tree in self._own_trees()], now):
            # In a grace it would go on writing.
            (tree := self.trees[culprit.id]).kill(now)
            self._driver.output.drop(culprit.id)
            self._stop(tree, _DISK_FULL, self._guard.cut(culprit))

    def _meet_deadlines(self, now: float) -> None:
        self._give_back(self._lanes.overdue(now))
        for tree in [tree for tree, limit in self._timed.items() if limit.due <= now]:
            if (number := tree.limit.take_warning()) is None:
                del self._timed[tree]
                self._stop(tree, "time_limit")
            elif not tree.stopping:
                tree.signal(number)
        overdue = [tree for tree in self._ending if tree.due <= now]
        if overdue or now >= self._next_round:
            self._find_orphans()
            for tree in overdue:
                tree.go_on(now)
                if tree.stuck and not tree.entry.stuck:
                    tree.entry.stuck = True
                    self._tell(tree.entry)
        if now >= self._next_round:
            self._make_round(now)
        deadlines = [one.due for one in self._ending] + [one.due for one in self._timed.values()]
        self._due = min(self._next_round, self._lanes.next_overdue(), *deadlines)

    def _make_round(self, now: float) -> None:
        measured = [tree for tree in self.trees.values() if tree.task.measured]
        limits = guests.shared_limits(self.trees.values())
        for limit in limits:
            if (guest := limit.enforce(now)) is not None:
                self._ending[guest] = None
                # Until it has died, the job's own trees would answer for its memory.
                measured = [tree for tree in measured if tree not in limit.trees]
        for tree in measured:
            tree.enforce_memory(now)
            if tree.stopping:
                self._ending[tree] = None
        if inherited := [tree for tree in self._ending if tree.inherited]:
            _find_survivors(inherited)
            self._settle()
        pause = _MEASURE_SECONDS if measured or limits or inherited else _IDLE_SECONDS
        cost = time.monotonic() - now
        self._next_round = now + max(pause, min(cost / _MEASURING_SHARE, _IDLE_SECONDS))

    def _start(self, plan: Plan, request: Spawn, now: float) -> None:
        entry = Entry(plan.id, request.job, request.cause, time=time.time(), lane=plan.lane)
        entry.user = request.owner
        entry.uid = request.tenancy.account.uid if request.tenancy else None
        entry.beside, entry.key_digest = plan.beside, plan.key_digest
        if self.closing:
            self._record(entry, lost(f"node {self._node} shut down"))
            return
        if conflict := self._conflict(plan):
            # Only a log that has lost a grant leads here. As lost, it spends no retry.
            self._record(entry, lost(conflict))
            return
        try:
            if refusal := request.refusal or self._guard.refusal(entry):
                raise StartFailed(refusal)
            if plan.beside is not None:
                plan, request = guests.place(plan, request, self.trees.get(plan.beside), self._node)
            entry.mark, entry.ports, entry.devices = procfs.new_mark(), plan.ports, plan.devices
            entry.stop_signal, entry.grace = plan.stop_signal, plan.grace
            entry.signal_all = plan.signal_all
            if plan.stall is not None and plan.beside is None:
                entry.watched = True
                plan = self.progress.prepare(plan, entry)
            # Written first, so that a successor never starts it again and can find its tree.
            self.journal.write([entry])
            follows = self._lanes.may_follow(plan)
            task = self._driver.start(plan, request, entry, follows)
        except Exception as error:
            failed = self._why_not_started(error)
            end = End(failed.exit_code, entry.time, "start_failed", None, str(failed))
            self._record(entry, end)
            return
        tree = self.trees[entry.id] = Tree(entry, task, (plan, request))
        tree.limit = TimeLimit(now, plan.time_limit, plan.warning)
        self.journal.entries[entry.id] = entry
        if plan.beside is not None:
            self.trees[plan.beside].guests[tree] = None
            self.progress.listen(entry.id, self.trees[plan.beside])
        if entry.pid is not None:
            self._began(tree)
        if plan.lane is not None:
            self._lanes.occupy(plan.lane, now, follows and entry.pid is None)
            self._due = min(self._due, now + PATIENCE_SECONDS)
        if plan.time_limit is not None:
            self._timed[tree], self._due = tree.limit, min(self._due, tree.limit.due)
        if tree.task.measured or plan.beside is not None:
            self._next_round = min(self._next_round, now + _MEASURE_SECONDS)
            self._due = min(self._due, self._next_round)

    def _began(self, tree: Tree) -> None:
        entry = tree.entry
        assert entry.pid is not None
        self._mains[entry.pid] = tree
        tree.limit.start = time.monotonic()
        if entry.watched and tree.origin and (stall := tree.origin[0].stall):
            self.progress.watch(tree, stall, tree.limit.start)
        if entry.output and (file := self._driver.output.file_of(entry.id)) is not None:
            self._guard.watch(entry, file)
        self.journal.note([entry])
        self._tell(entry)

    def _hear(self, news: list[News]) -> bool:
        """Returns whether a tree may be gone."""
        ended = False
        for one in news:
            if isinstance(one, Exited):
                ended = True
                self._child_ended(one.pid, one.code, one.time)
            elif isinstance(one, Returned):
                (tree := self.trees[one.id]).end = _not_started()
                ended, self._ending[tree] = True, None
            else:
                (tree := self.trees[one.id]).began(one.failure, one.is_over)
                if one.failure is None:
                    self._began(tree)
                else:
                    ended, self._ending[tree] = True, None
        return ended

    def _why_not_started(self, error: Exception) -> StartFailed:
        if isinstance(error, StartFailed):
            return error
        if isinstance(error, OSError):
            return StartFailed(f"node {self._node} cannot write its journal: {error.strerror}.")
        with suppress(OSError):
            traceback.print_exception(error, limit=8)
        return StartFailed(f"node {self._node} failed to start it: {error!r:.300}")

    def _conflict(self, plan: Plan) -> str | None:
        if not (plan.ports or plan.devices):
            return None
        ports = set(plan.ports)
        shares = {(one.type, one.id): one.share for one in plan.devices}
        for holder in (tree.entry for tree in self.trees.values()):
            held = [f"port {port}" for port in holder.ports if port in ports]
            for device in holder.devices:
                if (key := (device.type, device.id)) in shares:
                    shares[key] += device.share
                    if round(shares[key], 6) > 1:
                        held.append(f"{device.type} {device.id}")
            if held:
                return f"process {holder.id} on node {self._node} still holds {held[0]}."
        return None

    def _recall(self, ids: Iterable[str]) -> None:
        """This goes before any signal, or a helper would start the next as soon as one has died."""
        if self._helpers is not None:
            for process in ids:
                self._helpers.recall(process)

    def _stop(self, tree: Tree, cause: str, message: str | None = None) -> None:
        self._recall([tree.entry.id])
        tree.blame(cause, message)
        tree.stop(time.monotonic())
        self._ending[tree] = None
        self._due = 0
        self._stop_guests(tree, "was stopped")

    def _stop_guests(self, host: Tree, why: str) -> None:
        for guest in host.guests:
            self._stop(guest, "stopped", f"the process that it ran beside {why}")

    def _child_reaped(self, pid: int, status: int) -> None:
        if self._helpers is not None and pid not in self._mains:
            self._hear(self._helpers.reaped(pid))
        self._child_ended(pid, os.waitstatus_to_exitcode(status), time.time())

    def _child_ended(self, pid: int, code: int, when: float) -> None:
        if tree := self._mains.pop(pid, None):
            tree.main_ended(code, when)
            self._ending[tree] = None
        if owner := self._orphans.pop(pid, None):
            owner.orphans.discard(pid)

    def _find_orphans(self) -> None:
        helpers = self._helpers or ()
        for pid in procfs.own_children():
            if pid not in self._mains and pid not in self._orphans and pid not in helpers:
                owner = self._orphans[pid] = self._owner(pid)
                if owner is not None:
                    owner.orphans.add(pid)

    def _own_trees(self) -> list[Tree]:
        return [tree for tree in self.trees.values() if not tree.inherited]

    def _owner(self, pid: int) -> Tree | None:
        process, mark = procfs.inspect(pid), procfs.mark_of(pid)
        if process is None:
            return None
        trees = self._own_trees()
        for tree in trees:
            if tree.entry.mark and tree.entry.mark == mark and tree.task.may_have(pid):
                return tree
        for tree in trees:
            in_session = process.session == tree.entry.pid
            if (pid, process.born) in tree.signalled or (in_session and tree.task.may_have(pid)):
                return tree
        return None

    def _assign_strays(self) -> None:
        """Give each orphan with no sign of its origin to the last tree that it can come from."""
        for pid in [pid for pid, owner in self._orphans.items() if owner is None]:
            if process := procfs.inspect(pid):
                # `born` is read just after the start, and so can be a few ticks late.
                older = [tree for tree in self._own_trees() if tree.entry.born <= process.born + 10]
                older = [tree for tree in older if tree.task.may_have(pid)]
                if older and all(tree.end is not None for tree in older):
                    self._orphans[pid] = older[-1]
                    older[-1].orphans.add(pid)

    def _settle(self) -> None:
        if self._orphans:
            self._assign_strays()
        ends = {tree: tree.end for tree in self._ending if tree.end is not None}
        for tree in sorted(ends, key=lambda tree: (not tree.entry.beside, ends[tree].time)):
            if tree.orphans or tree.guests:
                self._stop_guests(tree, "has ended")
                tree.stop_leftovers(time.monotonic())
                self._hold_back(tree.entry.lane)
                self._due = 0
            else:
                del self._ending[tree]
                del self.trees[tree.entry.id]
                self._timed.pop(tree, None)
                self.progress.forget(tree)
                if host := self.trees.get(tree.entry.beside or ""):
                    del host.guests[tree]
                if (lane := tree.entry.lane) is not None:
                    is_brief = ends[tree].time - tree.entry.time < BRIEF_SECONDS
                    self._lanes.vacate(
                        lane, time.monotonic(), is_brief and ends[tree].cause == "exit"
                    )
                self._on_end(tree)
                tree.task.destroy()
                self._record(tree.entry, ends[tree])

    def _hold_back(self, lane: str | None) -> None:
        """A lane's followers must not run beside what its last process has left."""
        if lane is not None and self._helpers is not None:
            self._lanes.slow_down(lane)
            self._recall(name for name, tree in self.trees.items() if tree.entry.lane == lane)

    def _record(self, entry: Entry, end: End) -> None:
        failure = self._driver.output.close(entry)
        self.progress.clean_up(entry)
        if end.cause == "exit" and (message := self._guard.ended(entry) or failure):
            end.cause, end.message = _DISK_FULL, sendable(message)
        entry.end, entry.mark, entry.born, entry.ports, entry.devices = end, 0, 0, [], []
        self.journal.note([entry])
        self._tell(entry)

    def _inherit(self) -> None:
        """End the trees of an earlier keeper: nobody can learn their exit codes any more."""
        what = "restarted" if self.journal.rebooted else "lost the keeper of its processes"
        for entry in [entry for entry in self.journal.entries.values() if entry.end is None]:
            tree = self.trees[entry.id] = Tree(entry, self._driver.recover(entry))
            tree.inherited = True
            if entry.lane is not None:
                self._lanes.occupy(entry.lane, time.monotonic())
            tree.end = lost(f"node {self._node} {what}")
            self._ending[tree] = None
        for tree in self.trees.values():
            if host := self.trees.get(tree.entry.beside or ""):
                host.guests[tree] = None
        if self._ending:
            _find_survivors(list(self._ending))
        self._settle()


def _not_started() -> End:
    return End(None, time.time(), "stopped", None, "it was stopped before it started")


def _find_survivors(trees: list[Tree]) -> None:
    marked = [(p, procfs.mark_of(p.pid)) for p in procfs.everyone() if not p.zombie]
    for tree in trees:
        entry = tree.entry
        tree.orphans = {
            process.pid
            for process, mark in marked
            if (entry.mark and mark == entry.mark and tree.task.may_have(process.pid))
            or (process.pid == entry.pid and process.born <= entry.born)
            or (process.pid, process.born) in tree.signalled
        }
