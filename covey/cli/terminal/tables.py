"""The tables of jobs and of nodes, and the cells that several commands' tables share."""

import re
import shlex
from collections import Counter
from datetime import UTC, datetime
from heapq import nlargest

import msgspec

from covey.cli.terminal.text import format_table, shorten
from covey_schemas.allocations import CapacityView, DeviceView, Holder, Ledger
from covey_schemas.base import Reason
from covey_schemas.jobs import ArrayView, JobView
from covey_schemas.nodes import NodeView
from covey_schemas.units import format_duration, format_memory, plural

_NODES_NAMED = 2
_UUID = re.compile(r"((?:GPU|MIG)-[0-9a-f]{8})-[0-9a-f-]{27}")


def format_time(moment: datetime | None) -> str | None:
    """A moment in the local time zone."""
    return f"{moment.astimezone():%Y-%m-%d %H:%M:%S}" if moment else None


def run_time(view: JobView, now: datetime | None = None) -> str | None:
    if view.started is None:
        return None
    span = (view.ended or now or datetime.now(UTC)) - view.started
    return format_duration(max(span.total_seconds(), 0) + view.ran_before)


def time_left(view: JobView, now: datetime | None = None) -> str | None:
    """Until a running gang's time limit."""
    if view.deadline is None:
        return None
    left = round((view.deadline - (now or datetime.now(UTC))).total_seconds())
    return format_duration(left) if left > 0 else "0s"


def some(names: list[str], most: int) -> str:
    """As in `a,b,+6`."""
    return ",".join(names[:most]) + (f",+{len(names) - most}" if names[most:] else "")


def describe_holder(holder: Holder) -> str:
    """As in `job 2 (alice, 0.5)`."""
    name = f"job {holder.job}" if holder.job else f"allocation {holder.allocation}"
    notes = ", ".join(filter(None, (holder.user, f"{holder.share:.3g}" * (holder.share != 1))))
    return f"{name} ({notes})" if notes else name


def short_id(device: str) -> str:
    """A device's id for a table. Of a UUID, that is a prefix which CUDA also accepts."""
    return match[1] if (match := _UUID.fullmatch(device)) else device


def latest_jobs(views: list[JobView], most_ended: int) -> list[JobView]:
    """The last jobs to end and then every live one, which a terminal thus leaves in sight."""
    ended = [view for view in views if view.ended]
    latest = {view.job for view in nlargest(most_ended, ended, lambda view: view.ended or 0)}
    return [view for view in ended if view.job in latest] + [
        view for view in views if not view.ended
    ]


def format_jobs(views: list[JobView], now: datetime | None = None) -> str:
    """A table of jobs, with run times up to `now`."""
    heading = "JOB NAME USER STATE EXIT PROCESSES GPUS NODES SUBMITTED TIME LEFT COMMAND"
    return format_table([heading.split(), *(_job_row(view, now) for view in views)])


def _job_row(view: JobView, now: datetime | None) -> list[object]:
    return [
        view.job,
        shorten(view.name or "", 30),
        view.user,
        describe_state(view),
        view.exit_code,
        _tasks_done(view.array) if view.array else describe_size(view),
        f"{view.gpus:g}" if view.gpus else None,
        some(view.nodes, _NODES_NAMED),
        format_time(view.submitted),
        run_time(view, now),
        time_left(view, now),
        shorten(shlex.join(view.command), 60),
    ]


def describe_size(view: JobView) -> str:
    """As in `4`, or for an elastic gang `3 (2:4)`."""
    if not (least := view.spec.get("min_replicas")):
        return str(view.replicas)
    if roles := view.spec.get("roles"):
        least += view.replicas - (list(roles.values())[-1].get("replicas") or 1)
    span = f"{least}:{view.replicas}"
    return f"{len(view.processes)} ({span})" if view.processes else span


def describe_state(view: JobView) -> str:
    """As in `waiting (busy, 2 pre-emptions)`. Every command words a job's state so."""
    notes = [view.warning.code] if view.warning else []
    notes += ["held"] if view.spec.get("hold") and view.phase == "running" else []
    notes += [plural(view.preemptions, "pre-emption")] if view.preemptions else []
    return word_state(view.state, view.phase, view.reason, *notes)


def word_state(state: str, phase: str, reason: Reason | None, *more: str) -> str:
    code = reason.code if reason and state != "cancelled" else None
    if phase in ("starting", "stopping") and code != "stuck":
        code = phase
    notes = [code, *more] if code and code not in ("exit", "tasks_failed") else more
    return f"{state} ({', '.join(notes)})" if notes else state


def tasks_ended(array: ArrayView) -> int:
    return array.succeeded + array.failed + array.cancelled


def count_tasks(array: ArrayView, *states: str) -> list[str]:
    """As in `2 failed`, for each of these states that some task is in."""
    return [f"{count:,} {state}" for state in states if (count := getattr(array, state))]


def _tasks_done(array: ArrayView) -> str:
    notes = ", ".join(count_tasks(array, "failed", "cancelled"))
    return f"{tasks_ended(array)}/{array.total}" + (f" ({notes})" if notes else "")


def format_nodes(views: list[NodeView], ledger: Ledger) -> str:
    held = {capacity.node: capacity for capacity in ledger.nodes}
    heading = "NODE STATE CPUS MEMORY MEASURED DEVICES PROCESSES ADDRESS RACK NOTE"
    by_node: dict[str, list[DeviceView]] = {}
    for line in ledger.devices:
        by_node.setdefault(line.node, []).append(line)
    rows = [_node_row(one, held.get(one.name), by_node.get(one.name, [])) for one in views]
    if any(view.fences for view in views):
        heading = heading.replace("NOTE", "FENCES NOTE")
        for row, view in zip(rows, views, strict=True):
            row.insert(-1, ",".join(map("=".join, view.fences.items())))
    return format_table([heading.split(), *rows])


def nodes_json(views: list[NodeView], ledger: Ledger) -> list[dict[str, object]]:
    """Each node with what is allocated on it."""
    held = {one.node: {"cpus": one.cpus_used, "memory": one.memory_used} for one in ledger.nodes}
    return [{**msgspec.structs.asdict(view), "allocated": held.get(view.name)} for view in views]


def _devices(view: NodeView, ledger: list[DeviceView], kind: str, count: int) -> str:
    """As in `1.5 of 4 gpu (V100; 1 withheld)`."""
    lines = [line for line in ledger if line.type == kind]
    used = f"{sum(holder.share for line in lines for holder in line.holders):.4g}" if lines else "-"
    own = [device for device in view.devices if device.type == kind]
    withheld = sum(bool(device.withheld) for device in own)
    models = ", ".join(dict.fromkeys(device.model for device in own if device.model))
    notes = "; ".join(filter(None, (shorten(models, 40), f"{withheld} withheld" * bool(withheld))))
    return f"{used} of {count} {kind}" + (f" ({notes})" if notes else "")


def _node_row(
    view: NodeView, capacity: CapacityView | None, ledger: list[DeviceView]
) -> list[object]:
    cpus = f"{capacity.cpus_used:g}" if capacity else "-"
    memory = format_memory(capacity.memory_used) if capacity else "-"
    devices = Counter(device.type for device in view.devices)
    ends = None if view.ends_in is None else f"ends in {format_duration(view.ends_in)}"
    return [
        view.name,
        view.state,
        f"{cpus} of {view.cpus:g}",
        f"{memory} of {format_memory(view.memory)}",
        view.usage and f"{view.usage.cpus:.1f} CPUs, {format_memory(view.usage.memory)}",
        ", ".join(_devices(view, ledger, kind, count) for kind, count in devices.items()),
        view.processes,
        view.address,
        view.rack,
        "; ".join(filter(None, (view.reason, ends))),
    ]
