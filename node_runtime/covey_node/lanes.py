"""Processes that take turns in one slot: the tasks of an array. There is no I/O here."""

from collections import deque
from collections.abc import Iterator

from covey_node.keeper_protocol import Plan, Spawn

PATIENCE_SECONDS = 1.0
"""Once a lane's process has run this long, those behind it go back, to run elsewhere."""

Queued = tuple[Plan, Spawn]


class Lanes:
    """Each lane's queue, and since when its present process has run."""

    def __init__(self) -> None:
        self._queues: dict[str, deque[Queued]] = {}
        self._busy_since: dict[str, float] = {}
        self._lane_of: dict[str, str] = {}

    def __contains__(self, process: str) -> bool:
        return process in self._lane_of

    @property
    def can_turn(self) -> bool:
        """Whether `turns` has something to give."""
        return any(lane not in self._busy_since for lane in self._queues)

    def depth(self, lane: str | None) -> int:
        """How many processes wait in a lane."""
        return len(self._queues.get(lane or "", ()))

    def occupy(self, lane: str, now: float) -> None:
        """Note that a process of the lane runs."""
        self._busy_since[lane] = now

    def vacate(self, lane: str) -> None:
        """Note that it has ended, with its whole tree."""
        self._busy_since.pop(lane, None)

    def add(self, lane: str, plan: Plan, request: Spawn) -> None:
        """Put a process at the back of its lane."""
        self._queues.setdefault(lane, deque()).append((plan, request))
        self._lane_of[plan.id] = lane

    def turns(self) -> Iterator[Queued]:
        """Take the first of each free lane, and its next if that did not come to occupy it."""
        for lane in [lane for lane in self._queues if lane not in self._busy_since]:
            while lane in self._queues and lane not in self._busy_since:
                queued = self._queues[lane].popleft()
                del self._lane_of[queued[0].id]
                if not self._queues[lane]:
                    del self._queues[lane]
                yield queued

    def take(self, processes: list[str] | None = None) -> list[Queued]:
        """Take these processes out of their lanes, or all."""
        wanted = set(self._lane_of if processes is None else processes) & self._lane_of.keys()
        taken: list[Queued] = []
        for lane in sorted({self._lane_of.pop(process) for process in wanted}):
            queue = self._queues.pop(lane)
            taken += (queued for queued in queue if queued[0].id in wanted)
            if rest := deque(queued for queued in queue if queued[0].id not in wanted):
                self._queues[lane] = rest
        return taken

    def next_overdue(self) -> float:
        """When a lane's patience next runs out."""
        since = (self._busy_since.get(lane, float("inf")) for lane in self._queues)
        return min(since, default=float("inf")) + PATIENCE_SECONDS

    def overdue(self, now: float) -> list[Queued]:
        """Take those that wait behind a long process."""
        slow = [
            lane
            for lane in self._queues
            if self._busy_since.get(lane, now) + PATIENCE_SECONDS <= now
        ]
        return (
            self.take([plan.id for lane in slow for plan, _ in self._queues[lane]]) if slow else []
        )
