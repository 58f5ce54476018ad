"""Users in the order in which their turns can come, so that a walk need not look at them all."""

from bisect import bisect_left, insort
from typing import NamedTuple

from covey_schemas.quotas import Config
from covey_services.device_scheduler.queue.standing import Standing
from covey_services.device_scheduler.queue.waiting import Queue, Tier, Waiter

_VALID_SECONDS = 1
_DECAY = 0.99999
"""No burden falls further than this in that time."""


class Earliest(NamedTuple):
    """A user's first turn compares no less than this."""

    rank: float
    tier: Tier
    cost: float
    waiter: Waiter
    user: str


class Lineup:
    """It follows the users of whom the queue or the standing has news."""

    def __init__(self, queue: Queue, standing: Standing) -> None:
        self._queue, self._standing = queue, standing
        self._config: Config | None = None
        self._since = 0.0
        self._of_user: dict[str, Earliest] = {}
        self._order: list[Earliest] = []

    def at(self, now: float, config: Config) -> list[Earliest]:
        """Every user with a waiter that could start, least first."""
        queue, standing = self._queue, self._standing
        if config is not self._config or not 0 <= now - self._since <= _VALID_SECONDS:
            self._config, self._since = config, now
            self._of_user = {user: self._earliest(user, config) for user in queue.of_user}
            self._order = sorted(self._of_user.values())
        else:
            for user in queue.changed | standing.changed:
                if (old := self._of_user.pop(user, None)) is not None:
                    del self._order[bisect_left(self._order, old)]
                if user in queue.of_user:
                    new = self._of_user[user] = self._earliest(user, config)
                    insort(self._order, new)
        queue.changed.clear()
        standing.changed.clear()
        return self._order.copy()

    def forget(self) -> None:
        """Note that the quotas have changed."""
        self._config = None

    def _earliest(self, user: str, config: Config) -> Earliest:
        subqueue, fair = self._queue.of_user[user][0], config.queue == "fair"
        waiter = subqueue.first
        if fair and waiter.since + config.hold_after <= self._since + _VALID_SECONDS:
            return Earliest(waiter.rank, Tier.OVERDUE, 0, waiter, user)
        tier = Tier.GUARANTEED if self._standing.guarantees(user) else Tier.ORDINARY
        burden = self._standing.burden(user, self._since) * _DECAY if fair else 0
        return Earliest(waiter.rank, tier, subqueue.need.size * burden, waiter, user)
