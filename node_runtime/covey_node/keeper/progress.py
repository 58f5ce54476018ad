"""Notices when trees with a `stall` fall quiet, and when they are active again."""

import math
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from covey_node import procfs
from covey_node.keeper.driver import Output, cannot
from covey_node.keeper.trees import Tree
from covey_node.keeper_protocol import Entry, Plan
from covey_schemas.environment import PROGRESS_FILE

_LOOKS = 10
"""In each `stall`. Progress counts from the look that finds it, so it is never thought too old."""
_LONGEST_PAUSE = 5.0
_PASSABLE = 0o711


class ProgressFiles:
    """One for each watched process, in the node's folder, which an image has too."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def make(self, entry: Entry) -> bytes:
        """Its user owns the file but not the folder, and so cannot put a link in its place."""
        path = self._path(entry.id)
        try:
            path.parent.mkdir(exist_ok=True)
            path.parent.chmod(_PASSABLE)
            path.touch(0o600)
            if entry.uid is not None:
                os.chown(path, entry.uid, -1)
        except OSError as error:
            raise cannot("make", bytes(path), self._folder.name, error.strerror) from None
        return bytes(path)

    def stamp(self, process: str) -> object:
        """It differs after each touch or write, whatever the wall clock does."""
        try:
            status = self._path(process).lstat()
        except OSError:
            return None
        return status.st_mtime_ns, status.st_ctime_ns

    def remove(self, process: str) -> None:
        with suppress(OSError):
            self._path(process).unlink()

    def _path(self, process: str) -> Path:
        return self._folder / "progress" / process


@dataclass
class _Watch:
    seconds: float
    latest: float
    signs: object


class Progress:
    """A tree's `entry.spell` is odd while it is quiet. A guest's output counts as its host's."""

    def __init__(self, folder: Path, output: Output) -> None:
        self.due = math.inf
        self.changed: dict[str, int] = {}
        """The spells that the runtime has not been told of."""
        self._files, self._output = ProgressFiles(folder), output
        self._watched: dict[Tree, _Watch] = {}
        self._heard: set[str] = set()

    def prepare(self, plan: Plan, entry: Entry) -> Plan:
        """The plan with its progress file. Raises StartFailed."""
        return replace(plan, env=plan.env | {PROGRESS_FILE: self._files.make(entry)})

    def watch(self, tree: Tree, seconds: float, now: float) -> None:
        """Begin with a tree that has started."""
        self._watched[tree] = _Watch(seconds, now, self._signs(tree))
        self.listen(tree.entry.id, tree)
        self.due = min(self.due, now + _pause(seconds))

    def listen(self, process: str, host: Tree) -> None:
        """Count the output of `process` as progress of `host`."""
        if host in self._watched:
            self._output.listeners[process] = lambda: self._heard.add(host.entry.id)

    def forget(self, tree: Tree) -> None:
        self._watched.pop(tree, None)

    def clean_up(self, entry: Entry) -> None:
        """Call this once its last output is copied."""
        self._output.listeners.pop(entry.id, None)
        if entry.watched:
            self._heard.discard(entry.id)
            self._files.remove(entry.id)

    def look_at_all(self, now: float) -> None:
        self.due = math.inf
        for tree, watch in self._watched.items():
            self._look(tree, watch, now)
            self.due = min(self.due, now + _pause(watch.seconds))

    def spell(self, tree: Tree, now: float) -> int | None:
        """As of now. None if it is not watched, or is on its way out."""
        if (watch := self._watched.get(tree)) is None or tree.stopping or tree.end is not None:
            return None
        self._look(tree, watch, now)
        return tree.entry.spell

    def _look(self, tree: Tree, watch: _Watch, now: float) -> None:
        entry, signs = tree.entry, self._signs(tree)
        if entry.id in self._heard or signs != watch.signs:
            self._heard.discard(entry.id)
            watch.latest, watch.signs = now, signs
        if (now - watch.latest >= watch.seconds) != entry.spell % 2 and not tree.stopping:
            entry.spell += 1
            self.changed[entry.id] = entry.spell

    def _signs(self, tree: Tree) -> object:
        """Output to a device, a FIFO or FUSE bypasses the keeper, so there any write counts."""
        unseen = (
            one
            for one in (tree, *tree.guests)
            if one.entry.output is not None and self._output.file_of(one.entry.id) is None
        )
        written = [procfs.written_bytes(member.pid) for one in unseen for member in one.members()]
        return self._files.stamp(tree.entry.id), written


def _pause(seconds: float) -> float:
    return min(seconds / _LOOKS, _LONGEST_PAUSE)
