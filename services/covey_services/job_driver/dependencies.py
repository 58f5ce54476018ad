"""The jobs that a job waits for, and the outcomes that let it start."""

from typing import NamedTuple

from covey_schemas.base import Reason
from covey_schemas.jobs import TERMINAL, SubmitJob
from covey_services.job_driver.state import Job


class Condition(NamedTuple):
    """The outcomes that meet a dependency, and what people call that."""

    outcomes: frozenset[str]
    met: str


CONDITIONS = {
    "after": Condition(frozenset({"succeeded"}), "succeeded"),
    "after_any": Condition(TERMINAL, "ended"),
    "after_failure": Condition(TERMINAL - {"succeeded"}, "failed"),
}
"""By the option that names such jobs."""


def named(spec: SubmitJob) -> list[str]:
    """Every job that a specification depends on."""
    return [*spec.after, *spec.after_any, *spec.after_failure]


def unmet(job: Job, jobs: dict[str, Job]) -> list[tuple[Job, Condition]]:
    """One that is forgotten had met its condition, or this job would have ended with it."""
    if not job.after:
        return []
    return [
        (other, condition)
        for option, condition in CONDITIONS.items()
        for name in dict.fromkeys(getattr(job.spec, option))
        if (other := jobs.get(name)) and other.nonce == job.after.get(name)
        if other.outcome is None or other.outcome.state not in condition.outcomes
    ]


def waiting(blocking: list[tuple[Job, Condition]]) -> Reason:
    """Why a job waits for these."""
    names: dict[str, list[str]] = {}
    for other, condition in blocking:
        names.setdefault(condition.met, []).append(other.id)
    parts = (f"job {', '.join(ids)} has {met}" for met, ids in names.items())
    return Reason("dependency", f"it runs once {' and '.join(parts)}")


def doom(other: Job, condition: Condition) -> Reason | None:
    """Why a job can never start, if `other` has ended without meeting the condition."""
    if other.outcome is None:
        return None
    when = "after" if "succeeded" in condition.outcomes else "after a failure of"
    message = f"it was to run {when} job {other.id}, which ended as {other.outcome.state}"
    return Reason("dependency_failed", message)
