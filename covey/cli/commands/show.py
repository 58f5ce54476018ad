"""The command that tells all about one job."""

import os
import shlex
from collections.abc import Iterator
from contextlib import suppress
from typing import Annotated, Any

import msgspec

from covey.cli.connecting import connected
from covey.cli.parameters import AsJson, JobId, option
from covey.cli.terminal.stacks import describe_stalls
from covey.cli.terminal.summaries import describe_last_lines, first_ranges
from covey.cli.terminal.tables import (
    count_tasks,
    describe_size,
    describe_state,
    format_time,
    run_time,
    short_id,
    some,
    time_left,
)
from covey.cli.terminal.text import format_table, plain, print_json
from covey.client.cluster import AsyncCluster
from covey.client.finding import on_job
from covey_schemas.errors import Unavailable
from covey_schemas.jobs import (
    DEPENDENCIES,
    PREEMPTED,
    RESIZED,
    ArrayView,
    Failure,
    GetJob,
    JobView,
    ProcessView,
)
from covey_schemas.nodes import Usage
from covey_schemas.processes import PingProcesses
from covey_schemas.resources import Assigned
from covey_schemas.units import format_duration, format_memory, plural

_NODES_NAMED = 50
_CANCELLED = "it was cancelled"
"""The `message` of a task that was cancelled alone."""


def show(
    job: JobId,
    attempt: Annotated[int | None, option("N", "List this attempt's processes.", min=1)] = None,
    task: Annotated[int | None, option("N", "List this task of an array.", min=0)] = None,
    as_json: AsJson = False,
) -> None:
    """Show a job, its processes, and why it waits or failed."""

    async def body(cluster: AsyncCluster) -> None:
        view = await on_job(
            cluster.link, job, lambda id: cluster.ask(GetJob(id, attempt, task=task))
        )
        usage = await _measure(cluster, view)
        if as_json:
            fields = msgspec.to_builtins(view)
            for process in fields["processes"]:
                if process["id"] in usage:
                    process["usage"] = msgspec.structs.asdict(usage[process["id"]])
            print_json(fields)
            return
        print(format_table(row for row in _facts(view) if row[1] not in (None, "")))
        if array := view.array:
            processes = [_as_counted(view, process) for process in view.processes]
            view = msgspec.structs.replace(view, processes=processes)
            for table in _task_tables(view, array, task, usage):
                print("\n" + table)
            if task is not None:
                view = msgspec.structs.replace(view, failure=_failure_of(processes))
        elif view.processes:
            heading = "RANK ROLE NODE STATE PID EXIT CPUS MEMORY DEVICES PORTS"
            rows = [_process_row(process, usage.get(process.id)) for process in view.processes]
            which = f"attempt {attempt}:\n" if attempt not in (None, view.attempt) else ""
            print("\n" + which + format_table([heading.split(), *rows]))
        for paragraph in describe_stalls(view, attempt, task):
            print("\n" + paragraph)
        if lines := await describe_last_lines(cluster.link, view):
            print("", *map(plain, lines), sep="\n")

    connected(body)


def _task_tables(
    view: JobView, array: ArrayView, task: int | None, usage: dict[str, Usage]
) -> Iterator[str]:
    which = "TASK.RANK" if view.replicas > 1 else "TASK"

    def label(one: ProcessView) -> object:
        return f"{one.task}.{one.rank}" if view.replicas > 1 else one.task

    if view.processes:
        heading = f"{which} ATTEMPT NODE STATE PID EXIT CPUS MEMORY DEVICES PORTS"
        rows = [
            [label(one), one.attempt, *_process_row(one, usage.get(one.id))[2:]]
            for one in view.processes
        ]
        shown = {one.task for one in view.processes}
        more = _more(array.running - len(shown)) if task is None else ""
        yield format_table([heading.split(), *rows]) + more
    elif task is not None:
        yield f"task {task} " + (
            "was cancelled, and never started"
            if view.ended or array.has_cancelled(task)
            else "has not started"
        )
    if failures := array.failures if task is None else [p for p in view.processes if p.message]:
        rows = [[label(p), p.attempt, p.node, p.exit_code, p.message] for p in failures]
        more = _more(array.failed - len(rows)) if task is None else ""
        yield format_table([["FAILED", "ATTEMPT", "NODE", "EXIT", "NOTE"], *rows]) + more


def _more(count: int) -> str:
    return f"\nand {count:,} more" if count > 0 else ""


def _failure_of(processes: list[ProcessView]) -> Failure | None:
    failed = (one for one in processes if one.exit_code and one.state not in ("lost", "cancelled"))
    return next((Failure(p.rank, p.node, p.id, p.exit_code, task=p.task) for p in failed), None)


def _as_counted(view: JobView, process: ProcessView) -> ProcessView:
    """A task that will not run again does not wait."""
    dropped = process.message == _CANCELLED or (view.ended and process.state == "waiting")
    if dropped and process.state in ("waiting", "exited"):
        return msgspec.structs.replace(process, state="cancelled", message=None)
    return process


async def _measure(cluster: AsyncCluster, view: JobView) -> dict[str, Usage]:
    running: dict[str, list[str]] = {}
    for process in view.processes:
        if process.state == "running":
            running.setdefault(process.node, []).append(process.id)
    if running:
        with suppress(Unavailable):
            answer = await cluster.ask(PingProcesses(running), timeout=2)
            statuses = (status for node in answer.processes.values() for status in node)
            return {status.id: status.usage for status in statuses if status.usage}
    return {}


def _facts(view: JobView) -> Iterator[tuple[str, object]]:
    yield "job", view.job
    yield "name", view.name
    yield "user", view.user
    yield "state", describe_state(view)
    yield "reason", view.reason and view.reason.message
    yield "warning", view.warning and view.warning.message
    yield "exit code", view.exit_code
    yield "command", shlex.join(view.command)
    yield "directory", view.cwd
    yield "image", view.spec.get("image")
    yield "output", _output(view)
    if array := view.array:
        counts = count_tasks(array, "succeeded", "failed", "cancelled", "running", "waiting")
        yield "tasks", f"{array.total:,}: " + ", ".join(counts)
        yield "failed tasks", first_ranges(array.failed_tasks)
        yield "processes", f"{view.replicas} in each task" if view.replicas > 1 else None
    else:
        yield "processes", describe_size(view)
        yield "resized", plural(view.resizes, "time") if view.resizes else None
    if len({process.role for process in view.processes}) < 2:
        yield "each with", _pairs({name: value for name, value in view.resources.items() if value})
    yield "nodes", some(view.nodes, _NODES_NAMED)
    yield from _options(view)
    yield "priority", view.priority or None
    yield "pre-emptible", "yes" if view.preemptible else None
    if last := view.last_preemption:
        yield "pre-empted", f"{plural(view.preemptions, 'time')}, last: {last.message}"
    yield "labels", _pairs(view.labels)
    yield "submitted", format_time(view.submitted)
    yield "started", format_time(view.started)
    yield "ended", format_time(view.ended)
    yield "run time", run_time(view)
    yield "time left", time_left(view)
    yield "attempt", None if view.array else view.attempt or None
    for earlier in view.earlier:
        how = "pre-empted: " if earlier.reason.code == PREEMPTED else ""
        if earlier.reason.code == RESIZED:
            how = f"resized after {plural(earlier.replicas, 'process')}: "
        yield f"attempt {earlier.attempt}", how + earlier.reason.message


def _options(view: JobView) -> Iterator[tuple[str, object]]:
    """Those that are set. Services of an earlier release tell none."""
    spec = view.spec
    for field in DEPENDENCIES:
        yield field.replace("_", " "), ", ".join(spec.get(field, ()))
    yield "hold", "until `covey release`" if spec.get("hold") and not view.ended else None
    if limit := spec.get("time_limit"):
        yield "time limit", format_duration(limit) + " for each task" * bool(view.array)
    yield "stall", spec.get("stall") and format_duration(spec["stall"])
    yield "warn", spec.get("warn")
    for field in ("retries", "time_retries", "max_parallel", "max_failures"):
        yield field.replace("_", " "), spec.get(field) or None
    yield "fatal codes", ", ".join(map(str, spec.get("fatal_codes", ())))
    yield "keep up", "yes" if spec.get("keep_up") else None


def _output(view: JobView) -> str | None:
    """The file's path, with a placeholder for what differs among the job's processes."""
    if not (path := view.spec.get("output")):
        return None
    if view.array and "{task}" not in path:
        path += ".{task}"
    if view.replicas == 1 and not view.spec.get("min_replicas"):
        path = path.replace("{rank}", "0")
    elif "{rank}" not in path:
        path += ".{rank}"
    if not view.array:
        path = path.replace("{attempt}", str(view.attempt))
    return os.path.join(view.cwd or "", str(path).replace("{job}", view.job))


def _pairs(fields: dict[str, Any]) -> str:
    return " ".join(f"{name}={_value(value)}" for name, value in fields.items())


def _value(value: object) -> str:
    if isinstance(value, dict):
        return ",".join(f"{name}:{count}" for name, count in value.items())
    if isinstance(value, list):
        return ",".join(value)
    return f"{value:g}" if isinstance(value, float) else str(value)


def _device(device: Assigned) -> str:
    share = "" if device.share == 1 else f"({device.share:.3g})"
    return f"{device.type}:{short_id(device.id)}{share}"


def _process_row(process: ProcessView, usage: Usage | None) -> list[object]:
    return [
        process.rank,
        process.role,
        process.node,
        process.state,
        process.pid,
        process.exit_code,
        usage and f"{usage.cpus:.2f}",
        usage and format_memory(usage.memory),
        ",".join(map(_device, process.devices)),
        ",".join(map(str, process.ports)),
    ]
