"""The specification of a job that is run again, and what an ended job keeps for that."""

from msgspec import structs

from covey_schemas import lenient, limits
from covey_schemas.errors import Code, Rejected
from covey_schemas.jobs import RerunJob, SubmitJob
from covey_services.job_driver import tasks
from covey_services.job_driver.dependencies import CONDITIONS
from covey_services.job_driver.state import DriverState, Job
from covey_services.kernel.budget import weight


def amended(spec: SubmitJob, **changes: object) -> SubmitJob:
    """An accepted specification with changes, which is not judged again."""
    with lenient.accepted():
        return structs.replace(spec, **changes)


def spec_of(data: RerunJob, old: Job, jobs: dict[str, Job]) -> SubmitJob:
    """What the new job is to be."""
    before = old.spec
    spec = data.spec or amended(before, job=None, hold=False, parent=None, attach=None)
    changes: dict[str, object] = {"user": before.user, "bundle": spec.bundle or before.bundle}
    if spec.sealed_env is None:
        changes |= {"sealed_env": before.sealed_env, "env": before.env | spec.env}
    if not spec.lines:
        changes["lines"] = before.lines
        same = old.array is not None and tasks.numbers(spec) == tasks.numbers(before)
        if old.array and same and not data.every_task:
            changes["array"] = tasks.unfinished(before, old.array) or spec.array
    for option in CONDITIONS:
        names = (_dependency(name, option, data, old, jobs) for name in getattr(spec, option))
        changes[option] = list(filter(None, names))
    return amended(spec, **changes)


def _dependency(
    name: str, option: str, data: RerunJob, old: Job, jobs: dict[str, Job]
) -> str | None:
    if name not in getattr(old.spec, option) or name in data.instead:
        return data.instead.get(name, name)
    if (other := jobs.get(name)) is None or other.nonce != old.after.get(name):
        return None
    return name if other.outcome is None or data.instead else None


def check(data: RerunJob, old: Job) -> None:
    """Raise Rejected if nothing is left to do, or what the new job needs of the old one is gone."""
    spec = data.spec
    if old.array and old.outcome and not (old.outcome.exit_code or spec or data.every_task):
        message = f"every task of job {old.id} has succeeded. Add every_task to run them all."
        raise Rejected(Code.ENDED, message)
    lacks_lines = old.had_lines and not (spec and spec.lines)
    if not old.is_whole and (lacks_lines or not (spec and spec.sealed_env)):
        what = "lines" if lacks_lines else "environment"
        raise Rejected(
            Code.FORGOTTEN,
            f"job {old.id} ended too long ago for its {what} to be kept. Submit it again.",
        )


def keep(job: Job, state: DriverState) -> None:
    """Fold a job's end. Of those that succeed, only the latest keep what only a rerun needs."""
    job.kept = True
    spec, latest = job.spec, state.rerunnable
    if (
        job.outcome
        and job.outcome.state == "succeeded"
        and (spec.sealed_env or spec.env or spec.lines)
    ):
        latest[job.id] = weight((spec.sealed_env, spec.env, spec.lines))
        state.rerunnable_bytes += latest[job.id]
        while state.rerunnable_bytes > limits.RERUNNABLE_BYTES:
            _strip(oldest := state.jobs[next(iter(latest))])
            forget(oldest, state)


def forget(job: Job, state: DriverState) -> None:
    """Stop counting what a job keeps."""
    state.rerunnable_bytes -= state.rerunnable.pop(job.id, 0)


def _strip(job: Job) -> None:
    numbers = job.array and tasks.numbers(job.spec)
    job.kept, job.had_lines = False, bool(job.spec.lines)
    job.spec = amended(job.spec, sealed_env=None, env={}, lines=[], array=numbers)
