"""Tells an engine's processes from the program that they run.

They must outlive it: they serve its files, carry its exit code, and remove its container.
"""

import re
import signal
from collections.abc import Sequence

from covey_node import procfs
from covey_node.procfs import Process

RUNNER = b"covey-image"
"""The name of the first process of a tree that has an image."""
_NAMES = re.compile(
    RUNNER
    + rb"|apptainer|starter(-suid)?|appinit|squashfuse.*|fuse2fs|gocryptfs|fuse-overlayfs"
    + rb"|fusermount3?|podman.*|conmon|catatonit|crun|runc(:.*)?"
)
_CLIENTS = (b"apptainer", b"podman")
"""The program is never a child of these, so all their children are the engine's."""


def name_of(pid: int) -> bytes:
    return procfs.read(f"/proc/{pid}/comm").removesuffix(b"\n")


def of(members: Sequence[Process]) -> list[Process]:
    """The runner, and then the engine's processes. None if the tree has no runner."""
    names = {one.pid: name_of(one.pid) for one in members}
    runners = [one for one in members if names[one.pid] == RUNNER]
    found = sorted(runners, key=lambda one: names.get(one.parent) == RUNNER)[:1]
    for parent in found:
        is_client = names[parent.pid] in _CLIENTS
        children = (one for one in members if one.parent == parent.pid)
        found += (one for one in children if is_client or _NAMES.fullmatch(names[one.pid]))
    return found


def program(members: Sequence[Process], engine: Sequence[Process]) -> Process | None:
    """The oldest process that the engine has started, if it has got that far."""
    parents = {one.pid for one in engine}
    below = [one for one in members if one.parent in parents and one.pid not in parents]
    return min((one for one in below if not one.zombie), key=_age, default=None)


def spared(members: Sequence[Process]) -> list[Process]:
    """Those that get no signal. While there is no program, the runner stands for it."""
    engine = of(members)
    return engine if program(members, engine) else engine[1:]


def kill_inside(members: Sequence[Process]) -> bool:
    """Kill all but the engine, which then tidies up. False if there is no engine."""
    if engine := of(members):
        for process in set(members) - set(engine):
            procfs.send(process, signal.SIGKILL)
    return bool(engine)


def _age(process: Process) -> tuple[int, int]:
    return process.born, process.pid
