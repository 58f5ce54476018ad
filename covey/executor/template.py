"""What all of an executor's jobs have in common."""

import math
import os
import site
import sys
from collections.abc import Mapping
from contextlib import nullcontext
from typing import Any

import msgspec

from covey.client import syncing
from covey.client.submission import StrPath, SyncedJob, describe_job
from covey.executor import parcels
from covey.executor.parcels import Manifest
from covey_schemas.errors import UsageError
from covey_schemas.jobs import SubmitJob

_OURS = {
    *("job", "array", "lines", "each_line", "attach", "keep_up"),
    *("roles", "success", "near", "near_role", "solo", "min_replicas"),
}
_FOR_ARRAYS = ("max_parallel", "max_failures")
_TASKS_PER_SLOT = 4
_LEAST_TASKS = 16


class Template:
    """Raises UsageError for options that no job could have."""

    def __init__(self, python: StrPath | None, options: Mapping[str, Any]) -> None:
        given = {name: value for name, value in options.items() if value is not None}
        if taken := sorted(name for name in given.keys() & _OURS if given[name] is not False):
            raise UsageError(f"{', '.join(taken)}: an executor decides this. Leave it out.")
        if given.get("framework") == "mpi":
            raise UsageError(
                "framework: an executor starts each rank itself. For MPI, submit a job."
            )
        command = [python or sys.executable, "-P", "-m", "covey.executor.worker"]
        limits = {name: given.pop(name) for name in _FOR_ARRAYS if name in given}
        self.spec = describe_job(command, given)
        if self.spec.min_replicas:
            raise UsageError("replicas: a call's ranks each give a result. Give one number.")
        self._array = describe_job(command, {**limits, "array": "0"})
        self.max_parallel = self._array.max_parallel
        self.is_gang = self.spec.replicas is not None
        self._synced = self.spec if isinstance(self.spec, SyncedJob) else None
        self._path: tuple[list[str], list[str]] = [], []

    async def ship(self, url: str) -> None:
        """Upload the folder to `sync`, the first time."""
        if isinstance(self.spec, SyncedJob):
            self.spec = await syncing.ship(url, self.spec, lambda _: nullcontext(lambda *_: None))

    def job(self, job: str, told: Manifest, tasks: int | None) -> SubmitJob:
        env = {**self.spec.env, parcels.VARIABLE: msgspec.json.encode(told).decode()}
        fields: dict[str, Any] = {"job": job, "env": env}
        if tasks is not None:
            fields |= {name: getattr(self._array, name) for name in _FOR_ARRAYS}
            fields["array"] = f"0-{tasks - 1}"
        return msgspec.structs.replace(self.spec, **fields)

    def path(self) -> list[str]:
        """This process's `sys.path`, less its Python's own. Within `sync`, it is relative."""
        if self._path[0] != (now := [os.getcwd(), *sys.path]):
            self._path = now, self._find_path()
        return self._path[1]

    def _find_path(self) -> list[str]:
        libraries = (os.path.dirname(os.__file__), *site.getsitepackages())
        entries = [os.path.realpath(entry) for entry in sys.path if isinstance(entry, str)]
        entries = [one for one in entries if not any(_is_in(one, lib) for lib in libraries)]
        if (synced := self._synced) is None:
            return entries
        cwd = os.path.join(synced.sync, synced.cwd or ".")
        shipped = [os.path.relpath(one, cwd) for one in entries if _is_in(one, synced.sync)]
        # What was not shipped must not be found in the original folder, if a node has that too.
        return [*shipped, *(one for one in entries if not _is_in(one, synced.sync)), "."]

    def may_chunk(self, calls: int) -> bool:
        """Whether calls share processes unasked. Not if they are few, or likely to be long."""
        spec, needs = self.spec, self.spec.resources
        is_long = spec.time_limit or spec.preemptible or needs.gpus or needs.gpu_memory
        return calls > _LEAST_TASKS and not (is_long or needs.devices or self.is_gang)

    def chunksize(self, calls: int, cores: float) -> int:
        """A few tasks for each slot that the cluster has, so that the slots end together."""
        slots = min(cores // self.spec.resources.cpus, self.max_parallel or math.inf)
        return math.ceil(calls / max(_LEAST_TASKS, _TASKS_PER_SLOT * slots))


def _is_in(path: str, folder: str) -> bool:
    folder = os.path.realpath(folder)
    return os.path.commonpath([path, folder]) == folder
