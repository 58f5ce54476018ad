"""Turns a launch order into what the keeper needs, and decides each process's environment."""

import os
from collections.abc import Callable, Iterator
from functools import lru_cache
from pathlib import Path

from covey_node import locker_protocol
from covey_node.devices.survey import CUDA_VISIBLE
from covey_node.keeper_client import CREDENTIALS
from covey_node.keeper_protocol import Plan, Spawn
from covey_schemas import sealing
from covey_schemas.errors import CoveyError
from covey_schemas.processes import Launch, ProcessSpec
from covey_schemas.units import mebibytes, seconds, signal_number

# The keeper reaps and reports between requests, so a large launch goes in parts.
_PLANS_PER_REQUEST = 16
_QUEUED_PER_REQUEST = 256
_LONGEST_VARIABLE = 131_000

_unseal = lru_cache(maxsize=16)(sealing.unseal)


class Planner:
    """A process with no sealed environment or no directory gets the node's own.

    `devices` gives the variables that select a process's devices, or raises why it cannot start.
    """

    def __init__(
        self, node: str, devices: Callable[[ProcessSpec], dict[str, str]], locker: str = ""
    ) -> None:
        self._node = node
        self._locker = os.fsencode(locker)
        self._devices = devices
        self.defaults: dict[str, str] = {}
        """The node's own variables, which every process gets unless it has others."""
        self._own_env = {k: v for k, v in os.environb.items() if k not in CREDENTIALS}
        try:
            self._own_cwd = os.getcwdb()
        except FileNotFoundError:
            self._own_cwd = b"/"

    def requests(
        self, launch: Launch, key: bytes, folder: Path | None = None, failure: str | None = None
    ) -> Iterator[Spawn]:
        """`folder` holds the launch's bundle, or `failure` says why none does."""
        base, refusal = self._own_env, failure and f"node {self._node}: {failure}"
        root = os.fsencode(folder) if folder else self._own_cwd
        if launch.sealed_env is not None:
            try:
                base = _unseal(launch.sealed_env, key)
            except CoveyError as error:
                base, refusal = {}, f"node {self._node}: {error}"
        env = {b"PYTHONUNBUFFERED": b"1"} | _encoded(self.defaults) | base | _encoded(launch.env)
        env.pop(CUDA_VISIBLE.encode(), None)
        if self._locker:
            env[locker_protocol.VARIABLE.encode()] = self._locker
        queued = launch.processes and launch.processes[0].lane
        size = _QUEUED_PER_REQUEST if queued else _PLANS_PER_REQUEST
        for first in range(0, len(launch.processes), size):
            by_refusal: dict[str | None, list[Plan]] = {}
            for spec in launch.processes[first : first + size]:
                try:
                    _check_partitions(spec)
                    devices, problem = self._devices(spec), refusal
                except CoveyError as error:
                    devices, problem = {}, f"node {self._node}: {error}"
                by_refusal.setdefault(problem, []).append(self._plan(spec, env, devices, root))
            for problem, plans in by_refusal.items():
                yield Spawn(plans, env, launch.job, launch.cause, problem)

    def _plan(
        self, spec: ProcessSpec, shared: dict[bytes, bytes], devices: dict[str, str], root: bytes
    ) -> Plan:
        assert spec.id is not None
        cwd, shown = _directory(root, spec.cwd)
        return Plan(
            id=spec.id,
            command=spec.command,
            # What only the node can know comes last, so that no job overrides it.
            env=_own(spec, shared) | _encoded(devices) | {b"PWD": shown},
            cwd=cwd,
            stdin=spec.stdin,
            attach=spec.attach,
            memory=mebibytes(spec.memory) if spec.memory else None,
            stop_signal=signal_number(spec.stop_signal),
            grace=seconds(spec.grace),
            output=spec.output,
            ports=spec.ports,
            devices=[(device.type, device.id, device.share) for device in spec.devices],
            time_limit=None if spec.time_limit is None else seconds(spec.time_limit),
            lane=spec.lane,
        )


@lru_cache(maxsize=16)
def _directory(root: bytes, given: str | None) -> tuple[bytes, bytes]:
    """The directory to enter, and how PWD shows it."""
    path = os.path.join(root, given.encode()) if given else root
    return path, os.path.normpath(path)


def _check_partitions(spec: ProcessSpec) -> None:
    paths = spec.env.get("COVEY_PARTITIONS", "").encode()
    if len(paths) > _LONGEST_VARIABLE:
        raise CoveyError(
            f"the paths of its {paths.count(b',') + 1:,} partitions take {len(paths):,} bytes, "
            f"and a variable holds {_LONGEST_VARIABLE:,}. Use fewer files, or shorter paths."
        )


def _own(spec: ProcessSpec, shared: dict[bytes, bytes]) -> dict[bytes, bytes]:
    variables = _encoded(spec.env)
    for name, value in spec.defaults.items():
        if name.encode() not in shared:
            variables.setdefault(name.encode(), value.encode())
    variables.pop(CUDA_VISIBLE.encode(), None)
    return variables


def _encoded(variables: dict[str, str]) -> dict[bytes, bytes]:
    return {name.encode(): value.encode() for name, value in variables.items()}
