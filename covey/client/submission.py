"""From what a person gives to the `job.submit` that is sent."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta
from functools import lru_cache
from pathlib import Path
from typing import Any, Protocol, TypedDict, runtime_checkable

import msgspec

from covey import paths
from covey.client import sweeps
from covey.client.identity import claimed_user
from covey_schemas import environment, ulimits, umask
from covey_schemas.allocations import Topology
from covey_schemas.base import Text, is_name
from covey_schemas.cluster import ClusterView
from covey_schemas.errors import UsageError
from covey_schemas.jobs import DEPENDENCIES, Framework, Role, SubmitJob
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


Jobs = str | int | JobHandle | Sequence[str | int | JobHandle]


class JobOptions(TypedDict, total=False):
    """The keywords of `submit`: the fields of a job, and those of its resources."""

    job: str | None
    name: str | None
    user: str | None
    labels: Mapping[str, str | int]
    replicas: int | str | None
    min_replicas: int | None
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
    after: Jobs
    after_any: Jobs
    after_failure: Jobs
    roles: Mapping[str, Role | Mapping[str, Any]]
    success: str | Sequence[str]
    near: str | None
    near_role: str
    array: str | Iterable[int] | None
    lines: Iterable[StrPath | int] | None
    each_line: StrPath | None
    max_parallel: int | None
    max_failures: int | None
    framework: Framework | None
    ports: int
    retries: int
    fatal_codes: int | Sequence[int]
    node_retries: int
    time_limit: Duration | timedelta | None
    stop_signal: str | int
    grace: Duration | timedelta
    env: Mapping[str, StrPath | int]
    cwd: StrPath | None
    sync: StrPath | None
    output: StrPath | None
    attach: Attach | None
    signal_all: bool
    preemptible: bool
    hold: bool
    warn: str | None
    time_retries: int
    keep_up: bool
    image: StrPath | None
    solo: bool
    task_ids: bool
    stall: Duration | timedelta | None


class SyncedJob(SubmitJob, frozen=True):
    """A job whose folder `sync` is yet to be shipped. Its `cwd` is relative to that folder."""

    sync: Text = ""


_Variables = tuple[tuple[bytes, bytes], ...]
_LISTS = {"success", "fatal_codes", "command", "nodes", "racks", "gpu_models", *DEPENDENCIES}
_TEXT_TABLES = {"env", "labels"}
_TEXTS = {"job", "name", "cwd", "output", "sync", "near", "each_line", "image"}
_FORMAT_WITH_PARENT = 3
_PLACEHOLDERS = ("{job}", "{attempt}", "{rank}")
_PLACEHOLDER = re.compile(r"\$?\{[^{}]*\}|%[0-9]*[AaJjNnstux]")
_OWN_STREAM = re.compile(r"-|/dev/(std(in|out|err)|tty|fd/.*)|/proc/(thread-)?self/.*")
_PROXY = re.compile("https?_proxy", re.IGNORECASE)
_SLURM_PLACEHOLDERS = {"j": "{job}", "J": "{job}", "A": "{job}", "t": "{rank}", "a": "{task}"}


def describe_job(
    command: CommandLine | None, options: Mapping[str, Any], base: Mapping[str, Any] | None = None
) -> SubmitJob:
    """The job that `options` describe on top of `base`, which has the form of a job file."""
    fields = _tidy(base or {})
    known = JobOptions.__annotations__
    for name in options:
        if name not in known:
            raise UsageError(f"unknown option `{name}`. {nearest(name, known)}")
    given = _tidy({"command": command, **options})
    resources = {name: given.pop(name) for name in Resources.__struct_fields__ if name in given}
    if "lines" in given or "each_line" in given:
        fields = {name: fields[name] for name in fields if name not in ("lines", "each_line")}
    if "replicas" in given:
        fields.pop("min_replicas", None)
    fields = _overlay(_overlay(fields, given), {"resources": resources})
    if "each_line" in fields:
        if "lines" in fields:
            raise UsageError("lines and each_line both give the tasks. Leave one out.")
        fields["lines"] = sweeps.read_lines(fields.pop("each_line"))
    if fields.get("lines") == []:
        raise UsageError("lines: the list is empty, so there is nothing to run.")
    if isinstance(output := fields.get("output"), str):
        fields["output"] = paths.expand(output)
    # These may be names, which are looked up when the job is submitted.
    awaited = {name: fields.pop(name) for name in DEPENDENCIES if _are_words(fields.get(name))}
    spec: SubmitJob = convert(fields, SyncedJob if "sync" in fields else SubmitJob)
    _check_output(spec.output or "", is_array(spec))
    place = (
        _synced_place(spec) if isinstance(spec, SyncedJob) else {"cwd": paths.absolute(spec.cwd)}
    )
    spec = msgspec.structs.replace(spec, user=spec.user or claimed_user(), **place, **awaited)
    bare = msgspec.structs.replace(spec, env={}) if spec.env else spec
    try:
        # Variables are sealed as bytes, so they alone need not be text.
        msgspec.json.encode(bare)
    except UnicodeEncodeError as error:
        raise UsageError(f"{error.object[:60]!r} is not valid UTF-8. Pass it in a file.") from None
    sweeps.check_size(bare)
    return spec


def _are_words(words: object) -> bool:
    return isinstance(words, list) and all(isinstance(word, str) and word for word in words)


def with_parent(spec: SubmitJob, cluster: ClusterView) -> SubmitJob:
    """`spec` with the job that this process is in. Earlier services would refuse the field."""
    own = os.environ.get("COVEY_JOB", "")
    if spec.parent is None and is_name(own) and cluster.format >= _FORMAT_WITH_PARENT:
        return msgspec.structs.replace(spec, parent=own)
    return spec


def seal_job(spec: SubmitJob, key: bytes, user: str | None = None) -> SubmitJob:
    """`spec` with this process's environment, umask and ulimits, and its own `env`, sealed."""
    added = {"PWD": spec.cwd, **spec.env} if spec.cwd else spec.env
    own = (
        *((os.fsencode(name), os.fsencode(value)) for name, value in added.items()),
        (umask.VARIABLE, umask.own()),
        (ulimits.VARIABLE, ulimits.own_as_text()),
    )
    sealed_env = _seal(tuple(os.environb.items()), own, key, user)
    sealed = msgspec.structs.replace(spec, env={}, sealed_env=sealed_env)
    sweeps.check_size(sealed)
    return sealed


@lru_cache(maxsize=1)
def _seal(inherited: _Variables, own: _Variables, key: bytes, user: str | None) -> bytes:
    """Jobs with one environment share its sealed form, which a node then opens only once."""
    from covey_schemas.sealing import seal

    variables = environment.inheritable(dict(inherited))
    # A verified user's job finds the cluster through its node, and nodes must not see a token.
    for name in (b"COVEY_TOKEN", b"COVEY_URL", b"COVEY_HOME", b"COVEY_BROKER") if user else ():
        variables.pop(name, None)
    return seal(variables | dict(own), key, user)


def is_array(spec: SubmitJob) -> bool:
    return bool(spec.array or spec.lines)


def proxy_warning(spec: SubmitJob) -> str | None:
    """What to tell the submitter of a JAX job that would inherit a proxy."""
    if spec.framework != "jax":
        return None
    variables = {**os.environ, **spec.env}
    names = [n for n, value in variables.items() if value and _PROXY.fullmatch(n)]
    if not names:
        return None
    return (
        f"the job inherits {', '.join(sorted(names))}, and a proxy can make "
        f"jax.distributed.initialize() hang. If it does, clear each, as in --env {min(names)}=."
    )


def _synced_place(spec: SyncedJob) -> dict[str, str]:
    """The job runs where the submitter stands, if that is in the folder, and else at its top."""
    folder = Path(os.path.realpath(paths.absolute(spec.sync)))
    if not (spec.sync and folder.is_dir()):
        raise UsageError(f"sync: {spec.sync!r:.200} is not a folder. Give the one with the code.")
    here = Path(os.path.realpath(paths.absolute(None)))
    if spec.cwd:
        here = Path(os.path.realpath(folder / paths.expand(spec.cwd)))
        if not here.is_relative_to(folder):
            raise UsageError(f"cwd: {spec.cwd!r:.200} is outside {folder}, which sync ships.")
    inside = here.relative_to(folder) if here.is_relative_to(folder) else "."
    return {"sync": str(folder), "cwd": str(inside)}


def _check_output(path: str, array: bool) -> None:
    if path.endswith("/"):
        raise UsageError(f"output: {path!r:.200} is a folder. Name a file in it, as {{job}}.log.")
    if _OWN_STREAM.fullmatch(os.path.normpath(path)):
        raise UsageError(f"output: {path!r:.200} is no file. Leave it out to see the output.")
    known = (*_PLACEHOLDERS, "{task}") if array else _PLACEHOLDERS
    for found in _PLACEHOLDER.findall(path):
        if found in known:
            continue
        if found == "{task}":
            raise UsageError("output: `{task}` is for arrays. Add --array, or write `{rank}`.")
        slurm = found.startswith("%")
        if slurm and found[-1] in _SLURM_PLACEHOLDERS:
            remedy = f"Write `{_SLURM_PLACEHOLDERS[found[-1]]}`."
        else:
            remedy = nearest(found, known)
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
    tidy: dict[str, Any] = {}
    for name, value in fields.items():
        if value is None:
            continue
        if name == "command" and isinstance(value, str):
            value = ["sh", "-c", value] if value.strip() else [""]
        elif name == "replicas" and isinstance(value, str):
            least, value = _read_size(value)
            tidy |= {} if least is None else {"min_replicas": least}
        elif name == "array":
            value = sweeps.task_numbers(value)
        elif name == "lines" and isinstance(value, Iterable) and not isinstance(value, str | dict):
            value = list(map(_text, value))
        elif name in _LISTS:
            items = value if isinstance(value, list | tuple) else [value]
            if name in DEPENDENCIES:
                items = [item.id if isinstance(item, JobHandle) else item for item in items]
            value = list(items if name == "fatal_codes" else map(_text, items))
            if name == "command" and value and isinstance(value[0], str) and "/" in value[0]:
                value[0] = paths.expand(value[0])
        elif name in _TEXTS:
            value = _text(value)
        elif isinstance(value, Resources):
            value = msgspec.to_builtins(value)
        elif isinstance(value, timedelta):
            value = value.total_seconds()
        elif name == "roles" and isinstance(value, Mapping):
            value = {role: _tidy_role(table) for role, table in value.items()}
        elif name == "resources" and isinstance(value, Mapping):
            value = _tidy(value)
        elif isinstance(value, Mapping):
            value = {k: _text(v) if name in _TEXT_TABLES else v for k, v in value.items()}
        tidy[name] = value
    return tidy


def _read_size(text: str) -> tuple[int | None, int]:
    """The MIN, if there is one, and the MAX of `MIN:MAX`."""
    if not (match := re.fullmatch(r"\s*(?:([0-9]{1,9})\s*:\s*)?([-+]?[0-9]{1,18})\s*", text)):
        raise UsageError(f"replicas: {text!r:.50} is not a whole number, nor a range such as 2:4.")
    return int(match[1]) if match[1] else None, int(match[2])


def _tidy_role(role: object) -> object:
    table = msgspec.to_builtins(role) if isinstance(role, Role) else role
    return _tidy(table) if isinstance(table, Mapping) else table


def _text(value: object) -> object:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return str(value) if type(value) is int else value
