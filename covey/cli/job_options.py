"""The options of `run` and `submit`. A new one is a row of a section, named as in `JobOptions`."""

import inspect
from collections.abc import Callable, Container
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

from covey.cli.directives import remark_on_directives
from covey.cli.parameters import (
    Choices,
    argument,
    complete_job,
    complete_node,
    remark_on_time_limit,
    spelled,
)
from covey.cli.terminal.text import remark
from covey.client.submission import describe_job
from covey_schemas.errors import UsageError
from covey_schemas.jobs import SubmitJob

Function = Callable[..., None]


@dataclass(frozen=True)
class Flag:
    """`usage` is the option's spellings and then its value. `read` makes the field from it."""

    usage: str
    kind: Any
    help: str
    read: Callable[[Any], object] | None = None
    complete: Callable[[], Choices] | None = None
    section: str | None = None

    def parameter(self, name: str) -> inspect.Parameter:
        spellings = self.usage.split()
        metavar = None if self.kind is bool else spellings.pop()
        option = spelled(
            *spellings,
            metavar=metavar,
            help=self.help,
            autocompletion=self.complete,
            rich_help_panel=self.section,
        )
        return inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=None,
            annotation=Annotated[self.kind | None, option],
        )


def _names(values: list[str]) -> list[str]:
    return [name.strip() for value in values for name in value.split(",")]


def _pairs(values: list[str]) -> dict[str, str]:
    pairs = [value.partition("=") for value in values]
    for key, equals, _ in pairs:
        if not equals:
            raise UsageError(f"{key!r:.50} has no `=`")
    return {key: value for key, _, value in pairs}


def _counts(values: list[str]) -> dict[str, int]:
    pairs = _pairs(values)
    try:
        return {key: int(count) for key, count in pairs.items()}
    except ValueError:
        raise UsageError("the count is not a whole number") from None


def _gpus(value: str) -> float:
    try:
        return float(value)
    except ValueError:
        model, _, count = value.removeprefix("gpu:").rpartition(":")
    if not count.isdecimal():
        model, count = "MODEL", "N"
    wanted = f"--gpus {count:.10}" + f" --gpu-model {model:.50}" * bool(model)
    raise UsageError(f"{value!r:.50} is not a number. Write {wanted}")


_SECTIONS = {
    "Processes": {
        "replicas": Flag(
            "-n --replicas N", str, "Run N processes together, or MIN:MAX as there is room."
        ),
        "min_replicas": Flag("--min-replicas N", int, "The MIN of -n MIN:MAX."),
        "per_node": Flag("--per-node N", int, "Put exactly N consecutive ranks on each node."),
        "framework": Flag(
            "--framework NAME", str, "torch (the default with -n), tensorflow, jax, mpi or none."
        ),
        "solo": Flag("--solo", bool, "Only rank 0 runs it. The other slots are held for exec."),
        "ports": Flag("--ports N", int, "Lease N ports to each process, in COVEY_PORTS."),
        "near": Flag(
            "--near DATASET", str, "Run a chief, and a worker on each node with the data."
        ),
        "near_role": Flag(
            "--near-role ROLE", str, "The role that follows the data. Default: worker."
        ),
        "success": Flag("--success ROLE", list[str], "A role that decides. Repeatable.", _names),
    },
    "Arrays": {
        "array": Flag(
            "--array TASKS", str, "Run a task for each number of 0-99,120, in COVEY_TASK."
        ),
        "each_line": Flag(
            "--each-line FILE", str, "Run a task for each line, in COVEY_LINE. -: stdin."
        ),
        "max_parallel": Flag("--max-parallel N", int, "Run at most N tasks at once."),
        "task_ids": Flag("--task-ids", bool, "Keep the next job numbers for its tasks."),
        "max_failures": Flag("--max-failures N", int, "Stop the array once N tasks have failed."),
    },
    "Resources of each process": {
        "cpus": Flag("--cpus N", float, "Cores to reserve for each process. Default: 1."),
        "memory": Flag("--memory SIZE", str, "Memory limit of each process, such as 2G."),
        "gpus": Flag("--gpus N", str, "GPUs for each process. Below 1, part of one GPU.", _gpus),
        "gpu_memory": Flag("--gpu-memory SIZE", str, "GPU memory that each process needs."),
        "gpu_models": Flag(
            "--gpu-model MODEL", list[str], "An acceptable GPU model. Repeatable.", _names
        ),
        "devices": Flag("--device TYPE=N", list[str], "Other devices for each process.", _counts),
    },
    "Placement": {
        "nodes": Flag(
            "--node NODE", list[str], "Prefer this node. Repeatable.", _names, complete_node
        ),
        "racks": Flag("--rack RACK", list[str], "Prefer this rack. Repeatable."),
        "strict": Flag("--strict", bool, "Use only the nodes and racks that are named."),
        "runtime": Flag("--runtime NAME", str, "Use only nodes that have this runtime."),
        "topology": Flag("--topology pack|spread", str, "How to choose among linked GPUs."),
    },
    "When it starts": {
        "priority": Flag("--priority N", int, "Higher goes first. Default: 0."),
        "preemptible": Flag(
            "--preemptible", bool, "It may be stopped for others, and queues again."
        ),
        "after": Flag(
            "--after JOB", list[str], "Start once JOB has succeeded.", _names, complete_job
        ),
        "after_any": Flag(
            "--after-any JOB", list[str], "Start once JOB has ended.", _names, complete_job
        ),
        "after_failure": Flag(
            "--after-failure JOB", list[str], "Start only if JOB fails.", _names, complete_job
        ),
        "hold": Flag("--hold", bool, "Do not queue until `covey release`."),
    },
    "Time and stopping": {
        "time_limit": Flag("--time-limit TIME", str, "Limit for each attempt, such as 1h30m."),
        "warn": Flag("--warn SIGNAL@TIME", str, "Send SIGNAL so long before the time limit."),
        "stall": Flag("--stall TIME", str, "Fail an attempt that shows no progress for so long."),
        "stop_signal": Flag("--stop-signal SIGNAL", str, "What stops the job. Default: TERM."),
        "grace": Flag("--grace TIME", str, "Time from the stop signal to SIGKILL. Default: 10s."),
        "signal_all": Flag("--signal-all", bool, "Signal all its processes at once when it stops."),
    },
    "Running again": {
        "retries": Flag("--retries N", int, "Restart a failed job, or task, up to N times."),
        "fatal_codes": Flag("--fatal-code N", list[int], "An exit code that is not retried."),
        "node_retries": Flag("--node-retries N", int, "Restarts after a lost node. Default: 3."),
        "time_retries": Flag("--time-retries N", int, "Restarts after the time limit. Default: 0."),
        "keep_up": Flag(
            "--keep-up", bool, "Start it again whenever it ends, until it is cancelled."
        ),
    },
    "Environment and output": {
        "env": Flag("--env NAME=VALUE", list[str], "A variable to add. Repeatable.", _pairs),
        "cwd": Flag("--cwd DIR", str, "Where to run. Default: here."),
        "sync": Flag(
            "--sync DIR", str, "Copy DIR to the nodes, less what git ignores, and run in it."
        ),
        "image": Flag("--image REF", str, "Run in this container image."),
        "output": Flag(
            "--output PATH", str, "Output file. May hold {job}, {attempt}, {rank}, {task}."
        ),
        "attach": Flag("--pty", bool, "Give rank 0 a terminal, as pdb needs.", lambda _: "pty"),
    },
    "Names": {
        "job": Flag("--job ID", str, "The job's id. Default: the next number."),
        "name": Flag("--name TEXT", str, "A name for people."),
        "labels": Flag("--label KEY=VALUE", list[str], "A label. Repeatable.", _pairs),
    },
}
FLAGS = {
    name: replace(flag, section=title)
    for title, flags in _SECTIONS.items()
    for name, flag in flags.items()
}


def with_flags(without: Container[str] = ()) -> Callable[[Function], Function]:
    """Put the flags in place of a command's `**flags`."""

    def add(command: Function) -> Function:
        own = list(inspect.signature(command).parameters.values())[:-1]
        flags = [flag.parameter(name) for name, flag in FLAGS.items() if name not in without]
        vars(command)["__signature__"] = inspect.Signature(own + flags)
        command.__annotations__ = {one.name: one.annotation for one in own + flags}
        return command

    return add


def with_job_options(act: Callable[[SubmitJob], None]) -> Callable[..., None]:
    """Make a command that takes a command line, a job file and every flag."""

    @with_flags()
    def command(
        command: Annotated[
            list[str] | None,
            argument(metavar="COMMAND", help="The program and its arguments."),
        ] = None,
        file: Annotated[
            Path | None,
            spelled("-f", "--file", metavar="FILE", help="A TOML job file. Options win."),
        ] = None,
        **flags: Any,
    ) -> None:
        spec = _describe(command or None, file, read_flags(flags))
        remark_on_time_limit(spec.time_limit)
        remark_on_directives(spec)
        if spec.time_limit is None and (spec.warn or spec.time_retries):
            remark("--warn and --time-retries do nothing until the job has a time limit.")
        act(spec)

    command.__doc__ = act.__doc__
    return command


def read_flags(flags: dict[str, Any]) -> dict[str, Any]:
    """The options of a job that the given flags set."""
    options = {}
    for name, value in flags.items():
        flag = FLAGS[name]
        if value is not None:
            try:
                options[name] = flag.read(value) if flag.read else value
            except UsageError as error:
                raise UsageError(f"{flag.usage}: {error}.") from None
    return options


def _describe(command: list[str] | None, file: Path | None, options: dict[str, Any]) -> SubmitJob:
    if file is not None:
        from covey.job_file import load_job

        return load_job(file, command, options)
    if command is None:
        raise UsageError("there is nothing to run. Put a command after `--`, or give -f job.toml.")
    return describe_job(command, options)
