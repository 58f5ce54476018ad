"""Why a job has not started: the job driver's word, and the scheduler's if the job is queued."""

import asyncio
from contextlib import suppress

from covey.client.link import Link
from covey_bus.caller import TIMEOUT
from covey_schemas.allocations import ExplainWait, Explanation, Shortfall
from covey_schemas.base import Reason, Record
from covey_schemas.errors import Code, Rejected
from covey_schemas.jobs import GetJob, JobState

_VERDICT_SECONDS = 2


class Why(Record, frozen=True):
    """A job's `state`, `phase` and `reason`. The other fields are filled while it is queued."""

    job: str
    state: JobState
    phase: str
    reason: Reason | None
    need: str | None = None
    groups: list[Shortfall] = []
    ahead: list[str] = []
    ahead_count: int = 0
    remedy: str | None = None
    holders: list[str] = []
    holder_count: int = 0


async def explain(link: Link, job: str) -> Why:
    view = await link.ask(GetJob(job))
    with suppress(TimeoutError):
        async with asyncio.timeout(_VERDICT_SECONDS):
            while view.phase == "submitted":
                view = await link.ask(GetJob(job, wait=_VERDICT_SECONDS, after=view.revision))
    if view.phase == "queued":
        if (queued := await in_queue(link, job)) is not None:
            return queued
        view = await link.ask(GetJob(job))
    return Why(view.job, view.state, view.phase, view.reason)


async def in_queue(link: Link, job: str, timeout: float = TIMEOUT) -> Why | None:
    """The scheduler's explanation, unless the job is not in its queue."""
    try:
        found: Explanation = await link.ask(ExplainWait(job), timeout=timeout)
    except Rejected as error:
        if error.code != Code.NOT_FOUND:
            raise
        return None
    if found.reason is None:
        return None
    details = found.need, found.groups, found.ahead, found.ahead_count, found.remedy
    return Why(job, "waiting", "queued", found.reason, *details, found.holders, found.holder_count)
