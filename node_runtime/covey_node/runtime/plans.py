"""Turns a launch order into what the keeper needs, and decides each process's environment."""

import logging
import os
import socket
import sys
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from operator import attrgetter
from pathlib import Path

from msgspec.structs import replace

from covey_node.accounts import Account, Accounts
from covey_node.data import partition_lists
from covey_node.devices import shares
from covey_node.devices.survey import CUDA_VISIBLE
from covey_node.keeper_protocol import IF_PRESENT, Bounds, HeldDevice, Plan, Spawn, Tenancy, refusal
from covey_node.locker.protocol import LOCKER_VARIABLE
from covey_node.login_protocol import SOCKET_VARIABLE
from covey_node.runtime.fencing import Fencing
from covey_node.runtime.keeper_client import CREDENTIALS
from covey_schemas import environment, partitions, sealing
from covey_schemas.errors import CoveyError
from covey_schemas.processes import Launch, ProcessSpec, read_warning
from covey_schemas.units import mebibytes, seconds, signal_number

_LARGEST_CACHED = 64 << 10
_PARTITIONS = partitions.VARIABLE.encode()
# These describe one process on one node, so a job that is submitted from it must not get them.
_NOT_INHERITED = (partitions.FILE_VARIABLE.encode(), partitions.FOLDER_VARIABLE.encode())
_THREADS = environment.THREADS.encode()
_OTHER_THREADS = (b"TF_NUM_INTRAOP_THREADS", b"RAYON_NUM_THREADS", b"POLARS_MAX_THREADS")
# The submitter's folders and sockets, which another machine may not have.
_LOCAL_PATHS = (b"TMPDIR", b"TMP", b"TEMP", b"XDG_RUNTIME_DIR", b"SSH_AUTH_SOCK")
_LOGIN_PATH = b"/usr/local/bin:/usr/bin:/bin"
_TASKS_OWN = {"COVEY_TASK", "COVEY_ATTEMPT", "COVEY_LINE"}
_in_common = attrgetter(*set(ProcessSpec.__struct_fields__) - {"id", "env", "output"})
_KEPT = (*environment.OWN, *map(str.encode, (CUDA_VISIBLE, LOCKER_VARIABLE, SOCKET_VARIABLE)))
_log = logging.getLogger(__name__)

_unseal_cached = lru_cache(maxsize=16)(sealing.unseal)

Variables = Callable[[ProcessSpec], dict[str, str]]


class Planner:
    """A process with no sealed environment or no directory gets the node's own.

    On a node of many users, it gets those of its owner's login instead. Such a node has
    `accounts`, `fencing`, and a `login_socket` at which jobs find the cluster.

    `devices` gives the variables that select a process's devices, and `data` those that list its
    partitions. Either may raise why it cannot start.
    """

    def __init__(
        self,
        node: str,
        devices: Variables,
        locker: str = "",
        data: Variables = lambda _: {},
        accounts: Accounts | None = None,
        login_socket: str = "",
        fencing: Fencing | None = None,
    ) -> None:
        self._node = node
        self._accounts, self._fencing = accounts, fencing
        self._login_socket = os.fsencode(login_socket)
        self._locker = os.fsencode(locker)
        self._devices, self._data = devices, data
        self.defaults: dict[str, str] = {}
        """The node's own variables, which every process gets unless it has others."""
        inherited = environment.inheritable(os.environb)
        self._own_env = {k: v for k, v in inherited.items() if k not in CREDENTIALS}
        try:
            self._own_cwd = os.getcwdb()
        except FileNotFoundError:
            self._own_cwd = b"/"

    def requests(
        self, launch: Launch, key: bytes, folder: Path | None = None, failure: str | None = None
    ) -> Iterator[Spawn]:
        """`folder` holds the launch's bundle, or `failure` says why none does."""
        env: dict[bytes, bytes] = {}
        user = launch.owner.user if launch.owner else None
        if any(spec.beside for spec in launch.processes):
            yield from self._requests_beside(launch, key, user, failure)
            return
        tenancy, bounds, devices = None, None, self._devices
        if self._fencing and launch.owner and (fence := launch.owner.fences.get(self._node)):
            bounds, devices = self._fencing.bounds(fence), partial(self._fencing.variables, fence)
        try:
            tenancy = self._tenancy(user, bounds)
            env = self._shared(launch, key, tenancy)
        except CoveyError as error:
            failure = str(error)
        home = tenancy.account.home if tenancy else None
        root = os.fsencode(folder) if folder else home or self._own_cwd
        plans: list[Plan] = []
        refused: dict[str, list[str]] = {}
        specs = launch.processes
        for alike in [specs] if _are_alike(specs) else ([spec] for spec in specs):
            problem = failure
            try:
                if problem is None:
                    plan = self._plan(alike[0], env, root, home, devices)
                    plans += _copies(plan, alike, env, home) if alike[1:] else [plan]
            except CoveyError as error:
                problem = str(error)
            except Exception as error:
                _log.exception("cannot prepare process %s", alike[0].id)
                problem = f"cannot prepare the process: {error!r}"
            if problem is not None:
                refused.setdefault(problem, []).extend(spec.id for spec in alike if spec.id)
        for problem, ids in refused.items():
            yield refusal(ids, launch.job, launch.cause, f"node {self._node}: {problem}", user)
        workers = {spec.id for spec in launch.processes if partition_lists.is_worker(spec)}
        # COVEY_PARTITIONS leaves the shared variables, so that a worker can be without it.
        if workers and (shared := env.pop(_PARTITIONS, None)) is not None:
            for plan in plans:
                if plan.id not in workers:
                    plan.env.setdefault(_PARTITIONS, shared)
        if plans:
            yield Spawn(plans, env, launch.job, launch.cause, owner=user, tenancy=tenancy)

    def _requests_beside(
        self, launch: Launch, key: bytes, user: str | None, failure: str | None
    ) -> Iterator[Spawn]:
        """Only what they add. The keeper has the rest, from the processes that they run beside."""
        for own_env in sorted({spec.own_env for spec in launch.processes}):
            specs = [spec for spec in launch.processes if spec.own_env == own_env]
            try:
                if failure is not None:
                    raise CoveyError(failure)
                tenancy = self._tenancy(user, None)
                if own_env:
                    env = self._shared(launch, key, tenancy)
                else:
                    env = _unsealed(launch, key, tenancy) or {}
                    env = env | _encoded(launch.env)
                home = tenancy.account.home if tenancy else None
                plans = [self._plan_beside(spec, env, home) for spec in specs]
            except CoveyError as error:
                ids = [spec.id for spec in specs if spec.id]
                yield refusal(ids, launch.job, launch.cause, f"node {self._node}: {error}", user)
            else:
                yield Spawn(plans, env, launch.job, launch.cause, owner=user, tenancy=tenancy)

    def _plan_beside(
        self, spec: ProcessSpec, shared: dict[bytes, bytes], home: bytes | None
    ) -> Plan:
        plan = self._plan(replace(spec, partitions=None), shared, b"", home, lambda _: {})
        # A process that holds no device is given every variable that hides one.
        kept = [*_KEPT, *_encoded(self._devices(spec))]
        plan = replace(plan, env=_encoded(spec.env), kept=kept, own_env=spec.own_env)
        return replace(plan, only_gpus=spec.only_gpus, key_digest=spec.key_digest)

    def _tenancy(self, user: str | None, bounds: Bounds | None) -> Tenancy | None:
        if self._accounts and user:
            return Tenancy(self._accounts.look_up(user), bounds)
        if self._accounts:
            raise CoveyError(
                "it was submitted before the cluster had --multi-user; submit it again."
            )
        if user:
            raise CoveyError(
                f"it must run as {user}, but the node runs everything as one user. "
                "Join the node again, as root."
            )
        return None

    def _shared(self, launch: Launch, key: bytes, tenancy: Tenancy | None) -> dict[bytes, bytes]:
        if (base := _unsealed(launch, key, tenancy)) is None:
            base = _login_variables(tenancy.account) if tenancy else self._own_env
        env = {b"PYTHONUNBUFFERED": b"1"} | base
        for name in _NOT_INHERITED:
            env.pop(name, None)
        local = [name for name in _LOCAL_PATHS if env.get(name, b"").startswith(b"/")]
        if tenancy is None:
            for name in local:
                if not os.path.exists(env[name]):
                    del env[name]
        elif local := [name for name in local if name.decode() not in launch.env]:
            env[IF_PRESENT] = b",".join(local)
        if b"HOSTNAME" in env:
            env[b"HOSTNAME"] = os.fsencode(socket.gethostname())
        env |= _encoded(launch.env)
        env.pop(CUDA_VISIBLE.encode(), None)
        if self._locker:
            env[LOCKER_VARIABLE.encode()] = self._locker
        if self._login_socket:
            env[SOCKET_VARIABLE.encode()] = self._login_socket
        return env

    def _plan(
        self,
        spec: ProcessSpec,
        shared: dict[bytes, bytes],
        root: bytes,
        home: bytes | None,
        devices: Variables,
    ) -> Plan:
        assert spec.id is not None
        cwd = os.path.join(root, _at_home(spec.cwd, shared, home).encode()) if spec.cwd else root
        # What only the node can know comes last, so that no job overrides it.
        env = self._own(spec, shared) | _encoded(devices(spec))
        env[b"PWD"] = os.path.normpath(cwd)
        if environment.PYTHON in spec.env:
            env |= _encoded({environment.PYTHON: sys.executable})
        if partition_lists.is_worker(spec):
            env.pop(_PARTITIONS, None)
            env |= _encoded(self._data(spec))
        return Plan(
            id=spec.id,
            command=spec.command,
            env=env,
            cwd=cwd,
            stdin=spec.stdin,
            attach=spec.attach,
            memory=mebibytes(spec.memory) if spec.memory else None,
            stop_signal=signal_number(spec.stop_signal),
            grace=seconds(spec.grace),
            output=spec.output and _at_home(spec.output, shared, home),
            ports=spec.ports,
            devices=[HeldDevice(one.type, one.id, one.share) for one in spec.devices],
            time_limit=None if spec.time_limit is None else seconds(spec.time_limit),
            lane=spec.lane,
            signal_all=spec.signal_all,
            warning=read_warning(spec.warn) if spec.warn else None,
            image=spec.image,
            beside=spec.beside,
            window=spec.window,
            stall=None if spec.stall is None else seconds(spec.stall),
        )

    def _own(self, spec: ProcessSpec, shared: dict[bytes, bytes]) -> dict[bytes, bytes]:
        variables, defaults = _encoded(spec.env), _encoded(self.defaults | spec.defaults)
        if _THREADS in defaults and _THREADS not in shared:
            defaults |= dict.fromkeys(_OTHER_THREADS, defaults[_THREADS])
        chosen = {k: v for k, v in defaults.items() if k not in shared and k not in variables}
        chosen |= shares.variables(spec.devices, variables, shared)
        # A job that this one submits must not take these for its user's own choice.
        if chosen:
            variables[environment.DEFAULTS] = b"\t".join(map(b"=".join, chosen.items()))
        variables |= chosen
        variables.pop(CUDA_VISIBLE.encode(), None)
        return variables


def _unsealed(launch: Launch, key: bytes, tenancy: Tenancy | None) -> dict[bytes, bytes] | None:
    if (sealed := launch.sealed_env) is None:
        return None
    unseal = _unseal_cached if len(sealed) <= _LARGEST_CACHED else sealing.unseal
    return unseal(sealed, key, tenancy.account.name if tenancy else None)


def _are_alike(specs: list[ProcessSpec]) -> bool:
    """Whether they are tasks that one plan will do for. A device is assigned to each anew."""
    if not specs or specs[0].devices or not (names := specs[0].env.keys()) <= _TASKS_OWN:
        return False
    common = _in_common(specs[0])
    return all(
        spec.id and spec.env.keys() == names and _in_common(spec) == common for spec in specs
    )


def _copies(
    plan: Plan, specs: list[ProcessSpec], shared: dict[bytes, bytes], home: bytes | None
) -> list[Plan]:
    """`plan` for each task. The variables that they have in common move to `shared`."""
    shared |= plan.env
    return [
        replace(
            plan,
            id=spec.id,
            env=_encoded(spec.env),
            output=spec.output and _at_home(spec.output, shared, home),
        )
        for spec in specs
    ]


def _login_variables(account: Account) -> dict[bytes, bytes]:
    name = os.fsencode(account.name)
    named = {b"USER": name, b"LOGNAME": name, b"HOME": account.home, b"SHELL": account.shell}
    return named | {b"PATH": _LOGIN_PATH}


def _at_home(path: str, variables: dict[bytes, bytes], home: bytes | None) -> str:
    """covey's clients expand `~` themselves, but a plain AMQP client cannot."""
    if not path.startswith("~"):
        return path
    if path.partition("/")[0] == "~" and (home := variables.get(b"HOME", home)) is not None:
        return os.fsdecode(home) + path[1:]
    return os.path.expanduser(path)


def _encoded(variables: dict[str, str]) -> dict[bytes, bytes]:
    # The node's own paths need not be UTF-8.
    return {k.encode(): v.encode(errors="surrogateescape") for k, v in variables.items()}
