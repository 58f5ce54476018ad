"""From what a person gives to the `job.submit` that is sent."""

import getpass
import os
import re
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any, Protocol, TypedDict, runtime_checkable

import msgspec

from covey_schemas import umask
from covey_schemas.allocations import Topology
from covey_schemas.errors import UsageError
from covey_schemas.jobs import Framework, SubmitJob
from covey_schemas.processes import Attach
from covey_schemas.resources import Resources
from covey_schemas.units import Duration, Memory
from covey_schemas.validation import convert, nearest

StrPath = str | os.PathLike[str]
CommandLine = str | Sequence[StrPath | int]
"""A program and its arguments, or one string for `sh -c`."""


@runtime_checkable
class JobHandle(Protocol):
    """A `Job` or an `AsyncJob`."""

    id: str

    def cancel(self) -> object: ...


class JobOptions(TypedDict, total=False):
    """The keywords of `submit`: the fields of a job, and those of its resources."""

    job: str | None
    name: str | None
    user: str | None
    labels: Mapping[str, str | int]
    replicas: int | None
    resources: Resources
    cpus: float
    memory: Memory | None
    gpus: float
    gpu_memory: Memory | None
    gpu_models: Sequence[str]
    devices: Mapping[str, int]
    per_node: int | None
    nodes: Sequence[str]
    racks: Sequence[str]
    strict: bool
    runtime: str | None
    topology: Topology
    priority: int
    after: str | int | JobHandle | Sequence[str | int | JobHandle]
    framework: Framework | None
    ports: int
    retries: int
    node_retries: int
    time_limit: Duration | timedelta | None
    stop_signal: str | int
    grace: Duration | timedelta
    env: Mapping[str, StrPath | int]
    cwd: StrPath | None
    output: StrPath | None
    attach: Attach | None


_LISTS = {"command", "nodes", "racks", "after", "gpu_models"}
_TEXT_TABLES = {"env", "labels"}
_TEXTS = {"job", "name", "cwd", "output"}
_PLACEHOLDERS = ("{job}", "{attempt}", "{rank}")
_PLACEHOLDER = re.compile(r"\$?\{[^{}]*\}|%[0-9]*[AaJjNnstux]")
_SLURM_PLACEHOLDERS = {"j": "{job}", "J": "{job}", "A": "{job}", "t": "{rank}"}


def describe_job(
    command: CommandLine | None, options: Mapping[str, Any], base: Mapping[str, Any] | None = None
) -> SubmitJob:
    """The job that `options` describe on top of `base`, which has the form of a job file."""
    fields = _tidy(base or {})
    for name in options:
        if name not in JobOptions.__annotations__:
            raise UsageError(
                f"unknown option `{name}`. {nearest(name, JobOptions.__annotations__)}"
            )
    given = _tidy({"command": command, **options})
    resources = {name: given.pop(name) for name in Resources.__struct_fields__ if name in given}
    spec = convert(_overlay(_overlay(fields, given), {"resources": resources}), SubmitJob)
    _check_output(spec.output or "")
    spec = msgspec.structs.replace(spec, user=spec.user or _user(), cwd=_absolute(spec.cwd))
    try:
        # Variables are sealed as bytes, so they alone need not be text.
        msgspec.json.encode(msgspec.structs.replace(spec, env={}))
    except UnicodeEncodeError as error:
        raise UsageError(f"{error.object[:60]!r} is not valid UTF-8. Pass it in a file.") from None
    return spec


def seal_job(spec: SubmitJob, key: bytes) -> SubmitJob:
    """`spec` with this process's environment and umask, and its own `env`, sealed."""
    from covey_schemas.sealing import seal

    added = {"PWD": spec.cwd, **spec.env} if spec.cwd else spec.env
    environment = dict(os.environb) | {os.fsencode(k): os.fsencode(v) for k, v in added.items()}
    environment[umask.VARIABLE] = umask.own()
    return msgspec.structs.replace(spec, env={}, sealed_env=seal(environment, key))


def _check_output(path: str) -> None:
    for found in _PLACEHOLDER.findall(path):
        if found in _PLACEHOLDERS:
            continue
        slurm = found.startswith("%")
        if slurm and found[-1] in _SLURM_PLACEHOLDERS:
            remedy = f"Write `{_SLURM_PLACEHOLDERS[found[-1]]}`."
        else:
            remedy = nearest(found, _PLACEHOLDERS)
        whose = "Slurm's placeholder, not covey's" if slurm else "not a placeholder"
        raise UsageError(f"output: `{found[:64]}` is {whose}. {remedy}")


def _overlay(below: Any, above: Any) -> Any:
    if not isinstance(above, dict):
        return above
    if not isinstance(below, dict):
        return above if below is None else below
    return below | {name: _overlay(below.get(name), value) for name, value in above.items()}


def _tidy(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Accept the spellings that can mean only one thing. Validation judges the rest."""
    tidy = {}
    for name, value in fields.items():
        if value is None:
            continue
        if name == "command" and isinstance(value, str):
            value = ["sh", "-c", value] if value.strip() else [""]
        elif name in _LISTS:
            items = value if isinstance(value, list | tuple) else [value]
            if name == "after":
                items = [item.id if isinstance(item, JobHandle) else item for item in items]
            value = list(map(_text, items))
        elif name in _TEXTS:
            value = _text(value)
        elif isinstance(value, Resources):
            value = msgspec.to_builtins(value)
        elif isinstance(value, timedelta):
            value = value.total_seconds()
        elif name == "resources" and isinstance(value, Mapping):
            value = _tidy(value)
        elif isinstance(value, Mapping):
            value = {k: _text(v) if name in _TEXT_TABLES else v for k, v in value.items()}
        tidy[name] = value
    return tidy


def _text(value: object) -> object:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return str(value) if type(value) is int else value


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return str(os.getuid())


def _absolute(cwd: str | None) -> str:
    try:
        return os.path.abspath(os.path.expanduser(cwd or "."))
    except FileNotFoundError:
        raise UsageError(
            "the current directory no longer exists. Change to one that does, or give `cwd`."
        ) from None
