"""Why a job has not started: the job driver's word, and the scheduler's if the job is queued."""

import asyncio
from contextlib import suppress

from msgspec import structs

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
    place: int | None = None
    rule: str | None = None
    users: dict[str, str] = {}
    quota: str | None = None
    starts_in: float | None = None
    bound: str | None = None
    tasks_waiting: int | None = None
    """Of an array. If some of its tasks run, the rest of this is about the next one."""
    size: str | None = None
    """Of an elastic gang: how many processes it has or will get, and why."""
    supply: str | None = None


async def explain(link: Link, job: str) -> Why:
    view = await link.ask(GetJob(job))
    with suppress(TimeoutError):
        async with asyncio.timeout(_VERDICT_SECONDS):
            while view.phase == "submitted":
                view = await link.ask(GetJob(job, wait=_VERDICT_SECONDS, after=view.revision))
    waiting = (
        view.array.waiting
        if view.array and view.phase in ("queued", "starting", "running")
        else None
    )
    if view.phase == "queued" or waiting:
        if (queued := await in_queue(link, job)) is not None:
            return structs.replace(
                queued, state=view.state, phase=view.phase, tasks_waiting=waiting
            )
        view = await link.ask(GetJob(job))
    size = None
    if view.spec.get("min_replicas") and view.state == "running":
        with suppress(Rejected):
            size = (await link.ask(ExplainWait(job))).size
    return Why(view.job, view.state, view.phase, view.reason, tasks_waiting=waiting, size=size)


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
    details = structs.asdict(found)
    del details["allocation"]
    return Why(job, "waiting", "queued", **details)
