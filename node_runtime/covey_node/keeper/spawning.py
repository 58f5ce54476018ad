"""Starts one process with posix_spawn, in a session of its own."""

import errno
import os
import resource
import signal
import sys
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any

from covey_node import procfs
from covey_node.keeper.driver import NOT_FOUND, StartFailed, cannot, quote
from covey_node.keeper.images import commands, orders
from covey_node.keeper.wiring import Streams
from covey_node.keeper_protocol import Plan
from covey_schemas import ulimits, umask

# Python ignores some signals, and under `nohup` or `&` more are. No job may inherit that.
_ALL_SIGNALS = tuple(map(int, signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}))
_DUP2 = os.POSIX_SPAWN_DUP2
_Actions = list[tuple[Any, ...]]
_DEFAULT_PATH = b"/usr/local/bin:/usr/bin:/bin"
_RUNNER = [sys.executable, "-S", "-P", "-m", "covey_node.keeper.images.runner"]
# The job's own variables must not steer the runner's Python, so they come in its order.
_RUNNERS_ENV = {b"PYTHONPATH": bytes(Path(__file__).parents[2])} | {
    name: os.environb[name] for name in (b"PYTHONHOME", b"LD_LIBRARY_PATH") if name in os.environb
}


class Spawner:
    """It borrows this process's directory, umask and limits, so only one thread may run here."""

    def __init__(self, node: str) -> None:
        self._node = node
        self._umask = umask.own()
        self._borrowing = False
        self._nothing = os.open(os.devnull, os.O_RDONLY)
        self._slots = [os.dup(self._nothing) for _ in range(3)]
        """High streams pass through these: posix_spawn takes none above the child's limit."""
        self._order_slot = os.dup(self._nothing)
        self._slots_used = False
        self._least_files = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        self._node_limits = ulimits.own()
        self._limits_for = lru_cache(maxsize=16)(self._changed_limits)
        raise_open_files()
        self._limits = ulimits.own()

    def spawn(
        self, plan: Plan, env: dict[bytes, bytes], mark: int, connect: Callable[[], Streams]
    ) -> int:
        """Return the pid. `connect` is called with the job's directory and umask."""
        self._borrowing = True
        try:
            os.chdir(plan.cwd)
        except OSError as error:
            why = f"{error.strerror}. Choose one that is there with --cwd"
            raise self._cannot("enter the directory", plan.cwd, why) from None
        own_mask = None
        try:
            if (mask := env.pop(umask.VARIABLE, None)) and mask != self._umask:
                own_mask = os.umask(int(mask, 8) & 0o777)
            limits = self._limits_for(env.pop(ulimits.VARIABLE, b""))
            if plan.image is None:
                program, command, handing = self._find(plan.command[0], env), plan.command, []
            else:
                handing = self._hand_over(commands.order(plan, env, self._node))
                program, command, env = os.fsencode(sys.executable), _RUNNER, _RUNNERS_ENV
            actions = self._actions(connect()) + handing
            procfs.wear_mark(mark)
            return self._execute(program, command, env, actions, limits)
        except (OSError, ValueError) as error:
            cause: object = getattr(error, "strerror", error)
            raise self._cannot("start", plan.command[0], cause) from None
        finally:
            if self._slots_used:
                self._slots_used = False
                for slot in (*self._slots, self._order_slot):
                    os.dup2(self._nothing, slot, inheritable=False)
            if own_mask is not None:
                os.umask(own_mask)

    def rest(self) -> None:
        """Give back what is still borrowed. Call this when no other start is near."""
        if self._borrowing:
            self._borrowing = False
            procfs.wear_mark(0)
            os.chdir("/")

    def _changed_limits(self, submitters: bytes) -> ulimits.Limits:
        wanted = ulimits.higher(self._node_limits, submitters)
        return {kind: limit for kind, limit in wanted.items() if limit != self._limits[kind]}

    def _hand_over(self, order: orders.Order) -> _Actions:
        self._slots_used = True
        os.dup2(file := orders.write(order), self._order_slot, inheritable=False)
        os.close(file)
        return [(_DUP2, self._order_slot, orders.DESCRIPTOR)]

    def _find(self, name: str, env: dict[bytes, bytes]) -> bytes:
        wanted = name.encode()
        if b"/" in wanted:
            if os.access(wanted, os.F_OK):
                return wanted
            remedy = "Check the path, which is relative to the job's directory."
        else:
            unusable = None
            for directory in env.get(b"PATH", _DEFAULT_PATH).split(b":"):
                path = (directory or b".") + b"/" + wanted
                if os.access(path, os.F_OK) and not os.path.isdir(path):
                    if os.access(path, os.X_OK):
                        return path
                    unusable = unusable or path
            if unusable:
                return unusable
            remedy = "It is not on the job's PATH."
            if os.path.isfile(wanted):
                remedy += f" Write {quote('./' + name)} for the file in the job's directory."
            elif " " in name:
                remedy += " For a shell line, use sh -c '...'."
        raise StartFailed(
            f"the program {quote(name)} was not found on node {self._node}. {remedy}", NOT_FOUND
        )

    def _actions(self, streams: Streams) -> _Actions:
        if isinstance(streams, str):
            # The first terminal that a session's leader opens becomes its controlling one.
            return [(os.POSIX_SPAWN_OPEN, 0, streams, os.O_RDWR, 0), (_DUP2, 0, 1), (_DUP2, 0, 2)]
        if max(streams) >= self._least_files or min(streams) < len(streams):
            self._slots_used = True
            for stream, slot in zip(streams, self._slots, strict=True):
                os.dup2(stream, slot, inheritable=False)
            streams = self._slots
        return [(_DUP2, streams[0], 0), (_DUP2, streams[1], 1), (_DUP2, streams[2], 2)]

    def _execute(
        self,
        program: bytes,
        command: list[str],
        env: dict[bytes, bytes],
        actions: _Actions,
        limits: ulimits.Limits,
    ) -> int:
        def start(path: bytes, argv: list[bytes]) -> int:
            try:
                for kind, limit in limits.items():
                    resource.setrlimit(kind, limit)
                return os.posix_spawn(
                    path, argv, env, file_actions=actions, setsid=True, setsigdef=_ALL_SIGNALS
                )
            finally:
                for kind in limits:
                    resource.setrlimit(kind, self._limits[kind])

        argv = list(map(str.encode, command))
        try:
            return start(program, argv)
        except OSError as error:
            if error.errno not in (errno.ENOEXEC, errno.ENOENT):
                raise
            with open(program, "rb") as file:
                first_line = file.readline(256)
            if error.errno == errno.ENOEXEC and b"\0" not in first_line:
                # Shells and execvp give a script with no `#!` line to sh.
                return start(b"/bin/sh", [b"sh", program, *argv[1:]])
            if error.errno == errno.ENOEXEC:
                raise
        cause = "its interpreter is not there"
        if first_line.startswith(b"#!"):
            cause = f"its interpreter {quote(first_line[2:].strip())} is not there"
            if first_line.endswith(b"\r\n"):
                cause = "it has Windows line ends (CRLF). Convert it with dos2unix"
        raise self._cannot("start", command[0], cause)

    def _cannot(self, action: str, name: str | bytes, why: object) -> StartFailed:
        return cannot(action, name, self._node, why)


def raise_open_files() -> None:
    """The keeper holds up to six descriptors for each process."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
