"""The runner's work around podman, whose records and pause process all of a user's jobs share."""

import os
import socket
import time
from contextlib import suppress

from covey_node import procfs
from covey_node.keeper.images.children import Children
from covey_node.keeper.images.orders import Container

_FAILED = 125
_TRIES = 4
_READY_SECONDS = 60.0
_PARTING_SECONDS = 5.0
_SWEEP_SECONDS = 5.0
"""A brief task does not pay for sweeping."""
_WEDGED = b"could not find any running process"
"""It says so when its records have running containers, and none of their processes is left."""


class Podman:
    """`run` and `enter` return an exit code as `Children.finish` does, or None if it is absent."""

    def __init__(self, container: Container, children: Children) -> None:
        self._container, self._children = container, children
        self._label = b"covey." + os.fsencode(os.uname().nodename)

    def run(self, arguments: list[bytes]) -> int | None:
        children, container = self._children, self._container
        label = b"--label=%b=%b" % (self._label, _identity(os.getpid()))
        for _ in range(_TRIES):
            engine = children.start([*container.podman, b"run", label, *arguments])
            if children.outlasts(engine, _SWEEP_SECONDS):
                self._sweep()
            code = children.finish(engine)
            children.end_engine(0 if code < 0 else _PARTING_SECONDS, keep_pause=True)
            if code < 0 or code == _FAILED:
                self._remove(container.name)
            if code <= 0 or b"conmon" in children.ended or children.stopped_by:
                break
            # Without conmon, the program cannot have run. The pause process may have just ended.
            status, said = self._ask(b"image", b"exists", b"--", container.image)
            if _WEDGED in said:
                self._mend()
            elif status == 1 and not said:
                return None
        return code

    def enter(self, arguments: list[bytes]) -> int | None:
        children, deadline = self._children, time.monotonic() + _READY_SECONDS
        state = b"container", b"inspect", b"--format={{.State.Running}}", self._container.name
        while self._ask(*state) != (0, b"true\n"):
            if children.stopped_by or time.monotonic() > deadline:
                return -children.stopped_by or None
            children.pause()
        return children.finish(children.start([*self._container.podman, b"exec", *arguments]))

    def _mend(self) -> None:
        """`migrate` stops all the user's containers, so one runner does it, while none runs."""
        with socket.socket(socket.AF_UNIX) as turn:
            deadline = time.monotonic() + _READY_SECONDS
            while not _take(turn):
                if self._children.stopped_by or time.monotonic() > deadline:
                    return
                self._children.pause()
            if _WEDGED in self._ask(b"image", b"exists", b"--", self._container.image)[1]:
                self._ask(b"system", b"migrate")
                self._sweep()

    def _sweep(self) -> None:
        """Remove the containers of runners that were killed, as with their whole fence."""
        form = b'--format={{.ID}} {{index .Labels "%b"}}' % self._label
        status, said = self._ask(b"ps", b"--all", b"--filter=label=" + self._label, form)
        for line in said.splitlines() if status == 0 else ():
            name, _, runner = line.partition(b" ")
            with suppress(ValueError):
                if runner != _identity(int(runner.partition(b":")[0])):
                    self._remove(name)

    def _remove(self, name: bytes) -> None:
        self._ask(b"rm", b"--force", b"--time=0", b"--ignore", b"--volumes", b"--", name)

    def _ask(self, *words: bytes) -> tuple[int, bytes]:
        return self._children.ask([*self._container.podman, *words])


def _identity(pid: int) -> bytes:
    process = procfs.inspect(pid)
    return b"%d:%d" % (pid, process.born) if process else b""


def _take(turn: socket.socket) -> bool:
    """A name with no file, which is free again when its holder dies."""
    with suppress(OSError):
        turn.bind(f"\0covey-podman-{os.geteuid()}")
        return True
    return False
