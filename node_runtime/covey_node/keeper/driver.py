"""The task driver: how a plan becomes a process, with its user, cgroup, devices and image.

The keeper does the rest alike for every driver. It keeps the journal, reaps, finds a tree's
members, and times its stop. A driver runs on the keeper's one thread, so it must not wait.
"""

import os
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

from covey_node.keeper.attachments import Pipe
from covey_node.keeper_protocol import Entry, Plan, Spawn, sendable

NOT_FOUND = 127
CANNOT_START = 126


class StartFailed(Exception):
    """The process never ran."""

    def __init__(self, message: str, exit_code: int = CANNOT_START) -> None:
        super().__init__(sendable(message))
        self.exit_code = exit_code


def cannot(action: str, name: str | bytes, node: str, why: object) -> StartFailed:
    return StartFailed(f"cannot {action} {quote(name)} on node {node}: {why}.")


def quote(name: str | bytes) -> str:
    return repr(os.fsdecode(name)[:300])


class Began(NamedTuple):
    """How a start that was left to a helper turned out. Without `failure`, its entry is filled."""

    id: str
    failure: StartFailed | None = None
    is_over: bool = False
    """`Exited` comes next."""


class Exited(NamedTuple):
    """A helper's child has ended. `code` is its exit code, or minus the fatal signal's number."""

    pid: int
    code: int
    time: float


class Returned(NamedTuple):
    """A helper will not start this follower."""

    id: str


News = Began | Exited | Returned


class Helpers(Protocol):
    """Children of the keeper that are in no tree, and start tasks for the driver."""

    due: float
    """When to ask for `news`, though nothing is readable."""

    def __contains__(self, pid: int) -> bool: ...

    def fileno(self) -> int:
        """Readable when there is `news`."""

    def news(self) -> list[News]: ...

    def recall(self, process: str) -> None:
        """Have the helper that is yet to start this return its followers."""

    def reaped(self, pid: int) -> list[News]:
        """All unread news. If the pid was a helper's, its children are the keeper's now."""


class Task(Protocol):
    """A driver's hold on one process tree."""

    attachment: Pipe | None
    """The other end of an attached input."""
    measured: bool
    """No fence holds its memory limit, so the keeper must ask `over_limit` often."""

    def may_have(self, pid: int) -> bool:
        """Whether this process can be in the tree. Anyone can copy a tree's mark."""

    def over_limit(self, pids: list[int]) -> str | None:
        """Why the tree of these processes must be killed for its memory, if it must."""

    def out_of_memory(self, code: int) -> str | None:
        """The evidence, if any, that the main process ended with `code` for lack of memory."""

    def kill(self) -> None:
        """Kill all inside its fence. The keeper also sends SIGKILL to each member."""

    def destroy(self) -> None:
        """The tree is gone, so remove what was made for it."""


class Output(Protocol):
    """Carries what tasks write to where it is kept. A failure is a sentence for the user."""

    listeners: dict[str, Callable[[], None]]
    """By process, what to call whenever it has written."""

    def fileno(self) -> int:
        """Readable when there is something to `copy`."""

    def copy(self) -> dict[str, str]:
        """Move some of it, and return the new failures by process."""

    def file_of(self, process: str) -> int | None:
        """The user's own output file, if this copies to one."""

    def drop(self, process: str) -> None:
        """Keep nothing more of this process's."""

    def close(self, entry: Entry) -> str | None:
        """Finish that of a process that has ended or never started, and return any new failure."""


class Driver(Protocol):
    """Starts tasks, and takes up those of a keeper that died."""

    output: Output
    helpers: Helpers | None
    fences: dict[str, str]
    """How each holds, in the words of `covey_schemas.fences`."""

    @property
    def capabilities(self) -> Sequence[str]:
        """Those that it adds to the keeper's own. Each new runtime asks."""

    def start(self, plan: Plan, request: Spawn, entry: Entry, follows: bool) -> Task:
        """Start a child that leads a session and wears `entry.mark`, or raise StartFailed.

        It fills in the entry's pid, birth and output. If it leaves the start to a helper, the
        pid is unknown until that has news. A helper starts one that `follows` only after the
        last of its lane, so the keeper then hands over the next ones without waiting.
        """

    def recover(self, entry: Entry) -> Task:
        """A hold on a dead keeper's task, in order to end it. It may not have got to start."""

    def tend(self, now: float, idle: bool) -> float:
        """Do its chores, and return when they are next due. If `idle`, no start is near.

        It is also called at least every two seconds while a task runs.
        """

    def close(self) -> None:
        """The keeper exits, with no task left."""
