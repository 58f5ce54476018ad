"""The command that tries the scheduler on a history of jobs, or on a file of messages."""

import os
import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, TextIO

from msgspec import structs

from covey import paths
from covey.cli.parameters import AsJson, argument, expanded, option, switch
from covey.cli.terminal.text import format_table, plain, print_json, remark, shorten
from covey.drafts import replacing
from covey.simulation import Simulation, histories, queueing, schedules, waits
from covey.simulation.queueing import Setup
from covey_schemas import wire
from covey_schemas.errors import UsageError
from covey_services.device_scheduler.placement.policies import DEFAULT, POLICIES

_NAMED = 5


def simulate(
    file: Annotated[
        str | None, argument(metavar="[FILE]", help="JSON Lines of messages, or - for stdin.")
    ] = None,
    policy: Annotated[str, option("NAME", f"One of: {', '.join(POLICIES)}.")] = DEFAULT,
    jobs: Annotated[
        str | None, option("FILE", "A history to queue: CSV, sacct's output or covey's export.")
    ] = None,
    nodes: Annotated[int | None, option("N", "With --jobs: how many nodes.", min=1)] = None,
    gpus_per_node: Annotated[
        int | None, option("N", "Each node's GPUs. Default: 8.", min=1, max=256)
    ] = None,
    queue: Annotated[str | None, option("fair|fifo", "The queue's order. Default: fair.")] = None,
    preemptible: Annotated[bool, switch("--preemptible", "Let every job be pre-empted.")] = False,
    schedule: Annotated[
        Path | None, option("OUT.csv", "Write when and where each job ran.", callback=expanded)
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Run the scheduler on a history of jobs, or on a file of messages."""
    settings = {"nodes": nodes, "gpus_per_node": gpus_per_node, "preemptible": preemptible or None}
    given = {k: v for k, v in (settings | {"queue": queue}).items() if v is not None}
    if jobs is not None:
        if file is not None:
            raise UsageError(f"--jobs takes the place of the argument {file}. Give only one.")
        if nodes is None:
            raise UsageError("--jobs needs the size of the cluster. Add --nodes N.")
        if str(schedule) == "-":
            raise UsageError("--schedule needs a file, since the figures go to stdout.")
        setup = structs.replace(Setup(nodes, policy=policy.lower()), **given).checked()
        _report(_run_jobs(jobs, setup, schedule), as_json)
    elif stray := [*given, *["schedule"] * bool(schedule), *["json"] * as_json]:
        flag = "--" + stray[0].replace("_", "-")
        raise UsageError(f"{flag} is for a history of jobs. Give it as --jobs {file or 'FILE'}.")
    elif file is None:
        raise UsageError("give a history with --jobs FILE --nodes N, or a FILE of messages.")
    else:
        _run_messages(file, policy.lower())


def _run_jobs(file: str, setup: Setup, schedule: Path | None) -> waits.Outcome:
    with _open(file) as lines:
        if schedule and schedule.exists() and os.path.samefile(lines.fileno(), schedule):
            raise UsageError(f"--schedule would overwrite {schedule}. Name another file.")
        workload = histories.read(lines, _name(file))
    for text in workload.remarks:
        remark(text)
    with replacing(schedule) if schedule else nullcontext() as out:
        ended = []
        for course in queueing.run(workload.jobs, setup):
            if course.work_left:
                workload.leave_out(course.job.id, "would not fit on these nodes")
            else:
                ended.append(course)
        if not ended:
            others = "".join(f"\n{line}" for line in _left_out(workload.left_out))
            raise UsageError(f"{_name(file)} has no job to simulate.{others}")
        if out is not None:
            out.write(schedules.as_csv(ended).encode())
    return waits.outcome(ended, workload.left_out)


def _report(outcome: waits.Outcome, as_json: bool) -> None:
    if as_json:
        print_json(outcome)
        return
    columns = [["WAIT IN MINUTES", *waits.TITLES]]
    for title, figures in (("SIMULATED", outcome.simulated), ("RECORDED", outcome.recorded)):
        if figures is not None:
            spans = structs.astuple(figures)
            columns.append([title, *("" if one is None else f"{one / 60:,.1f}" for one in spans)])
    print(f"{_counted(outcome.jobs, 'job')} of {_counted(outcome.users, 'user')}")
    print(format_table(zip(*columns, strict=True)))
    stops = _counted(outcome.preemptions, "pre-emption")
    print(f"{stops} wasted {outcome.wasted_share:.2%} of the GPU time.")
    if outcome.unfinished:
        print(f"Counted with their time so far: {_some(outcome.unfinished, 'still ran')}")
    for line in _left_out(outcome.left_out):
        print(line)


def _left_out(left_out: dict[str, list[str]]) -> list[str]:
    return [f"Left out: {_some(ids, why)}" for why, ids in left_out.items()]


def _some(ids: list[str], what: str) -> str:
    named = [shorten(plain(job), 40) for job in ids[:_NAMED]] + ["..."] * (len(ids) > _NAMED)
    return f"{_counted(len(ids), 'job')} that {what} ({', '.join(named)})."


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _run_messages(file: str, policy: str) -> None:
    simulation = Simulation(policy)
    with _open(file) as lines:
        try:
            for event in simulation.run(lines):
                sys.stdout.buffer.write(wire.encode(event)[1] + b"\n")
                sys.stdout.buffer.flush()
        except UsageError as error:
            raise UsageError(f"{_name(file)}, {error}") from None
    remark(simulation.summary())


def _name(file: str) -> str:
    return "stdin" if file == "-" else file


def _open(file: str) -> TextIO:
    try:
        # Bytes that are not UTF-8 are kept, so that the error can name their line.
        source = 0 if file == "-" else paths.typed(file)
        return open(source, encoding="utf-8-sig", errors="surrogateescape")
    except OSError as error:
        raise UsageError(f"{file}: {error.strerror}.") from None
