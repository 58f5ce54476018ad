"""Jobs at one moment: a page of those that match a search, or one in full."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from msgspec import structs

from covey.dashboard.job_history import JobHistories
from covey.dashboard.job_search import Search
from covey.dashboard.job_size import size
from covey.dashboard.parameters import Page, Parameters, paged
from covey.replay.past import Past
from covey_schemas.allocations import ExplainWait, Explanation
from covey_schemas.errors import Code, Rejected
from covey_schemas.jobs import Failure, JobView, ProcessView, SubmitJob

_JOBS_PER_PAGE = 50
_PROCESSES_PER_PAGE = 16


def jobs(past: Past, asked: Parameters) -> dict[str, Any]:
    """The newest first, without their processes."""
    known, search = past.job_states(), Search(asked.q)
    found = search.among(past, known)
    chosen = [job for job, state in reversed(found.items()) if asked.state in (None, state)]
    page = paged(chosen, asked.page, _JOBS_PER_PAGE)
    return {
        "counts": Counter(reversed(found.values())),
        "known": len(known),
        "hint": search.hint,
        "jobs": page.map(lambda job: _outline(past.spec(job), past.view(job, listed=True))),
    }


def _outline(spec: SubmitJob, view: JobView) -> dict[str, Any]:
    fields = {name: value for name, value in structs.asdict(view).items() if name != "processes"}
    return fields | {"size": size(spec, view)}


def job(
    past: Past, histories: JobHistories, name: str, asked: Parameters, now: float
) -> dict[str, Any]:
    """One attempt or task of a job, a page of its ranks, and the one whose output is shown."""
    if (found := past.job(name)) is None:
        raise Rejected(Code.NOT_FOUND, f"there is no job {name:.64} at this moment.")
    attempt = min(asked.attempt or found.attempt, found.attempt)
    view, earlier = past.view(name, attempt), past.earlier_attempt(name, attempt)
    failure = earlier.failure if earlier else view.failure
    if view.array is None:
        ranks, of_array = past.ranks(name, attempt), {}
    else:
        task = _chosen_task(past, view, asked)
        ranks = [] if task is None else past.view(name, task=task).processes
        # The services let go of the lines of a job that succeeded a while ago.
        lines = found.spec.lines or histories.lines(found.nonce)
        of_array = {"task": task, "line": _line(lines, task), **_tasks(past, view, lines, asked)}
    return {
        "nonce": found.nonce,
        "job": _outline(found.spec, view),
        "attempt": attempt,
        "earlier": earlier,
        "latest_ranks": len(past.ranks(name, found.attempt) if earlier else ranks),
        "processes": paged(ranks, asked.page, _PROCESSES_PER_PAGE),
        "chosen": _chosen(ranks, asked.rank, None if view.array else failure),
        "why": why(past, view, now),
        **of_array,
    }


def _chosen(
    ranks: list[ProcessView], rank: int | None, failure: Failure | None
) -> ProcessView | None:
    """The rank that was asked for, or else the one that failed, or else the first."""
    wanted = (one for one in ranks if one.rank == rank)
    blamed = (one for one in ranks if (one.id == failure.process if failure else _failed(one)))
    return next(wanted, None) or next(blamed, None) or next(iter(ranks), None)


def _failed(one: ProcessView) -> bool:
    """Of a task's ranks, only the one that failed has a cause."""
    return one.task is not None and one.cause is not None


def _chosen_task(past: Past, view: JobView, asked: Parameters) -> int | None:
    """Unless asked, never "one that runs": its output would be swapped under the reader."""
    if asked.task is not None:
        return asked.task
    positions = past.task_positions(view.job, "failed") or past.task_positions(view.job, "all")
    return past.task(view.job, positions[0]).task if positions else None


def _tasks(past: Past, view: JobView, lines: Sequence[str], asked: Parameters) -> dict[str, Any]:
    def row(position: int) -> dict[str, Any]:
        process = past.task(view.job, position)
        return structs.asdict(process) | {"line": _line(lines, process.task)}

    which = asked.tasks or ("failed" if view.array and view.array.failed else "all")
    page: Page[int] = paged(
        past.task_positions(view.job, which), asked.task_page, _PROCESSES_PER_PAGE
    )
    return {"which": which, "tasks": page.map(row)}


def _line(lines: Sequence[str], task: int | None) -> str | None:
    return lines[task] if lines and task is not None else None


def why(past: Past, waiter: JobView | str, now: float) -> Explanation | None:
    """The scheduler's explanation for a job, or an allocation's name, that is in its queue."""
    if isinstance(waiter, JobView) and waiter.phase != "queued":
        return None
    query = ExplainWait(allocation=waiter) if isinstance(waiter, str) else ExplainWait(waiter.job)
    try:
        found = past.explain(query, now)
    except Rejected:
        return None
    return found if found.reason else None
