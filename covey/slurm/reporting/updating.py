"""The commands of scontrol that change jobs and nodes."""

import re
from typing import Any

from covey.client.cluster import AsyncCluster, AsyncJob
from covey.client.finding import LIVE, own_user
from covey.slurm.notation import expand_hosts, read_count, read_time
from covey.slurm.record import read_record
from covey.slurm.reporting import changing, selecting
from covey.slurm.reporting.selecting import Chosen
from covey_schemas.errors import CoveyError, UsageError
from covey_schemas.jobs import JobView

_ALIASES = {"job": "jobid", "name": "jobname", "time": "timelimit", "node": "nodename"}
_SUBJECTS = "job", "jobid", "node", "nodename"


async def change(cluster: AsyncCluster, command: str, words: list[str]) -> int:
    words = join_subject(words)
    settings = _read_settings([word for word in words if "=" in word or command == "update"])
    if command == "update" and "nodename" in settings:
        return await _update_nodes(cluster, settings)
    asked = selecting.read_ids([*(w for w in words if "=" not in w), settings.pop("jobid", "")])
    found = await selecting.look_up(cluster, asked)
    subjects = list(zip((one.text for one in asked), found, strict=True))
    if not asked and (name := settings.pop("jobname", None)):
        views = await cluster.jobs(states=LIVE, name=name, user=own_user(cluster.link))
        subjects = [(view.job, Chosen(view)) for view in views] or [(name, None)]
    if not subjects:
        raise UsageError(f"name a job, as in `{command} JobId=8`.")
    if bool(settings) != (command == "update"):
        raise UsageError("update needs a setting, and no other command takes one. See --help.")
    changing.outlive_own_job()

    async def apply(text: str, chosen: Chosen | None) -> None:
        if chosen is None:
            raise UsageError(f"Invalid job id specified for job {text}. `squeue` lists them.")
        job, view = cluster.job(chosen.view.job), chosen.view
        if chosen.tasks and command != "requeue" and set(settings) != {"arraytaskthrottle"}:
            raise UsageError(f"{command} is for a whole array, not for {text}. Name {job.id}.")
        if command == "update":
            await job.update(**read_changes(settings, view))
        elif command.startswith("requeue"):
            await _requeue(job, chosen, hold=command == "requeuehold")
        else:
            await (job.release() if command == "release" else job.hold())

    return int(not all([await changing.attempt(apply(*subject)) for subject in subjects]))


def join_subject(words: list[str]) -> list[str]:
    """Slurm takes `job 8` for `job=8`."""
    if words[1:] and words[0].lower() in _SUBJECTS and "=" not in words[1]:
        return ["=".join(words[:2]), *words[2:]]
    return words


def _read_settings(words: list[str]) -> dict[str, str]:
    settings = {}
    for word in words:
        if not (match := re.fullmatch(r"(\w+)([-+]?)=(.*)", word, re.DOTALL)):
            raise UsageError(f"{word!r:.60} is no setting. Write NAME=VALUE.")
        settings[_ALIASES.get(match[1].lower(), match[1].lower())] = match[2] + match[3]
    return settings


async def _requeue(job: AsyncJob, chosen: Chosen, hold: bool) -> None:
    view, record = chosen.view, read_record(chosen.view.command)
    if record and "no-requeue" in record.options:
        why = "it has --no-requeue" if record.kind == "sbatch" else "it is no batch job"
        raise UsageError(f"Requested operation is presently disabled for job {job.id}: {why}.")
    if view.ended:
        raise UsageError(f"job {job.id} has ended. `covey rerun {job.id}` runs it with a new id.")
    # The hold comes first, or the job could start again before it.
    if holds := hold and not view.spec.get("hold"):
        await job.hold()
    try:
        for task in sorted(chosen.tasks) if chosen.tasks else [None]:
            await job.requeue(task)
    except CoveyError:
        if holds:
            await job.release()
        raise


def read_changes(settings: dict[str, str], view: JobView) -> dict[str, Any]:
    """The arguments of `AsyncJob.update`. Raises UsageError."""
    changes: dict[str, Any] = {}
    for name, text in settings.items():
        sign, amount = (text[0], text[1:]) if text.startswith(("+", "-")) else ("", text)
        try:
            if name == "timelimit":
                changes["time_limit"] = _new_limit(sign, read_time(amount), view)
            elif name == "jobname":
                changes["name"] = text
            elif name == "arraytaskthrottle":
                changes["max_parallel"] = read_count(text) or (
                    view.array.total if view.array else 1
                )
            elif name in ("priority", "nice"):
                is_lower = (sign == "-") != (name == "nice")
                changes["priority"] = -read_count(amount) if is_lower else read_count(amount)
            else:
                raise UsageError(
                    "covey changes only TimeLimit, JobName, ArrayTaskThrottle, Nice and Priority."
                )
        except UsageError as error:
            raise UsageError(f"{name:.40}={text:.40}: {error}") from None
    return changes


def _new_limit(sign: str, span: int | None, view: JobView) -> str | float:
    if span is None:
        raise UsageError("a limit cannot be taken away. Give a long one.")
    if sign != "-":
        return f"{sign}{span}"
    if (limit := (view.spec.get("time_limit") or 0) - span) <= 0:
        raise UsageError("that leaves no time. Take off less than the job's limit.")
    return float(limit)


async def _update_nodes(cluster: AsyncCluster, settings: dict[str, str]) -> int:
    hosts, state = expand_hosts(settings.pop("nodename")), settings.pop("state", "").upper()
    reason = settings.pop("reason", "").strip('"')
    if settings or not hosts or state not in ("DRAIN", "RESUME", "UNDRAIN", "IDLE"):
        raise UsageError("write NodeName=HOSTS with State=DRAIN Reason=TEXT, or State=RESUME.")
    if state == "DRAIN" and not reason:
        raise UsageError("You must specify a reason when draining a node. Add Reason=TEXT.")
    changes = (cluster.drain(h, reason) if state == "DRAIN" else cluster.resume(h) for h in hosts)
    return int(not all([await changing.attempt(one) for one in changes]))
