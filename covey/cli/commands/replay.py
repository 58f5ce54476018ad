"""`covey replay`: the past, from the live log or from an export."""

import asyncio
from datetime import datetime
from pathlib import Path
from typing import Annotated

import msgspec

from covey.cli.connecting import settled_url
from covey.cli.parameters import AsJson, complete_job, expanded, file_argument, option
from covey.cli.terminal.progress import progress
from covey.cli.terminal.summaries import quote_output
from covey.cli.terminal.tables import (
    describe_holder,
    describe_state,
    format_jobs,
    format_nodes,
    format_time,
    latest_jobs,
    nodes_json,
)
from covey.cli.terminal.text import format_table, plain, print_json, remark, shorten
from covey.client.finding import choose, is_number
from covey.client.identity import claimed_user
from covey.drafts import replacing
from covey.replay import sources
from covey.replay.past import Moment, Observer, Past, Until, read_until
from covey.replay.story import Step, Story, StoryRecorder
from covey.replay.timeline import Timeline
from covey.replay.trace import write_trace
from covey_schemas.allocations import DeviceView
from covey_schemas.base import check
from covey_schemas.cluster import LOG_FORMAT
from covey_schemas.errors import UsageError
from covey_schemas.units import format_duration, plural

_JOBS_SHOWN = 50


def replay(
    file: Annotated[
        Path | None, file_argument("[FILE]", "An export. Default: the live log.")
    ] = None,
    job: Annotated[
        str | None, option("JOB", "Tell this job's story.", autocompletion=complete_job)
    ] = None,
    at: Annotated[
        str | None, option("OFFSET|TIME", "Stop at an offset, 2h ago, or 2025-06-30T14:00.")
    ] = None,
    trace: Annotated[
        Path | None, option("OUT.json", "Write a timeline for Perfetto.", callback=expanded)
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show the cluster as it stood, or one job's story. It never publishes."""
    check("at", read_until, at)
    until = None if at is None else read_until(at)
    if file and trace and file.exists() and trace.exists() and file.samefile(trace):
        raise UsageError(f"--trace would overwrite the export {file}. Name another file.")
    past, recorder, timeline = _read(file, until, job, trace is not None)
    if job is not None and recorder.story.view is None and (named := _named(past, job)):
        if file is not None and not file.is_file():
            raise UsageError(f"{file} can be read only once, so give the id: --job {named}.")
        past, recorder, timeline = _read(file, until, named, trace is not None)
    _check_reach(past, until)
    if job is not None and recorder.story.view is None:
        when = " by then" if at else ""
        raise UsageError(f"the log has no job {job!r:.70}{when}. Leave out --job to list them.")
    moment = past.moment()
    if trace is not None:
        with replacing(trace) as out:
            write_trace(out, timeline, moment.nodes, past.time.timestamp() if past.time else 0)
        remark(f"wrote {plural(len(timeline.spans), 'slot')} to {trace}. Open it in Perfetto.")
    if as_json:
        fields = msgspec.structs.asdict(moment)
        fields["nodes"] = nodes_json(moment.nodes, moment.devices)
        if job is not None:
            fields |= {"jobs": [recorder.story.view], "story": recorder.story}
        print_json(fields)
    elif job is not None:
        _print_story(recorder.story)
    elif trace is None:
        _print_moment(moment)


def _read(
    file: Path | None, until: Until | None, job: str | None, traced: bool
) -> tuple[Past, StoryRecorder, Timeline]:
    recorder, timeline = StoryRecorder(job or ""), Timeline(job)
    observers: list[Observer] = [recorder] * (job is not None)
    past = Past(until, observers + [timeline] * traced)
    with progress("replaying") as update:
        if file is None:
            asyncio.run(sources.from_log(past, settled_url(), update))
        else:
            sources.from_file(past, file, update, remark, recorder.keep)
    return past, recorder, timeline


def _named(past: Past, name: str) -> str | None:
    named = past.job_states(lambda _, spec: spec.name == name and not is_number(name))
    return choose(name, map(past.view, named), claimed_user()).job if named else None


def _check_reach(past: Past, until: Until | None) -> None:
    if not past.count:
        remark("the log holds nothing" + (" that early." if until is not None else "."))
    elif isinstance(until, int) and until > past.offset:
        remark(f"the last message is at offset {past.offset}.")
    if (exact := past.exact_from()) is not None:
        remark(
            f"the log begins at offset {past.first}, and what was older is missing from this "
            f"state. It is whole from offset {exact} on."
        )
    elif past.first and not past.restored:
        remark(f"the log begins at offset {past.first}, so the state lacks what was older.")
    elif past.unpaired and not past.first:
        answers = plural(past.unpaired, "answer")
        remark(f"{answers} came with no command, so the state lacks them. Use `covey export`.")
    if past.damage:
        remark(f"{past.damage} The state after that may not be whole.")
    if past.fold.format > LOG_FORMAT:
        remark("a later release wrote some of the log. What this one does not know is left out.")


def _print_moment(moment: Moment) -> None:
    print(f"At offset {moment.offset}, {format_time(moment.time) or 'before any event'}")
    shown = latest_jobs(moment.jobs, _JOBS_SHOWN)
    if moment.jobs:
        print("\n" + format_jobs(shown, moment.time))
    if len(shown) < len(moment.jobs):
        print(f"and {len(moment.jobs) - len(shown):,} more, which --json lists")
    if moment.nodes:
        print("\n" + format_nodes(moment.nodes, moment.devices))
    if devices := [_device_row(one) for one in moment.devices.devices]:
        print("\n" + format_table([["NODE", "TYPE", "DEVICE", "STATE", "HELD BY"], *devices]))
    leases = [
        [lease.lease, lease.job, lease.user, node, ",".join(map(str, ports))]
        for lease in moment.ports.leases
        for node, ports in lease.ports.items()
    ]
    if leases:
        print("\n" + format_table([["LEASE", "JOB", "USER", "NODE", "PORTS"], *leases]))


def _device_row(device: DeviceView) -> list[str]:
    holders = ", ".join(map(describe_holder, device.holders))
    return [device.node, device.type, device.id, device.state, holders]


def _print_story(story: Story) -> None:
    view = story.view
    assert view is not None
    name = f" ({plain(view.name)})" if view.name else ""
    print(f"Job {view.job}{name}, submitted {format_time(view.submitted)}\n")
    rows = [_step_row(step, story.job, view.submitted) for step in story.steps]
    print(format_table([["OFFSET", "AFTER", "STEP", "CAUSE", "DETAIL"], *rows]) + "\n")
    for wait in story.waits:
        span = "still waits" if wait.seconds is None else f"waited {format_duration(wait.seconds)}"
        print(plain(f"Attempt {wait.attempt} {span}: {wait.reason.message}"))
    if (first := story.failure) is not None:
        print(plain(f"First failure, in attempt {first.attempt}: {first.reason.message}"))
    if story.last_lines:
        print("Last lines of the process that failed last:")
        print("\n".join(plain(quote_output(line)) for line in story.last_lines))
    code = "" if view.exit_code is None else f", exit code {view.exit_code}"
    print(f"State: {describe_state(view)}{code}")


def _step_row(step: Step, job: str, submitted: datetime) -> list[object]:
    after = step.time and format_duration(max(0, (step.time - submitted).total_seconds()))
    cause = step.cause and str(step.cause.offset)
    if step.cause is not None and step.cause.subject != job:
        cause = f"{cause} ({step.cause.type} of {step.cause.subject})"
    return [step.offset, after, step.type, cause, shorten(step.text, 300)]
