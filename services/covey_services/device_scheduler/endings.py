"""The device scheduler's part in nodes that know when they will end."""

import math
from bisect import bisect_left

from covey_schemas import nodes
from covey_schemas.envelopes import Fact
from covey_services.device_scheduler.admin import Administration
from covey_services.device_scheduler.state import End, SchedulerState
from covey_services.kernel.alarms import Alarms
from covey_services.kernel.core import folds
from covey_services.kernel.decisions import Decisions, Emit, Tell

_ASK_AGAIN_SECONDS = 10


class Endings(Administration):
    """A node reports a span, never a time, and the scheduler dates it on the steady clock."""

    def __init__(self, state: SchedulerState | None = None) -> None:
        super().__init__(state)
        self._stale: dict[str, str] = {}
        """Reports that were made while no scheduler acted, so that their age is unknown."""
        self._asking = Alarms()

    def take_over(self) -> None:
        self._stale = {name: self.state.nodes[name].join for name in self.undated}
        for name in self._stale:
            self._asking.set(name, 0)

    @folds(nodes.NodeEnding)
    def _ending(self, data: nodes.NodeEnding, fact: Fact) -> None:
        self.state.ends[data.node] = End(data.join, fact.steady + data.seconds)
        self._describe(data.node)
        self.news = fact.id

    def date_endings(self, now: float) -> Decisions:
        """Until a report is dated, its node gets no work."""
        for name in list(self.undated):
            member = self.state.nodes[name]
            if self._stale.get(name) != member.join:
                self._stale.pop(name, None)
                ending = nodes.NodeEnding(name, member.join, member.report.ends_in or 0)
                yield Emit(name, ending, member.join)
        for name in self._asking.due(now):
            if name in self.undated:
                self._asking.set(name, now + _ASK_AGAIN_SECONDS)
                yield Tell(name, nodes.Report())

    def age(self, now: float) -> None:
        """Bring what the nodes have left up to date, before anything is judged or placed."""
        if self.fleet.ending and self._next_misfit() <= now:
            self.must_rejudge = self.room_changed = self.choice_changed = True
        self.fleet.age(now)

    def _next_misfit(self) -> float:
        """The next moment at which some waiter no longer fits some node."""
        ends = sorted(machine.closes for machine in self.fleet.ending.values())
        spans = {one.shape.groups[0].lasts for one in self.queue.subqueues.values()}
        return min((_first_short(ends, span, self.fleet.time) for span in spans), default=math.inf)

    def next_ending(self) -> float:
        """When `age` or `date_endings` will have work."""
        misfit = self._next_misfit() if self.fleet.ending else math.inf
        return min(misfit, self._asking.next() or math.inf)


def _first_short(ends: list[float], span: float, time: float) -> float:
    at = bisect_left(ends, True, key=lambda end: end - span > time)
    return ends[at] - span if at < len(ends) else math.inf
