"""Counts nodes' silence in the process manager's own heartbeats, not in seconds.

Its beats take the same road as the nodes'. When the broker delivers none, no node is blamed.
"""

from collections.abc import Callable

from covey_schemas.nodes import Heartbeat
from covey_schemas.timing import MISSED_BEATS, MISSED_IN_HASTE

OWN_BEAT = "~"
"""The process manager's name in its own heartbeats. No node can have it."""


class Liveness:
    """What was heard lately. None of it is in the log, so a new instance starts afresh."""

    def __init__(self) -> None:
        self.beats: dict[str, Heartbeat] = {}
        self._ticks = 0
        self._checked = 0
        self._heard: dict[str, int] = {}

    def tick(self) -> None:
        """Note one of the process manager's own beats."""
        self._ticks += 1

    def heard(self, node: str) -> None:
        """Note any sign of life."""
        self._heard[node] = self._ticks

    def forget(self, node: str) -> None:
        """Stop watching a node that is gone."""
        self._heard.pop(node, None)
        self.beats.pop(node, None)

    def silent(self, is_spare: Callable[[str], bool]) -> list[str]:
        """The nodes that have now been silent for too long, which is sooner if they are spare."""
        if self._checked == self._ticks:
            return []
        self._checked = self._ticks
        return [
            node
            for node, tick in self._heard.items()
            if (missed := self._ticks - tick) > MISSED_IN_HASTE
            if missed > MISSED_BEATS or is_spare(node)
        ]
