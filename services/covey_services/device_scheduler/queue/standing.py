"""Where each user stands: what they hold, what they have used lately, and their quotas."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct

from covey_schemas.quotas import Quota, Quotas
from covey_services.device_scheduler.placement.shapes import WHOLE, units
from covey_services.device_scheduler.queue.amounts import NOTHING, Amounts
from covey_services.device_scheduler.queue.grants import Grant

HALF_LIFE = 7 * 86_400
_MEAN_LIFE = HALF_LIFE / math.log(2)
_RUNNING_COUNTS_FOR = 3600
"""What runs counts as if it had already run so many seconds longer."""
_MOST_USERS = 10_000


class Use(Struct, frozen=True, array_like=True, gc=False):
    """A user's decayed GPU-seconds, as they were at a time."""

    amount: float
    time: float


class Excess(NamedTuple):
    """A quota that one more grant would pass. `field` names the amount."""

    quota: Quota
    field: str
    held: float
    needed: float

    @property
    def limit(self) -> float:
        return float(getattr(self.quota, self.field))


Promises = Sequence[tuple[Quota, Amounts]]
"""Parts of quotas that are kept for waiters."""


class Standing:
    """`use` and `quotas` are the scheduler's state. The rest derives from its grants."""

    def __init__(self, use: dict[str, Use], quotas: Quotas) -> None:
        self._use, self.quotas = use, quotas
        self.held: dict[str, Amounts] = {}
        self.late: dict[str, Amounts] = {}
        """The part of `held` that was overdue when it started."""
        self.changed: set[str] = set()
        """The users of whom the lineup has yet to hear."""
        self._by_group: dict[str | None, Amounts] = {}
        self._binding: dict[str, list[Quota]] = {}
        self.requote()

    def copy(self) -> "Standing":
        """One with the same holdings and no past use, to try grants on."""
        standing = Standing({}, self.quotas)
        standing.held, standing.late = dict(self.held), dict(self.late)
        standing.requote()
        return standing

    def requote(self) -> None:
        """Note that the quotas have changed."""
        quotas = self.quotas
        self.has_quotas = bool(quotas.default or quotas.users or quotas.groups)
        self._binding.clear()
        self._by_group = dict.fromkeys(quotas.groups, NOTHING)
        for user, amounts in self.held.items():
            self._count_in_groups(user, amounts, 1)

    def quotas_of(self, user: str) -> list[Quota]:
        """Their own, with what they inherit, and then their groups'."""
        if user not in self._binding:
            if len(self._binding) >= _MOST_USERS:
                self._binding.clear()
            self._binding[user] = [self.quotas.of(user), *self.quotas.groups_of(user)]
        return self._binding[user]

    def hold(self, grant: Grant, sign: int) -> None:
        """Count a grant, or with a `sign` of -1 its release."""
        self.changed.add(grant.user)
        for totals in (self.held, self.late) if grant.late else (self.held,):
            totals[grant.user] = total = totals.get(grant.user, NOTHING).plus(grant.amounts, sign)
            if not total.jobs:
                del totals[grant.user]
        self._count_in_groups(grant.user, grant.amounts, sign)

    def _count_in_groups(self, user: str, amounts: Amounts, sign: int) -> None:
        for group in self.quotas_of(user)[1:] if self._by_group else ():
            self._by_group[group.name] = self._by_group[group.name].plus(amounts, sign)

    def settle(self, user: str, now: float) -> None:
        """Bring a user's use up to date, before what they hold changes."""
        self._use[user] = Use(self.use(user, now), now)
        if len(self._use) > 2 * _MOST_USERS + len(self.held):
            idle = sorted(self._use.keys() - self.held.keys(), key=lambda u: (self.use(u, now), u))
            for name in idle[:_MOST_USERS]:
                del self._use[name]

    def use(self, user: str, now: float) -> float:
        """In GPU-seconds, each of which counts half as much after `HALF_LIFE`."""
        if (known := self._use.get(user)) is None:
            return 0
        left = math.exp(min(0, known.time - now) / _MEAN_LIFE)
        return known.amount * left + self.held.get(user, NOTHING).size * _MEAN_LIFE * (1 - left)

    def burden(self, user: str, now: float) -> float:
        """Recent use and what runs, for the user's share. Less goes first."""
        running = self.held.get(user, NOTHING).size * _RUNNING_COUNTS_FOR
        return (1 + self.use(user, now) + running) / (self.quotas_of(user)[0].share or 1)

    def burden_of_gpu(self, user: str) -> float:
        """What each further GPU that runs adds to that."""
        return _RUNNING_COUNTS_FOR / (self.quotas_of(user)[0].share or 1)

    def held_under(self, quota: Quota, promises: Promises = ()) -> Amounts:
        """What counts against a user's or a group's quota."""
        if quota.scope == "group":
            total = self._by_group[quota.name]
        else:
            total = self.held.get(quota.name or "", NOTHING)
        for promised, amounts in promises:
            if (promised.scope, promised.name) == (quota.scope, quota.name):
                total = total.plus(amounts)
        return total

    def excess(self, user: str, need: Amounts, promises: Promises = ()) -> Excess | None:
        """A quota that keeps a request waiting."""
        for quota in self.quotas_of(user) if self.has_quotas else ():
            if found := _excess(quota, self.held_under(quota, promises), need):
                return found
        return None

    def beyond(self, user: str, need: Amounts) -> Excess | None:
        """A quota that a request would pass even if nothing else ran."""
        for quota in self.quotas_of(user) if self.has_quotas else ():
            if found := _excess(quota, NOTHING, need):
                return found
        return None

    def guarantees(self, user: str) -> list[Quota]:
        """Those of a user's quotas that have one."""
        return [one for one in self.quotas_of(user) if one.guarantee] if self.has_quotas else []

    def is_guaranteed(self, user: str, gpus: int, promises: Promises) -> bool:
        """Whether so many more GPUs are within the user's guarantee, or a group's."""
        return any(
            self.held_under(quota, promises).gpus + gpus <= units(quota.guarantee or 0)
            for quota in self.guarantees(user)
        )


def _excess(quota: Quota, held: Amounts, need: Amounts) -> Excess | None:
    for field, has, wants in zip(Amounts._fields, held, need, strict=True):
        limit = getattr(quota, field)
        if wants and limit is not None and has + wants > units(limit):
            return Excess(quota, field, has / WHOLE, wants / WHOLE)
    return None
