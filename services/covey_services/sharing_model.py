"""What the dashboard may ask of a fold about how users share the cluster: quotas and the queue.

Every time here is on the wall clock.
"""

from collections import Counter
from datetime import datetime
from typing import cast

from msgspec import Struct

from covey_schemas.allocations import ExplainWait
from covey_schemas.quotas import Config, ListQuotas, Quota, QuotaView
from covey_schemas.usage import LABEL
from covey_services.device_scheduler.core import DeviceScheduler
from covey_services.device_scheduler.placement.shapes import WHOLE
from covey_services.device_scheduler.queue import order
from covey_services.device_scheduler.queue.amounts import NOTHING
from covey_services.job_driver import views
from covey_services.job_driver.core import JobDriver
from covey_services.kernel.fold import Fold
from covey_services.process_manager.core import ProcessManager


class UserRecord(Struct, frozen=True, gc=False):
    """What a user holds and waits for. `name` is empty for work that names no user."""

    name: str
    gpus: float
    cpus: float
    running: int
    """As a quota counts them: each task of an array is one."""
    queued: int
    """Requests, as `running` counts them."""
    quota: Quota
    """What holds for them alone, with all that they inherit."""
    groups: list[str]


class Waiting(Struct, frozen=True, gc=False):
    """A job, or an outside caller's request, of which something has yet to start."""

    id: str
    is_job: bool
    name: str | None
    user: str
    priority: int
    since: datetime
    """When it asked the scheduler, or if it has not, when it was submitted."""
    queued: bool = False
    """Whether the scheduler has its request, and so can explain it."""

    @property
    def question(self) -> ExplainWait:
        return ExplainWait(self.id) if self.is_job else ExplainWait(allocation=self.id)


class Sharing:
    """A snapshot replaces a fold's cores, so make one for each look."""

    def __init__(self, fold: Fold) -> None:
        self._skew = fold.clock.skew
        self._jobs = cast(JobDriver, fold.cores[JobDriver.NAME]).state.jobs
        self._scheduler = cast(DeviceScheduler, fold.cores[DeviceScheduler.NAME])
        self._books = cast(ProcessManager, fold.cores[ProcessManager.NAME]).state.books

    def quotas(self) -> list[QuotaView]:
        """As `quota.list` would give them."""
        return self._scheduler.list_quotas(ListQuotas())

    def config(self) -> Config:
        return self._scheduler.state.config

    def users(self) -> list[UserRecord]:
        """All who hold, wait, have held lately, or are named in a quota. Most GPUs first."""
        state, standing = self._scheduler.state, self._scheduler.standing
        queued = Counter(one.account for one in state.allocations.values() if one.slots is None)
        members = (name for group in state.quotas.groups.values() for name in group.members)
        records = []
        for name in {*standing.held, *queued, *state.use, *state.quotas.users, *members}:
            held, (own, *groups) = standing.held.get(name, NOTHING), standing.quotas_of(name)
            amounts = round(held.gpus / WHOLE, 6), round(held.cpus / WHOLE, 6), held.jobs // WHOLE
            names = sorted(group.name or "" for group in groups)
            records.append(UserRecord(name, *amounts, queued[name], own, names))
        return sorted(records, key=lambda one: (-one.gpus, -one.cpus, -one.queued, one.name))

    def user_of(self, allocation: str) -> str:
        """Whose use an allocation counts as."""
        found = self._scheduler.state.allocations.get(allocation)
        return found.account if found else ""

    def label_keys(self) -> list[str]:
        """Those by which the accounts are kept."""
        columns = self._books.columns
        return sorted(one.removeprefix(LABEL) for one in columns if one.startswith(LABEL))

    def warned_of_idle_gpus(self) -> list[tuple[str, str | None]]:
        """Each allocation, with its job, that `idle-gpu-warn` has caught and not yet let go."""
        return [(name, hold.job) for name, hold in self._books.holds.items() if hold.warned]

    def held_by_admins(self) -> list[str]:
        """The jobs that their owners may not release."""
        return [job.id for job in self._jobs.values() if job.held_by_another and not job.outcome]

    def waiting(self, now: float) -> list[Waiting]:
        """By the place that `why` gives, also to an array that runs. Those with none come last."""
        turns = order.everyone(self._scheduler.judged(now + self._skew))
        places = {turn.waiter.allocation: place for place, turn in enumerate(turns)}
        found: dict[tuple[str, bool], tuple[int, Waiting]] = {}
        for name, one in self._scheduler.state.allocations.items():
            if one.slots is None and (key := (one.subject, one.job is not None)) not in found:
                title = job.spec.name if (job := self._jobs.get(one.job or "")) else None
                queued = Waiting(*key, title, one.account, one.request.priority, one.since, True)
                found[key] = places.get(name, len(places)), queued
        for job in self._jobs.values():
            if views.state_of(job) == "waiting" and (key := (job.id, True)) not in found:
                spec = job.spec
                outside = Waiting(*key, spec.name, spec.user or "", spec.priority, job.submitted)
                found[key] = len(places) + 1, outside
        return [one for _, one in sorted(found.values(), key=lambda pair: pair[0])]
