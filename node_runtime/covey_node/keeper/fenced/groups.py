"""The cgroups of fences: where they are made, what they can hold there, and their removal."""

import os
import signal
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from covey_node import procfs
from covey_node.keeper import cgroups
from covey_node.keeper.fenced import device_rules
from covey_node.keeper_protocol import FENCES, DeviceFile
from covey_schemas import fences

PREFIX = "covey-fence-"
_WAYS = {
    fences.CORES: ("cpuset.cpus", fences.CPUSET, fences.AFFINITY),
    fences.MEMORY: ("memory.max", fences.CGROUP, fences.MEASURED),
    fences.PROCESSES: ("pids.max", fences.CGROUP, fences.ULIMIT),
}


class Group:
    """One fence's cgroup."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._written: dict[str, object] = {}

    def set(self, name: str, value: object) -> None:
        """Raises OSError if the kernel refuses."""
        if self._written.get(name) != value:
            (self.path / name).write_text(str(value))
            self._written[name] = value

    def is_at(self, place: Path | None) -> bool:
        """By its whole path: users can give any name to a cgroup of their own."""
        return place is not None and str(self.path).endswith(str(place))

    def count(self, file: str, name: bytes = b"") -> int:
        return procfs.counter(procfs.read(f"{self.path}/{file}"), name) or 0

    def kill(self) -> None:
        try:
            (self.path / "cgroup.kill").write_text("1")
        except OSError:
            # Before Linux 5.14, one by one.
            for pid in map(int, procfs.read(f"{self.path}/cgroup.procs").split()):
                if (process := procfs.inspect(pid)) and self.is_at(place_of(pid)):
                    procfs.send(process, signal.SIGKILL)

    def remove(self) -> bool:
        """Kill what is in it. False if something has yet to die."""
        self.kill()
        with suppress(OSError):
            self.path.rmdir()
        return not self.path.exists()


class Groups:
    """Makes them below the keeper's own cgroup, and notes that place in the node's folder."""

    def __init__(self, folder: Path) -> None:
        # A copy of the folder has another inode, and so leaves the original's fences alone.
        status = folder.stat()
        self._prefix = f"{PREFIX}{status.st_dev:x}-{status.st_ino:x}-"
        self._note = folder / FENCES
        self._parent = _delegated() or _own()
        places = {*map(Path, os.fsdecode(procfs.read(str(self._note))).splitlines())}
        places.update([self._parent] if self._parent else [])
        self.inherited = [Group(old) for place in places for old in place.glob(f"{self._prefix}*")]
        """Those of a keeper that died."""
        self.ways = self._try_out()
        """How each fence holds here."""
        in_use = {self._parent, *(group.path.parent for group in self.inherited)} - {None}
        # A full disk must not keep the node from starting.
        with suppress(OSError):
            self._note.write_bytes(os.fsencode("".join(f"{place}\n" for place in in_use)))

    def make(self, barred: Iterable[DeviceFile]) -> Group | None:
        """None on a machine without cgroup v2. Raises OSError."""
        if self._parent is None:
            return None
        group = Group(self._parent / f"{self._prefix}{os.urandom(4).hex()}")
        group.path.mkdir()
        try:
            if barred:
                device_rules.bar(group.path, barred)
        except OSError:
            group.remove()
            raise
        for name, value in (("memory.swap.max", 0), ("memory.oom.group", 1)):
            with suppress(OSError):
                group.set(name, value)
        return group

    def close(self) -> None:
        """None is left."""
        self._note.unlink(missing_ok=True)

    def _try_out(self) -> dict[str, str]:
        ways = {fence: lesser for fence, (_, _, lesser) in _WAYS.items()}
        ways[fences.DEVICES] = fences.NONE
        try:
            trial = self.make(())
        except OSError:
            trial = self._parent = None
        if trial is not None:
            for fence, (file, better, _) in _WAYS.items():
                if (trial.path / file).exists():
                    ways[fence] = better
            with suppress(OSError):
                device_rules.bar(trial.path, [DeviceFile(0, 0)])
                ways[fences.DEVICES] = fences.EBPF
            trial.remove()
        return ways


def place_of(pid: int) -> Path | None:
    """A process's cgroup, from the root of the hierarchy."""
    place = (b"\n" + procfs.read(f"/proc/{pid}/cgroup")).partition(b"\n0::")[2]
    return Path(os.fsdecode(place.partition(b"\n")[0])) if place else None


def join(pids: Iterable[int]) -> None:
    """Move this process into the cgroup of these, if they have one. Raises OSError."""
    place = next(filter(None, map(place_of, pids)), None)
    if place and place != place_of(os.getpid()) and (folder := _mounted(place)):
        (folder / "cgroup.procs").write_text(str(os.getpid()))


def _delegated() -> Path | None:
    if (parent := cgroups.claim()) is not None:
        for controller in ("+cpuset", "+pids"):
            with suppress(OSError):
                (parent / "cgroup.subtree_control").write_text(controller)
    return parent


def _own() -> Path | None:
    """Groups without controllers need no delegation, and still hold processes and device rules."""
    return _mounted(Path("/", procfs.own_cgroup()))


def _mounted(group: Path) -> Path | None:
    for line in os.fsdecode(procfs.read("/proc/self/mountinfo")).splitlines():
        mount, _, kind = line.partition(" - ")
        root, place = mount.split()[3:5]
        if kind.startswith("cgroup2 ") and group.is_relative_to(root):
            return place / group.relative_to(root)
    return None
