"""The queue at one moment, in the scheduler's order, with what `covey why` says of each job."""

from typing import Any

from msgspec import structs

from covey.dashboard.parameters import Parameters, paged
from covey.replay.past import Past
from covey_services.sharing_model import Sharing, Waiting

_PER_PAGE = 20


def queue(past: Past, asked: Parameters, now: float) -> dict[str, Any]:
    """Only one page is explained, since each explanation walks the queue."""
    sharing = Sharing(past.fold)
    waiting = sharing.waiting(now)
    found = [one for one in waiting if asked.matches(one.id, one.name, one.user)]
    return {
        "order": sharing.config().queue,
        "known": len(waiting),
        "waiting": paged(found, asked.page, _PER_PAGE).map(lambda one: _row(past, one, now)),
    }


def _row(past: Past, one: Waiting, now: float) -> dict[str, Any]:
    view = past.view(one.id) if one.is_job and past.job(one.id) else None
    why = past.explain(one.question, now) if one.queued else None
    job = view and {
        "job": view.job,
        "name": view.name,
        "user": view.user,
        "verified": view.verified,
        "state": view.state,
        "phase": view.phase,
        "reason": view.reason,
        "array": view.array,
        "spec": {"hold": view.spec["hold"]},
    }
    return {**structs.asdict(one), "job": job, "why": why}
