"""Turns a launch order into what the keeper needs, and decides each process's environment."""

import os
from collections.abc import Callable, Iterator
from functools import lru_cache

from covey_node.devices.survey import CUDA_VISIBLE
from covey_node.keeper_client import CREDENTIALS
from covey_node.keeper_protocol import Plan, Spawn
from covey_schemas import sealing
from covey_schemas.errors import CoveyError
from covey_schemas.processes import Launch, ProcessSpec
from covey_schemas.units import mebibytes, seconds, signal_number

# The keeper reaps and reports between requests, so a large launch goes in parts.
_PLANS_PER_REQUEST = 16

_unseal = lru_cache(maxsize=16)(sealing.unseal)


class Planner:
    """A process with no sealed environment or no directory gets the node's own.

    `devices` gives the variables that select a process's devices, or raises why it cannot start.
    """

    def __init__(self, node: str, devices: Callable[[ProcessSpec], dict[str, str]]) -> None:
        self._node = node
        self._devices = devices
        self._own_env = {k: v for k, v in os.environb.items() if k not in CREDENTIALS}
        try:
            self._own_cwd = os.getcwdb()
        except FileNotFoundError:
            self._own_cwd = b"/"

    def requests(self, launch: Launch, key: bytes) -> Iterator[Spawn]:
        base, refusal = self._own_env, None
        if launch.sealed_env is not None:
            try:
                base = _unseal(launch.sealed_env, key)
            except CoveyError as error:
                base, refusal = {}, f"node {self._node}: {error}"
        env = {b"PYTHONUNBUFFERED": b"1"} | base | _encoded(launch.env)
        env.pop(CUDA_VISIBLE.encode(), None)
        for first in range(0, len(launch.processes), _PLANS_PER_REQUEST):
            by_refusal: dict[str | None, list[Plan]] = {}
            for spec in launch.processes[first : first + _PLANS_PER_REQUEST]:
                try:
                    devices, problem = self._devices(spec), refusal
                except CoveyError as error:
                    devices, problem = {}, f"node {self._node}: {error}"
                by_refusal.setdefault(problem, []).append(self._plan(spec, env, devices))
            for problem, plans in by_refusal.items():
                yield Spawn(plans, env, launch.job, launch.cause, problem)

    def _plan(self, spec: ProcessSpec, shared: dict[bytes, bytes], devices: dict[str, str]) -> Plan:
        assert spec.id is not None
        cwd = os.path.join(self._own_cwd, spec.cwd.encode()) if spec.cwd else self._own_cwd
        return Plan(
            id=spec.id,
            command=spec.command,
            # What only the node can know comes last, so that no job overrides it.
            env=_own(spec, shared) | _encoded(devices) | {b"PWD": os.path.normpath(cwd)},
            cwd=cwd,
            stdin=spec.stdin,
            attach=spec.attach,
            memory=mebibytes(spec.memory) if spec.memory else None,
            stop_signal=signal_number(spec.stop_signal),
            grace=seconds(spec.grace),
            output=spec.output,
            ports=spec.ports,
            devices=[(device.type, device.id, device.share) for device in spec.devices],
        )


def _own(spec: ProcessSpec, shared: dict[bytes, bytes]) -> dict[bytes, bytes]:
    lacking = {name: value for name, value in _encoded(spec.defaults).items() if name not in shared}
    variables = lacking | _encoded(spec.env)
    variables.pop(CUDA_VISIBLE.encode(), None)
    return variables


def _encoded(variables: dict[str, str]) -> dict[bytes, bytes]:
    return {name.encode(): value.encode() for name, value in variables.items()}
