"""The command that tells all about one job."""

import shlex
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from typing import Annotated, Any

import msgspec
import typer

from covey.cli.connecting import connected
from covey.cli.devices import short_id
from covey.cli.parameters import AsJson, JobId
from covey.cli.summaries import describe_last_lines
from covey.cli.text import format_table, plain, print_json
from covey.client.cluster import AsyncCluster
from covey_schemas.errors import Unavailable
from covey_schemas.jobs import JobView, ProcessView
from covey_schemas.nodes import Usage
from covey_schemas.processes import PingProcesses
from covey_schemas.resources import Assigned
from covey_schemas.units import format_duration, format_memory


def show(
    job: JobId,
    attempt: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="List this attempt's processes.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show a job, its processes, and why it waits or failed."""

    async def body(cluster: AsyncCluster) -> None:
        view = await cluster.job(job).view(attempt)
        usage = await _measure(cluster, view)
        if as_json:
            fields = msgspec.to_builtins(view)
            for process in fields["processes"]:
                if process["id"] in usage:
                    process["usage"] = msgspec.structs.asdict(usage[process["id"]])
            print_json(fields)
            return
        print(format_table(row for row in _facts(view) if row[1] not in (None, "")))
        if view.processes:
            heading = "RANK ROLE NODE STATE PID EXIT CPUS MEMORY DEVICES PORTS"
            rows = [_process_row(process, usage.get(process.id)) for process in view.processes]
            print("\n" + format_table([heading.split(), *rows]))
        if lines := await describe_last_lines(cluster.link, view):
            print("", *map(plain, lines), sep="\n")

    connected(body)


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


def format_time(moment: datetime | None) -> str | None:
    """A moment in the local time zone."""
    return f"{moment.astimezone():%Y-%m-%d %H:%M:%S}" if moment else None


def run_time(view: JobView, now: datetime | None = None) -> str | None:
    if view.started is None:
        return None
    span = (view.ended or now or datetime.now(UTC)) - view.started
    return format_duration(max(span.total_seconds(), 0))


def _facts(view: JobView) -> Iterator[tuple[str, object]]:
    yield "job", view.job
    yield "name", view.name
    yield "user", view.user
    refined = view.phase not in (view.state, "ended")
    yield "state", f"{view.state} ({view.phase})" if refined else view.state
    yield "reason", view.reason and view.reason.message
    yield "exit code", view.exit_code
    yield "command", shlex.join(view.command)
    yield "directory", view.cwd
    yield "processes", view.replicas
    yield "each with", _pairs({name: value for name, value in view.resources.items() if value})
    yield "priority", view.priority or None
    yield "labels", _pairs(view.labels)
    yield "submitted", format_time(view.submitted)
    yield "started", format_time(view.started)
    yield "ended", format_time(view.ended)
    yield "run time", run_time(view)
    yield "attempt", view.attempt or None
    for earlier in view.earlier:
        yield f"attempt {earlier.attempt}", earlier.reason.message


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
