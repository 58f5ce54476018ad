"""Makes the standard streams of one process."""

import os
from collections.abc import Callable
from functools import cache

from covey_node.keeper.attachments import Pipe, Terminal
from covey_node.keeper_protocol import Plan

Streams = list[int] | str
"""Three descriptors, or the name of a terminal."""


class Wiring:
    """With a `uid`, what it makes is that user's, who may open it again as /dev/stdout."""

    def __init__(self, uid: int | None = None) -> None:
        self.attachment: Pipe | None = None
        """The other end of an attached input."""
        self.lent: list[int] = []
        """The descriptors that are open only until the child has them."""
        self._uid = uid

    def connect(self, plan: Plan, outputs: Callable[[int | None], list[int]]) -> Streams:
        """`outputs` gives output and error, or is given the terminal that is both."""
        if plan.attach == "pty":
            self.attachment = terminal = Terminal()
            if plan.window is not None:
                terminal.resize(plan.window)
            outputs(terminal.descriptor)
            terminal.preload(plan.stdin)
            self._hand_over(terminal.name)
            return terminal.name
        streams = outputs(None)
        self._hand_over(*streams)
        source = _nothing()
        if plan.attach == "pipe":
            source, other_end = os.pipe()
            self.lent.append(source)
            self.attachment = Pipe(other_end)
            self.attachment.preload(plan.stdin)
            self._hand_over(source)
        elif plan.stdin:
            self.lent.append(source := os.memfd_create("stdin"))
            os.pwrite(source, plan.stdin.encode(), 0)
        return [source, *streams]

    def take_back(self) -> None:
        """The child has its descriptors."""
        while self.lent:
            os.close(self.lent.pop())

    def undo(self) -> None:
        """There is no child, or none any more."""
        self.take_back()
        if self.attachment is not None:
            self.attachment.close()

    def _hand_over(self, *files: int | str) -> None:
        if self._uid is not None:
            for file in files:
                os.chown(file, self._uid, -1)


@cache
def _nothing() -> int:
    return os.open(os.devnull, os.O_RDONLY)
