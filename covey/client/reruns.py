"""Runs an ended job again: as it was, with other options, or with all that depended on it."""

from collections.abc import AsyncIterator, Collection, Mapping
from contextlib import nullcontext
from graphlib import TopologicalSorter
from typing import Any

from msgspec import structs

from covey.client import submission
from covey.client.link import Link
from covey.client.submission import CommandLine, SyncedJob
from covey_schemas import limits, senders
from covey_schemas.cluster import GetCluster
from covey_schemas.errors import Code, Rejected, UsageError
from covey_schemas.jobs import (
    DEPENDENCIES,
    TERMINAL,
    GetJob,
    JobAccepted,
    JobView,
    ListJobs,
    RerunJob,
    SubmitJob,
)
from covey_schemas.validation import nearest

_NOT_REPEATED = ("job", "hold", "parent", "attach")


async def rerun(
    link: Link,
    job: str,
    command: CommandLine | None = None,
    options: Mapping[str, Any] | None = None,
    every_task: bool = False,
    instead: dict[str, str] | None = None,
    without: Collection[str] = (),
) -> str:
    """The new job's id. With `env` among the options, it has this process's environment."""
    given = {name: value for name, value in (options or {}).items() if value is not None}
    call = RerunJob(job, None, every_task or "array" in given, instead or {})
    if command or given or without:
        call = structs.replace(call, spec=await _changed(link, job, command, given, without))
    try:
        accepted = await link.send(call)
    except Rejected as error:
        if error.code != Code.FORGOTTEN or "env" in given:
            raise
        spec = await _changed(link, job, command, {**given, "env": {}}, without)
        accepted = await link.send(structs.replace(call, spec=spec))
        link.announce(f"job {job} ended too long ago for its environment to be kept. It has yours.")
    assert isinstance(accepted, JobAccepted)
    return accepted.job


async def _changed(
    link: Link,
    job: str,
    command: CommandLine | None,
    given: Mapping[str, Any],
    without: Collection[str],
) -> SubmitJob:
    old = (await link.ask(GetJob(job))).spec
    dropped = [*_NOT_REPEATED, "cwd", *["array"] * ("lines" in given or "each_line" in given)]
    known = {*old, *old["resources"]} - {"command", "cwd"}
    for name in set(without) - known:
        raise UsageError(f"without: `{name:.50}` is no option to drop. {nearest(name, known)}")
    base = {name: value for name, value in old.items() if name not in (*dropped, *without)}
    base["resources"] = {k: v for k, v in base.get("resources", {}).items() if k not in without}
    spec = submission.describe_job(command, given, base)
    if isinstance(spec, SyncedJob):
        from covey.client.syncing import ship

        spec = await ship(link.url, spec, lambda title: nullcontext(lambda done, total: None))
    elif "cwd" not in given:
        spec = structs.replace(spec, cwd=old["cwd"])
    if "env" in given:
        key, sender = (await link.ask(GetCluster())).public_key, senders.of_url(link.url)
        spec = submission.seal_job(spec, key, sender and sender.user)
    return spec


async def rerun_dependents(link: Link, job: str, new: str) -> AsyncIterator[tuple[str, str]]:
    """Run again what depended on `job`, now after `new`. Yields each old id with its new one."""
    found, renamed = await _dependents(link, job), {job: new}
    needs = {name: _needs(view) & found.keys() for name, view in found.items()}
    for name in TopologicalSorter(needs).static_order():
        instead = {old: renamed[old] for old in _needs(found[name]) if old in renamed}
        renamed[name] = await rerun(link, name, every_task=True, instead=instead)
        yield name, renamed[name]
        if (view := await link.ask(GetJob(renamed[name]))).state == "cancelled" and view.reason:
            link.announce(f"job {view.job} is cancelled: {view.reason.message}. Rerun that too.")


def _needs(view: JobView) -> set[str]:
    return {name for option in DEPENDENCIES for name in view.spec.get(option, ())}


async def _dependents(link: Link, job: str) -> dict[str, JobView]:
    """The ended jobs of the same user that depended on it, directly or through one another."""
    user = (await link.ask(GetJob(job))).user
    found: dict[str, JobView] = {}
    for name in (reached := [job]):
        for view in await link.ask(ListJobs(after=name, user=user, limit=limits.ENDED_JOBS)):
            if view.state not in TERMINAL:
                link.announce(f"job {view.job} has not ended, so it is not run again")
            elif view.job not in found:
                found[view.job] = view
                reached.append(view.job)
    return found
